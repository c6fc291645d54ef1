package apply_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func severitiesOf(findings bootstrap.Findings, check string) []string {
	raised := lists.Filter(findings, func(f bootstrap.Finding) bool { return f.Check == check })
	return lists.Map(raised, func(f bootstrap.Finding) string { return string(f.Severity) + " " + f.Subject })
}

func TestMembersThatAreDownChangeNothingInTheCluster(t *testing.T) {
	for _, extra := range []string{"csi: {}", "network: {nodeNetwork: k8s}"} {
		s := newStandInSite(t)
		s.extra = extra
		s.must(s.vcenter.AddVM(vcsim.VM{Path: folder + "/cp-2", NICs: vcsim.On("k8s", "198.51.100.12/24")}))
		s.must(s.vcenter.AddVM(vcsim.VM{Path: folder + "/w-2", NICs: vcsim.On("k8s", "203.0.113.22/24", "10.96.0.9/32")}))
		s.must(s.run(false).err)

		s.must(s.vcenter.PowerOff(folder + "/cp-2"))
		s.must(s.vcenter.UpdateVM(folder+"/w-2", func(vm *vcsim.VM) { vm.NoTools = true }))
		o := s.run(false)
		s.must(o.err)
		equal(t, o.writes, nil)
		equal(t, severitiesOf(o.Findings, "vm-powered-off"), []string{"warning cp-2"})
		equal(t, severitiesOf(o.Findings, "tools-not-running"), []string{"warning w-2"})

		s.must(s.vcenter.AddVM(vcsim.VM{Path: folder + "/w-3", PoweredOff: true}))
		o = s.run(false)
		equal(t, severitiesOf(o.Findings, "vm-powered-off"), []string{"warning cp-2", "error w-3"})
		equal(t, o.writes, nil)
	}
}

func TestANodeThatIsDownAtTheFirstApplyGetsIntoTheJoinList(t *testing.T) {
	s := newStandInSite(t)
	s.must(s.vcenter.PowerOff(folder + "/w-1"))
	equal(t, severitiesOf(s.run(true).Findings, "vm-powered-off"), []string{"error w-1"}) // its Node shows no address

	node, err := s.client.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	s.must(err)
	node.Annotations = map[string]string{kube.AnnotationNodeIP: "192.0.2.21"}
	_, err = s.client.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
	s.must(err)
	s.apply()
	published, err := joinconfig.Fetch(t.Context(), s.client)
	s.must(err)
	equal(t, lists.Map(published.Members, func(m joinconfig.Member) string { return m.Name + " " + m.IPs[0].String() }),
		[]string{"cp-1 192.0.2.11", "w-1 192.0.2.21"})
}

func TestRenderAsksOnlyAClusterThatItIsToldOf(t *testing.T) {
	s := newStandInSite(t)
	s.must(s.vcenter.AddVM(vcsim.VM{Path: folder + "/w-2", NICs: vcsim.On("k8s", "203.0.113.22/24")}))
	applied := s.run(false)
	s.must(applied.err)
	s.must(s.vcenter.PowerOff(folder + "/w-2"))
	t.Setenv("KUBECONFIG", s.server.Kubeconfig)

	renderAndApply := func(kubeconfig string) (*phases.ApplyRun, error) {
		rendered := &phases.RenderRun{Options: applied.Options, Out: t.TempDir()}
		rendered.Kubeconfig, rendered.IgnoreChecks = kubeconfig, []string{"vm-powered-off"}
		defer rendered.Close()
		s.must(phases.Render().Run(t.Context(), rendered, nil))
		run := &phases.ApplyRun{Options: phases.Options{Bundle: rendered.Out, Kubeconfig: s.server.Kubeconfig}}
		defer run.Close()
		return run, phases.Apply().Run(t.Context(), run, nil)
	}
	run, err := renderAndApply(s.server.Kubeconfig)
	s.must(err)
	equal(t, run.Changes, nil)

	run, err = renderAndApply("")
	if err == nil || run.Changed || len(severitiesOf(run.Findings, "bundle-outdated")) != 1 {
		t.Errorf("a bundle without w-2 gave %v and %+v, want a refusal", err, run.Findings)
	}
}
