package term_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

func TestOnlyTheInnermostSlowWorkIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		progress := term.NewProgress(&out)
		outer := progress.Working("outer")
		progress.Working("quick")()
		inner := progress.Working("inner")
		time.Sleep(2 * time.Second)
		inner()
		time.Sleep(15 * time.Second)
		outer()
		if want := "inner ... 1s\nouter ... 16s\n"; out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}
