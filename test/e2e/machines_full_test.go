//go:build e2efull

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const antiAffinity = "vm update kubeadm-vsphere-lab-control-planes"

func TestMachinesAreGrownPrunedAndReplaced(t *testing.T) {
	t.Parallel()
	f := &fleet{ward: ward{Lab: lab.NewWithTemplates(t)}, release: newRelease}
	s := steps{t}
	up := s.run("one up makes two nodes", func(t *testing.T) {
		f.edit(t, lab.Pools(1, 1, lab.Template))
		f.up(t, firstMachines...)
		f.useKubeconfig(t)
	})
	grown := s.run("a pool grows", func(t *testing.T) {
		f.edit(t, lab.Pools(1, 2, lab.Template))
		f.up(t, "vm create w-2", "host prepare w-2", "node join w-2")
		f.expectReady(t, "cp-1", "w-1", "w-2")
	}, up)
	pruned := s.run("and shrinks only with --prune, after its volume has left", f.pruneMachine, grown)
	s.run("VMs that are off are powered on", func(t *testing.T) {
		f.Node(t, "w-1").PowerOff(t)
		f.Node(t, "cp-1").PowerOff(t)
		f.up(t, "vm power-on cp-1", "vm power-on w-1")
		f.expectReady(t, "cp-1", "w-1")
	}, pruned)
	worker := s.run("a changed template is reported, and a worker replaced", func(t *testing.T) {
		f.edit(t, lab.Pools(1, 1, lab.NewerTemplate))
		errorIf(t, f.converge(t, "plan", "--exit-code").is(nil, "vm-outdated", "replace w-1"))
		errorIf(t, f.ask(t, "replace", "cp-1", "--yes").is([]string{"etcd-quorum cp-1"}))
		f.replace(t, "w-1")
		f.expectReady(t, "cp-1", "w-1")
	}, pruned)
	three := s.run("three control planes are on three hosts", func(t *testing.T) {
		f.edit(t, lab.Pools(3, 1, lab.NewerTemplate))
		f.up(t, "vm create cp-2", "vm create cp-3", antiAffinity, "host prepare cp-2", "host prepare cp-3", "node join cp-2", "node join cp-3")
		f.expectApart(t)
	}, worker)
	s.run("a control plane is replaced, and the rule follows", func(t *testing.T) {
		f.SetDNS(t, lab.EndpointName, f.Node(t, "cp-2").IP) // as a load balancer would
		f.replace(t, "cp-1")
		f.expectReady(t, "cp-1", "cp-2", "cp-3", "w-1")
		f.expectApart(t)
		errorIf(t, f.ask(t, "status").is(nil, `"members": 3`, `"healthy": 3`))
		if c := f.converge(t, "plan", "--exit-code"); c.ExitCode != 0 || strings.Contains(c.Stdout, "vm-outdated") {
			t.Error(c.Result)
		}
	}, three)
	s.run("down leaves no VM and no rule", func(t *testing.T) {
		errorIf(t, f.ask(t, "down", "--confirm", "lab").is(nil))
		f.expectVMs(t)
		if rules := f.VCenter.Rules(lab.ComputeCluster); len(rules) > 0 {
			t.Errorf("the rules are %+v", rules)
		}
	}, up)
}

func (f *fleet) pruneMachine(t *testing.T) {
	attacher := startStandInAttacher(t, f.Lab)
	attacher.claim(t, "data", "w-2")
	attacher.waitUntilInUse(t, "data", "w-2")
	f.edit(t, lab.Pools(1, 1, lab.Template))
	errorIf(t, f.up(t).is(nil, "up --prune"))
	f.expectVMs(t, "cp-1", "w-1", "w-2")

	c := f.converge(t, "up", "--yes", "--prune", "--force")
	fatalIf(t, c.is(nil), c.lists("node remove w-2", "vm destroy w-2"))
	f.expectVMs(t, "cp-1", "w-1")
	if _, exists := f.VCenter.Disk("data"); !exists {
		t.Error("the volume is gone")
	}
	f.expectReady(t, "cp-1", "w-1")
}

// expectApart wants each control plane on a host of its own, and all in the one rule.
func (f *fleet) expectApart(t *testing.T) {
	t.Helper()
	paths, hosts := []string{lab.Folder + "/cp-1", lab.Folder + "/cp-2", lab.Folder + "/cp-3"}, map[string]bool{}
	for _, path := range paths {
		vm, _ := f.VCenter.VM(path)
		hosts[vm.Host] = true
	}
	rules := f.VCenter.Rules(lab.ComputeCluster)
	if len(hosts) != 3 || len(rules) != 1 || !slices.Equal(slices.Sorted(slices.Values(rules[0].VMs)), paths) {
		t.Errorf("the hosts are %v, and the rules %+v", hosts, rules)
	}
}
