//go:build e2eupstream

package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpstreamFromATemplate(t *testing.T) {
	lab.UpstreamPrograms(t)
	f := &fleet{ward: ward{Lab: lab.NewWithTemplates(t)}, release: newRelease}
	s := steps{t}
	up := s.run("the draft of config init gives three Ready control planes, with kube-vip and Flannel", func(t *testing.T) {
		f.draft(t, "--control-planes 3 --workers 0")
		fatalIf(t, f.converge(t, "up", "--yes").is(nil, `"verified": true`))
		f.useKubeconfig(t)
		f.expectReady(t, "cp-1", "cp-2", "cp-3")
	})
	s.run("the one that holds the endpoint is replaced", func(t *testing.T) {
		f.edit(t, strings.ReplaceAll(f.settings[0], lab.Template, lab.NewerTemplate))
		f.replace(t, f.Kubectl(t, "--namespace", "kube-system", "get", "lease", "plndr-cp-lock", "-o", "jsonpath={.spec.holderIdentity}"))
		f.expectReady(t, "cp-1", "cp-2", "cp-3")
		f.expectNothingToDo(t)
	}, up)
}
