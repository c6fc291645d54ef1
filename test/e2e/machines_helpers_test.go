//go:build e2efull || e2eupstream

package e2e

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// replace wants another VM, from the newer template, at the same address.
func (f *fleet) replace(t *testing.T, name string) {
	t.Helper()
	old := f.Node(t, name)
	c := f.converge(t, "replace", name, "--yes")
	fatalIf(t, c.is(nil, `"verified": true`))
	made := f.Node(t, name)
	if template := made.ReadFile(t, lab.TemplateFile); made.UUID == old.UUID || made.IP != old.IP || template != lab.NewerTemplate+"\n" {
		t.Errorf("%s was %s at %s, and is %s at %s from %s", name, old.UUID, old.IP, made.UUID, made.IP, template)
	}
}
