package bundle

import (
	"bytes"
	_ "embed"
	"slices"
	"text/template"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

//go:embed readme.tmpl
var readmeTemplate string

// readme says what to run on which node. It holds nothing that a vMotion changes.
func readme(plan *bootstrap.Plan, findings bootstrap.Findings) ([]byte, error) {
	page := template.Must(template.New(readmeFile).Parse(readmeTemplate))
	first := "a control plane"
	if controlPlanes := plan.ControlPlanes(); len(controlPlanes) > 0 {
		first = controlPlanes[0].Name
	}
	raised := func(id string) bool {
		return slices.ContainsFunc(findings, func(f bootstrap.Finding) bool { return f.Check == id })
	}
	var text bytes.Buffer
	err := page.Execute(&text, struct {
		*bootstrap.Plan
		First        string
		Tags         release.ImageTags
		HoldsSecrets bool
		SecretFiles  bool
	}{plan, first, release.KubeadmImageTags(plan.Cluster.Minor()), raised(checks.SecretInManifests.ID), raised(checks.SecretInFiles.ID)})
	return text.Bytes(), err
}
