package converge

import (
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// SettingDiffers is the finding for a setting that one of kubeadm's ConfigMaps has otherwise than cluster.yaml, and that no work changes.
func SettingDiffers(configMap, name, have, want string) bootstrap.Finding {
	differs := fmt.Sprintf("is %s by cluster.yaml and %s in ConfigMap kube-system/%s", want, have, configMap)
	if strings.HasPrefix(name, "networking.") {
		return checks.ChangeUnsupported.Finding(name, differs+", and a running cluster cannot take that change",
			"put the cluster's value back into cluster.yaml; another needs a new cluster")
	}
	return checks.Drift.Finding(name, differs+", and `up` does not change that",
		"make cluster.yaml agree, or change the running cluster as kubeadm's guide to reconfiguring describes")
}
