package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpTakesBareVMsToAClusterAndKeepsItSo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, oldRelease, "cp-1", "w-1", "w-2")
	s := steps{t}
	drafted := s.run("config init drafts the file from the VMs", f.draftFromVMs)
	s.run("plan lists the work, and changes nothing", f.planOnBareNodes, drafted)
	up := s.run("one up makes three Ready nodes", f.firstUp, drafted)
	s.run("a second up changes nothing", f.secondUp, up)
	s.run("a wrong host key, a wrong VM and a worker that is off stop only their node", f.strangers, up)
	added := s.run("a node is added, though up is killed and the node loses power in its join", f.addNode, up)
	left := s.run("a node is removed and reset, and joins again", f.rejoin, added)
	pruned := s.run("a Node whose VM has left goes only with --prune", f.pruneNode, left)
	upgraded := s.run("the cluster is upgraded, though up is killed twice and a worker loses power", f.upgradeAll, pruned)
	s.run("kubelet settings reach every node over SSH", f.changeKubelets, upgraded)
	s.run("a kubelet flag is added, a bad one undone, and both removed", f.changeKubeletFlags, upgraded)
	s.run("certs, doctor and status warn of certificates near their end", f.warnOfCertificates, upgraded)
	s.run("up renews the expired certificates of a control plane and a worker", f.renewExpired, upgraded)
	s.run("status answers with the API server down", f.statusWithoutAPIServer, upgraded)
}

func (f *fleet) fingerprints(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, node := range f.Nodes() {
		all[node.Name] = fingerprint(t, node)
	}
	return all
}

var firstChanges = []string{"host prepare cp-1", "host prepare w-1", "host prepare w-2", "node init cp-1", "node join w-1", "node join w-2"}

func (f *fleet) planOnBareNodes(t *testing.T) {
	before := f.fingerprints(t)
	c := f.converge(t, append(tutorialArgs(t, "## 3. Read the plan"), "--exit-code")...)
	errorIf(t, c.lists(firstChanges...))
	if c.ExitCode != 4 || !strings.Contains(c.Stdout, "DaemonSet kube-system/vsphere-cloud-controller-manager") {
		t.Error(c.Result)
	}
	if diff := cmp.Diff(before, f.fingerprints(t)); diff != "" {
		t.Errorf("plan has changed a node (-before +after):\n%s", diff)
	}
}

func (f *fleet) firstUp(t *testing.T) {
	c := f.up(t, firstChanges...)
	if strings.Contains(c.Output(), vcsim.Password) {
		t.Error("up has printed the vCenter password")
	}
	f.useKubeconfig(t)
	f.expectReady(t, "cp-1", "w-1", "w-2")
	for _, node := range f.Nodes() {
		search := "grep -rls -e '" + vcsim.Password + "' -e 'token: ' /run/kubeadm-vsphere* /var/lib/kubeadm-vsphere /var/tmp || true"
		if left := node.Sh(t, search); left != "" {
			t.Errorf("%s has secrets in %s", node.Name, left)
		}
	}
}

func (f *fleet) secondUp(t *testing.T) {
	before := f.fingerprints(t)
	// The workstation's own kubeconfig is not needed.
	f.Workstation.Run(t, "mv", ".kube", "kube")
	defer f.Workstation.Run(t, "mv", "kube", ".kube")
	if c := f.up(t); len(c.Changes) > 0 {
		t.Error(c.Result)
	}
	if diff := cmp.Diff(before, f.fingerprints(t)); diff != "" {
		t.Errorf("it has changed a node (-before +after):\n%s", diff)
	}
	errorIf(t, f.ask(t, "status").is(nil, `"healthy": true`))
}

