package change

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestRefillKeepsWhatIsSavedAfterTheCheck(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "d")
	if err := (&Gate{}).ReplaceDir(dir, Tree{Files: map[string][]byte{"a": []byte("old"), "b": nil, "sub/c": nil}}); err != nil {
		t.Fatal(err)
	}
	save := func() error {
		return errors.Join(os.WriteFile(dir+"/a", []byte("edited"), 0o644), os.WriteFile(dir+"/sub/mine", []byte("mine"), 0o644))
	}
	err := (&Gate{}).RefillDir(dir, Tree{Files: map[string][]byte{"a": []byte("new")}}, Refill{Marker: "a", Check: save})
	want := map[string]string{"d/a": "new", "d/a.saved": "edited", "d/sub/mine": "mine"}
	if got := contents(t, parent); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
