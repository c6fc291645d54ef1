package reconfigure

import (
	"encoding/json"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// An encryption configuration that is the user's own, and not that of encryptSecrets.

func (p *ClusterPlan) checkKeepsSecretsReadable(d threeway.Difference) {
	if nameOf(d.Path) == "--"+wellknown.EncryptionFlag && d.From != nil {
		p.Findings = append(p.Findings, losesKeys(valueOf(d.Path, d.From)))
	}
}

func losesKeys(file string) bootstrap.Finding {
	return checks.ChangeUnsupported.Finding("--"+wellknown.EncryptionFlag,
		"would no longer name "+file+", whose keys the stored Secrets may need",
		"put it back into cluster.yaml; to leave that file, follow Kubernetes' guide to decrypting data at rest on every control plane first")
}

// checkOwnKeys lets the flag be added only while its file encrypts nothing. Otherwise this API server would
// write what the others cannot read yet, and what none can read if the change is undone.
func (c *comparison) checkOwnKeys(live, next *controlplane.Manifest) bootstrap.Findings {
	had, file := live.Args().Value(wellknown.EncryptionFlag), next.Args().Value(wellknown.EncryptionFlag)
	switch {
	case had == file:
		return nil
	case had != "":
		return bootstrap.Findings{losesKeys(had)}
	case c.config.Args(controlplane.APIServer).Value(wellknown.EncryptionFlag) == file && !c.upgrading:
		return nil // the cluster has it, and this control plane has lost it
	case writesPlainText(c.contentOf(next.HostPath(file))):
		return nil
	}
	return bootstrap.Findings{checks.ChangeUnsupported.Finding("--"+wellknown.EncryptionFlag,
		"would name "+file+", which is missing or encrypts at once, while other API servers could not read that yet",
		"set encryptSecrets instead; or list identity first in that file, run `kubeadm-vsphere up`, "+
			"and then reorder it and restart the API servers as Kubernetes' guide to encrypting data at rest says")}
}

// contentOf returns a node's file as it will be in the trial, or nothing.
func (c *comparison) contentOf(file string) []byte {
	if name, inBundle := strings.CutPrefix(file, host.NodeDir+"/"); inBundle && c.Files[name] != nil {
		return c.Files[name]
	}
	content, _ := c.Host.ReadFile(file) // the caller refuses one that is not there
	return content
}

func writesPlainText(configuration []byte) bool {
	type rule struct{ Providers []map[string]json.RawMessage }
	var parsed struct{ Resources []rule }
	encrypts := func(r rule) bool { return len(r.Providers) == 0 || r.Providers[0]["identity"] == nil }
	return yaml.Unmarshal(configuration, &parsed) == nil && len(parsed.Resources) > 0 && !slices.ContainsFunc(parsed.Resources, encrypts)
}