func (f *fleet) strangers(t *testing.T) {
	stranger := f.BootSpec(t, lab.NodeSpec{Name: "w-3", Bare: true})
	setUUID := func(id string) { fatalIf(t, f.VCenter.UpdateVM(stranger.Path, func(vm *vcsim.VM) { vm.UUID = id })) }
	setUUID(uuid.NewString())
	defer setUUID(stranger.UUID)
	untouched := fingerprint(t, stranger)

	knownHosts := f.Workstation.ReadFile(t, ".ssh/known_hosts")
	defer f.Workstation.WriteFile(t, ".ssh/known_hosts", knownHosts)
	f.Workstation.Sh(t, `sed -i "s|^\(w-1,[^ ]*\) .*|\1 $(cut -d' ' -f1,2 .ssh/id_ed25519.pub)|" .ssh/known_hosts`)
	f.Node(t, "w-2").PowerOff(t)
	defer f.WaitUntilReady(t, "w-2")
	defer f.Node(t, "w-2").PowerOn(t)

	f.edit(t, `pools: [{name: control-plane, role: control-plane, vms: ["cp-*"], labels: {tier: brain}},
  {name: workers, vms: ["w-*"], labels: {node-role.kubernetes.io/worker: ""}}]`)
	c := f.converge(t, "up", "--yes")
	errorIf(t, c.is([]string{"host-key-changed w-1", "host-wrong-vm w-3", "host-unreachable w-2"}))
	errorIf(t, c.lists("node update cp-1", "node update w-1", "node update w-2"))
	expectField(t, f.Lab, "node/cp-1", "{.metadata.labels.tier}", "brain")
	if c.Verified || fingerprint(t, stranger) != untouched {
		t.Errorf("verified is %t, or the wrong VM was changed", c.Verified)
	}
}

func (f *fleet) addNode(t *testing.T) {
	f.killUpAt(t, "w-3: join: Run kubeadm join")
	node := f.Node(t, "w-3")
	lab.Eventually(t, "kubeadm is under way", func() error { return exists(t, node, "/etc/kubernetes/pki/ca.crt") })
	node.PowerOff(t)
	node.PowerOn(t)
	fatalIf(t, f.converge(t, "up", "--yes").is(nil))
	f.expectReady(t, "cp-1", "w-1", "w-2", "w-3")
	if got := f.Kubectl(t, "get", "nodes", "-l", "node-role.kubernetes.io/worker", "-o", "name"); !strings.Contains(got, "w-3") {
		t.Errorf("the label that a kubelet may not set is only on %s", got)
	}
}

func (f *fleet) rejoin(t *testing.T) {
	fatalIf(t, f.ask(t, "reset", "w-3", "--yes").is([]string{"reset-unsafe w-3"}))
	fatalIf(t, f.ask(t, "remove", "w-3", "--yes").is(nil))
	errorIf(t, f.converge(t, "plan").is([]string{"node-in-use w-3"}, "kubeadm-vsphere reset w-3"))
	fatalIf(t, f.ask(t, "reset", "w-3", "--yes").is(nil))
	f.up(t, "node join w-3")
	f.expectReady(t, "cp-1", "w-1", "w-2", "w-3")
}

func (f *fleet) pruneNode(t *testing.T) {
	f.edit(t, `pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: [w-1, w-2]}]`)
	labels := []string{"node update cp-1", "node update w-1", "node update w-2"}
	errorIf(t, f.converge(t, "plan").lists(append(labels, "node remove w-3")...))
	errorIf(t, f.up(t, labels...).is(nil, "up --prune"))
	f.expectReady(t, "cp-1", "w-1", "w-2", "w-3")

	c := f.converge(t, "up", "--yes", "--prune")
	fatalIf(t, c.is(nil), c.lists("node remove w-3"))
	f.Node(t, "w-3").Destroy(t)
	f.expectReady(t, "cp-1", "w-1", "w-2")
}

