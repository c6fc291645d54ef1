package staticpod_test

import (
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

func TestTheGuardStartsAgainOnlyIfItHasWorkLeft(t *testing.T) {
	for clears, want := range map[bool][]string{false: {"stop", "work", "start"}, true: {"stop", "work"}} {
		h, machine := hosttest.New(t, map[string]string{staticpod.JournalPath(): "", staticpod.GuardUnitFile: ""})
		var got []string
		machine.Programs["systemctl"] = func(args []string) (string, error) {
			got = append(got, args[0])
			return "", nil
		}
		err := staticpod.WithoutGuard(t.Context(), h, func() error {
			got = append(got, "work")
			if clears {
				return h.Remove(staticpod.JournalPath())
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
