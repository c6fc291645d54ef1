package format

import (
	"errors"
	"testing"
)

func TestAnOlderFormatIsReadAndANewerOneIsNot(t *testing.T) {
	for found, want := range map[string]error{"1": nil, "2": nil, "3": ErrNewer, "0": ErrNoVersion, "": ErrNoVersion, "x": ErrNoVersion} {
		if err := CheckText("the file", found, 2); !errors.Is(err, want) {
			t.Errorf("version %q: got %v, want %v", found, err, want)
		}
	}
}
