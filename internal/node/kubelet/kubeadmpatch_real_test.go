//go:build realbin

package kubelet

import (
	"bytes"
	"net/netip"
	"os/exec"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func TestWhatRealKubeadmWritesByItselfNeedsNoPatch(t *testing.T) {
	for _, version := range testbin.Versions() {
		printed, err := exec.CommandContext(t.Context(), testbin.Path(t, version, "kubeadm"),
			"config", "print", "init-defaults", "--component-configs", Kind).Output()
		if err != nil {
			t.Fatalf("kubeadm %s: %v", version, err)
		}
		written, _, err := ParseFields(printed[bytes.LastIndex(printed, []byte("---\n")):])
		if err != nil || written["clusterDNS"] != `["10.96.0.10"]` {
			t.Fatalf("kubeadm %s gives %v, %v", version, written, err)
		}
		if patch := KubeadmPatch(written, nil, netip.MustParsePrefix("10.96.0.0/12")); len(patch) > 0 {
			t.Errorf("kubeadm %s: got %v", version, patch)
		}
	}
}
