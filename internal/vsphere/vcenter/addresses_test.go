package vcenter_test

import (
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestReadsTheVMsThatHoldANodesAddress(t *testing.T) {
	const taken = "192.0.2.21/24"
	config := small()
	config.VMs = append(config.VMs,
		vcsim.VM{Path: "/dc1/vm/first-address", NICs: vcsim.On("k8s", taken)},
		vcsim.VM{Path: "/dc1/vm/second-address", NICs: vcsim.On("k8s", "192.0.2.90/24", taken)},
		vcsim.VM{Path: "/dc1/vm/second-nic", NICs: slices.Concat(vcsim.On("storage", "198.51.100.9/24"), vcsim.On("k8s", taken))},
		vcsim.VM{Path: "/dc1/vm/isolated", NICs: vcsim.On("lab", taken)},
		vcsim.VM{Path: "/dc1/vm/neighbour", NICs: vcsim.On("k8s", "192.0.2.91/24")},
		vcsim.VM{Path: "/dc1/vm/off", NICs: vcsim.On("k8s", taken), PoweredOff: true},
	)
	sim := vcsim.Run(t, config)
	holders := []string{"/dc1/vm/first-address", "/dc1/vm/second-address", "/dc1/vm/second-nic"}
	t.Run("by folder", func(t *testing.T) {
		equal(t, "others", paths(discover(t, sim, nil, vcenter.Query{}, prod).Others), holders)
	})
	t.Run("by UUID", func(t *testing.T) {
		equal(t, "others", paths(discover(t, sim, nil, vcenter.Query{UUIDs: []string{uuid}}).Others), slices.Insert(holders, 1, w1))
	})
}
