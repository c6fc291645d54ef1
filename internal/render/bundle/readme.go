package bundle

import (
	"bytes"
	_ "embed"
	"text/template"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

//go:embed readme.tmpl
var readmeTemplate string

// readme says what to run on which node. It holds nothing that a vMotion changes.
func readme(plan *bootstrap.Plan, holdsSecrets bool) ([]byte, error) {
	page := template.Must(template.New(readmeFile).Parse(readmeTemplate))
	first := "a control plane"
	if controlPlanes := plan.ControlPlanes(); len(controlPlanes) > 0 {
		first = controlPlanes[0].Name
	}
	var text bytes.Buffer
	err := page.Execute(&text, struct {
		*bootstrap.Plan
		First        string
		Tags         release.ImageTags
		HoldsSecrets bool
	}{plan, first, release.KubeadmImageTags(plan.Cluster.Minor()), holdsSecrets})
	return text.Bytes(), err
}
