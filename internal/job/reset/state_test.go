package reset

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestOfAllStateOnlyTheHostsPreparationAndTheBackupsStay(t *testing.T) {
	s := newSite(t)
	s.remove(host.StateDir)
	state := hosttest.DocumentedState(t, "../../../docs/state.md")
	s.write(state)
	_, err := s.run()
	s.must(err)

	want := map[string]string{}
	for _, name := range []string{
		"lock", "written.json", "installing.json", "restarts.json",
		"backups/scheduled/file", "backups/TIME-REASON/file", "backups/encryption-keys/NAME.yaml",
	} {
		want[host.StateDir+"/"+name] = state[host.StateDir+"/"+name]
	}
	if diff := cmp.Diff(want, hosttest.Files(t, s.host, host.StateDir)); diff != "" {
		t.Errorf("an entry of docs/state.md belongs into membershipState or into this test (-want +got):\n%s", diff)
	}
}
