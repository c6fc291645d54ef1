//go:build e2eupstream

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpstreamFromOneUp(t *testing.T) {
	lab.UpstreamPrograms(t)
	f := &fleet{ward: ward{Lab: lab.New(t)}, release: newRelease}
	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		keepPodLogs(t, f.BootSpec(t, lab.NodeSpec{Name: name, Bare: true, NoCNI: true}))
	}
	// A zone of the lab has one host, which cp-3 would share with cp-1.
	fatalIf(t, f.VCenter.UpdateVM(f.Node(t, "cp-3").Path, func(vm *vcsim.VM) { vm.Host += "2" }))
	f.edit(t, upstreamSettings, "network: {plugin: flannel}")
	u := &upstream{ward: f.ward}

	s := steps{t}
	up := s.run("one up makes three Ready control planes, and proves the pod network", f.upWithFlannel)
	s.run("every addon is ready, and has placed every Node", func(t *testing.T) {
		u.waitForAddons(t)
		for _, node := range u.Nodes() {
			u.expectPlaced(t, node, lab.Region)
		}
	}, up)
	s.run("a claim is bound", func(t *testing.T) {
		u.claim(t, "first", "by-policy")
		u.waitUntilBound(t, "first")
	}, up)
	s.run("doctor finds nothing", func(t *testing.T) { u.expectDoctorFinds(t) }, up)
	s.run("a second up changes nothing", f.secondUp, up)
	s.run("kube-vip's manifest is changed on every control plane, and a bad one undone", f.changeKubeVIP, up)
	s.run("no addon was denied anything", u.nothingForbidden, up)
}

func (f *fleet) changeKubeVIP(t *testing.T) {
	patch := func(word string) string {
		return `patches: [{target: {kind: Pod, name: kube-vip}, patch: "[{op: add, path: /spec/containers/0/args/-, value: '` + word + `'}]"}]`
	}
	f.edit(t, patch("--no-such-flag"))
	if c := f.converge(t, "up", "--yes"); c.ExitCode != 3 || !strings.Contains(c.Stdout, "unknown flag: --no-such-flag") {
		t.Error(c.Result)
	}
	f.edit(t, patch("--log=4"))
	f.up(t, "control-plane update kube-vip")
	for _, node := range f.Nodes() {
		if got := commandLine(t, node, "kube-vip"); !strings.Contains(got, "--log=4") {
			t.Errorf("kube-vip runs on %s as %s", node.Name, got)
		}
	}
	f.expectNothingToDo(t)
}

func (f *fleet) upWithFlannel(t *testing.T) {
	start := time.Now()
	c := f.up(t, "host prepare cp-1", "host prepare cp-2", "host prepare cp-3", "node init cp-1", "node join cp-2", "node join cp-3")
	expectFaster(t, "up", time.Since(start), 15*time.Minute)
	for _, finding := range c.Findings {
		if finding.Check == "not-checked" {
			t.Errorf("up has left something unproved: %+v", finding)
		}
	}
	f.useKubeconfig(t)
	f.expectReady(t, "cp-1", "cp-2", "cp-3")
	// The lab's own routes to pods would hide a tunnel that does not work.
	pods := f.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={..podIP}")
	for pod := range strings.FieldsSeq(pods) {
		for _, node := range f.Nodes() {
			if route := node.Run(t, "ip", "route", "get", pod); !strings.Contains(route, "dev flannel.1") && !strings.Contains(route, "dev cni0") {
				t.Errorf("the route from %s to CoreDNS is %s", node.Name, route)
			}
		}
	}
}
