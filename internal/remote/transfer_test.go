//go:build realbin && linux

package remote_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAFileLargerThanAnyResultTravelsBothWays(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	machine := s.open(n)
	content := make([]byte, 40<<20)
	_, _ = rand.Read(content)

	must(t, machine.SendFile(t.Context(), "/var/lib/spool/a", bytes.NewReader(content)))
	if info, err := os.Stat(n.dir + "/lib/spool/a"); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %+v, %v", info, err)
	}
	var back bytes.Buffer
	must(t, machine.TakeFile(t.Context(), "/var/lib/spool/a", &back))
	if !bytes.Equal(back.Bytes(), content) {
		t.Errorf("%d other bytes have come back", back.Len())
	}
	expectFiles(t, n, "lib/spool")

	err := machine.TakeFile(t.Context(), "/var/lib/spool/a", io.Discard)
	if err == nil || !strings.Contains(err.Error(), "cp-1:/var/lib/spool/a") {
		t.Errorf("a missing file gives %v", err)
	}
	failure := errors.New("the disk has failed")
	failing := io.MultiReader(bytes.NewReader(content[:100]), iotest.ErrReader(failure))
	if err := machine.SendFile(t.Context(), "/var/lib/spool/b", failing); !errors.Is(err, failure) {
		t.Errorf("a source that fails gives %v", err)
	}
}