func (f *fleet) upgradeAll(t *testing.T) {
	f.release = newRelease
	f.edit(t)
	f.RunPod(t, "unowned", "w-2")
	errorIf(t, f.converge(t, "plan").is([]string{"drain-needed w-2"}, "default/unowned"))
	f.Kubectl(t, "delete", "pod", "unowned", "--now")
	// w-2 is in the first zone.
	errorIf(t, f.converge(t, "plan").lists("node upgrade cp-1", "node upgrade w-2", "node upgrade w-1"))

	f.killUpAt(t, "cp-1: upgrade apply: Run kubeadm upgrade apply")
	f.killUpAt(t, "w-2: upgrade node: Install the new kubelet")
	f.Node(t, "w-2").PowerOff(t)
	f.Node(t, "w-2").PowerOn(t)
	f.up(t, "node upgrade w-2", "node upgrade w-1")
	f.expectReady(t, "cp-1", "w-1", "w-2")
	for _, node := range f.Nodes() {
		const want = "kubeadm\nkubectl\nkubelet\n" + newRelease + " " + newRelease + " " + newRelease + " "
		got := node.Sh(t, `apt-mark showhold | grep -x 'kube...'; dpkg-query -W -f '${Version} ' kubeadm kubectl kubelet | sed 's/-[^ ]*//g'`)
		if got != want {
			t.Errorf("the holds and versions on %s are %q, want %q", node.Name, got, want)
		}
	}
	if tag := providerTag(t, f.Lab); !strings.HasPrefix(tag, "v1.34.") {
		t.Errorf("the cloud provider is %s", tag)
	}
	f.expectNothingToDo(t)
}

func (f *fleet) changeKubelets(t *testing.T) {
	f.edit(t, tutorialBlock(t, "## 6. Change it", "yaml"))
	f.up(t, "kubelet update control-plane", "kubelet update workers")
	for _, node := range f.Nodes() {
		if configz := f.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+node.Name+"/proxy/configz"); !strings.Contains(configz, `"maxPods":77`) {
			t.Errorf("the kubelet of %s runs with %s", node.Name, configz)
		}
	}
	f.expectNothingToDo(t)
}

func (f *fleet) statusWithoutAPIServer(t *testing.T) {
	f.Node(t, "cp-1").PowerOff(t)
	v := f.ask(t, "status")
	if v.ExitCode == 0 || !strings.Contains(v.Stdout, `"healthy": false`) || !strings.Contains(v.Stdout, `"power": "powered-off"`) {
		t.Error(v.Result)
	}
}

func TestUpStartsOneClusterOnly(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "cp-2")
	first, second := f.Node(t, "cp-1"), f.Node(t, "cp-2")
	s := steps{t}
	s.run("not while a control plane cannot be reached", func(t *testing.T) {
		second.Run(t, "systemctl", "stop", "ssh")
		errorIf(t, f.converge(t, "up", "--yes").is([]string{"host-unreachable cp-2"}))
		second.PowerOff(t)
		errorIf(t, f.converge(t, "up", "--yes", "--ignore-checks", "vm-powered-off").is([]string{"host-unreachable cp-2"}))
		if first.Exists(t, "/usr/local/bin/kubeadm-vsphere") {
			t.Error("cp-1 was changed")
		}
		second.Destroy(t)
	})
	s.run("and the same one, though up is killed and the node loses power in init", func(t *testing.T) {
		f.killUpAt(t, "cp-1: init: Run kubeadm init")
		lab.Eventually(t, "kubeadm is under way", func() error { return exists(t, first, "/etc/kubernetes/manifests/kube-scheduler.yaml") })
		authority := first.ReadFile(t, "/etc/kubernetes/pki/ca.crt")
		first.PowerOff(t)
		first.PowerOn(t)
		f.killUpAt(t, "cp-1: init: Run kubeadm init")
		fatalIf(t, f.converge(t, "up", "--yes").is(nil))
		if first.ReadFile(t, "/etc/kubernetes/pki/ca.crt") != authority {
			t.Error("the cluster has a new certificate authority")
		}
		f.useKubeconfig(t)
		f.expectReady(t, "cp-1")
	})
}
