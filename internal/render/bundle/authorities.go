package bundle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// Authorities returns the certificates of the caFile of the vCenter at that index, from the cloud provider's copy.
func (b *Bundle) Authorities(index int) ([]byte, error) {
	objects, err := manifest.Parse(addonsFile, b.Addons())
	if err != nil {
		return nil, err
	}
	id, key := manifest.ID{Kind: "ConfigMap", Namespace: "kube-system", Name: "vsphere-ca"}, fmt.Sprintf("vcenter-%d.pem", index)
	var copied corev1.ConfigMap
	if object := manifest.Find(objects, id); object == nil || object.Into(&copied) != nil || copied.Data[key] == "" {
		return nil, diag.Problems{{
			File:    addonsFile,
			Message: "has no " + key + " in " + id.String(),
			Fix:     "use --config with the original cluster.yaml",
		}}
	}
	return []byte(copied.Data[key]), nil
}
