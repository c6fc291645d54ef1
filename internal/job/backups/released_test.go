package backups

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestTheTimersSettingsOfFormat1AreReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, settings, "backups.json", `{"version": 1, "state": {
		"clusterYAML": "{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Cluster, name: prod, kubernetesVersion: v1.34.3, `+
		`vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod]}], controlPlane: {endpoint: 192.0.2.100}, `+
		`pools: [{name: cp, role: control-plane, vms: [cp-1]}], backups: {every: 6h, keep: 28}}",
		"providerIDs": {"cp-1": "vsphere://42000000-0000-0000-0000-000000000001"}}}`)
}
