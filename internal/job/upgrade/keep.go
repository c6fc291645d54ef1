package upgrade

import (
	"encoding/json"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

func keepKubelet(fields kubelet.Fields, pool string) string {
	var settings map[string]json.RawMessage
	_ = json.Unmarshal(fields.JSON(), &settings) // it is an object
	delete(settings, "apiVersion")
	delete(settings, "kind")
	if pool == "" {
		return controlplane.Keep(settings, "kubelet")
	}
	type entry struct {
		Name    string                     `json:"name"`
		Kubelet map[string]json.RawMessage `json:"kubelet"`
	}
	return controlplane.Keep([]entry{{pool, settings}}, "pools")
}
