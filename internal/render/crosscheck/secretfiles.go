package crosscheck

import (
	"path"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/secretscan"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// secretsInFiles reports each of controlPlane.files that holds a secret.
func secretsInFiles(files poolFiles) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, name := range files.withPrefix(templates.FilesDir + "/") {
		if secret := secretscan.Find([]byte(files[name])); secret != "" {
			findings = append(findings, checks.SecretInFiles.Finding(path.Base(name),
				"holds "+secret+", which would be in the bundle, and in the join configuration that any bootstrap token may read",
				"take it out of controlPlane.files, put it on the control planes yourself, and mount it with extraVolumes"))
		}
	}
	return findings
}
