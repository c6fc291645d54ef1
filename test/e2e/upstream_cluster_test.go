//go:build e2eupstream

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// upstream is a cluster on the real cloud provider, CSI driver, kube-vip and Flannel.
type upstream struct {
	ward
	// scenario outlives the steps, and so does what is started on it.
	scenario *testing.T
	// release and settings are what cluster.yaml is made from.
	release  string
	settings []string
	// password is the vCenter account's, once it has been changed.
	password string
	// dead is the leader that was powered off.
	dead *lab.Node
	// oldDenials comes from the logs of nodes that are gone.
	oldDenials []logLine
}

const upstreamSettings = `
controlPlane: {endpoint: ` + virtualIP + `, kubeVIP: true}
csi:
  clusterID: lab
  storageClasses:
    - {name: standard, default: true}
    - {name: by-policy, storagePolicy: gold, volumeBindingMode: Immediate}
    - {name: by-datastore, datastore: shared, volumeBindingMode: Immediate}`

func TestUpstreamAddons(t *testing.T) {
	lab.UpstreamPrograms(t)
	u := &upstream{ward: ward{Lab: lab.New(t)}, scenario: t, release: oldRelease, settings: []string{upstreamSettings}}
	s := steps{t}
	first := s.run("init switches kube-vip to admin.conf without a stall", u.initFirst)
	up := s.run("two control planes join, and every addon is ready", u.joinOthers, first)
	s.run("kube-vip serves no metrics", u.metricsClosed, up)
	s.run("Flannel carries traffic between nodes on the node network", u.podTraffic, up)
	bound := s.run("a claim of each class is bound, and one is attached and resized", u.provision, up)
	s.run("doctor finds nothing in the healthy cluster", func(t *testing.T) { u.expectDoctorFinds(t) }, up)
	rotated := s.run("a new password stops storage only briefly", u.rotatePassword, up)
	off := s.run("the endpoint outlives its leader", u.powerOffLeader, bound, rotated)
	back := s.run("recover frees the volume of the dead leader", u.recoverLeader, off)
	upgraded := s.run("the control planes are upgraded behind the endpoint", u.upgrade, back)
	removed := s.run("the leader is removed with a volume on it", u.removeLeader, upgraded)
	wide := s.run("a worker joins from a second vCenter, and gets a volume there", u.addVCenter, removed)
	s.run("the syncer trusts both vCenters at every start", u.restartSyncer, wide)
	s.run("no addon was denied anything", u.nothingForbidden, up)
}

// boot starts a node that has no pod network, and keeps its pods' logs.
func (u *upstream) boot(t *testing.T, name string) *lab.Node {
	t.Helper()
	node := u.BootSpec(t, lab.NodeSpec{Name: name, Version: u.release, NoCNI: true})
	// Flannel installs its plugin where containerd's own releases look. Debian's looks in /usr/lib/cni.
	node.Sh(t, "mkdir -p /opt/cni && ln -sT /usr/lib/cni /opt/cni/bin")
	keepPodLogs(t, node)
	return node
}

// render adds changes to cluster.yaml, and gives every node the bundle.
func (u *upstream) render(t *testing.T, changes ...string) {
	t.Helper()
	u.settings = append(u.settings, changes...)
	renderOnto(t, u.Lab, u.release, u.settings...)
}

func (u *upstream) initFirst(t *testing.T) {
	first := u.boot(t, "cp-1")
	u.boot(t, "cp-2")
	// A zone of the lab has one host, which cp-3 would share with cp-1.
	fatalIf(t, u.VCenter.UpdateVM(u.boot(t, "cp-3").Path, func(vm *vcsim.VM) { vm.Host += "2" }))
	u.render(t, u.flannelAsDocumented(t))

	run := first.WithEnv(lab.Credentials()...).Start(t, "kubeadm-vsphere", "init", "--bundle", "bundle")
	run.WaitForOutput(t, "waiting for kube-vip to restart")
	start := time.Now()
	run.WaitForOutput(t, "[addons] Install the Secrets")
	took := time.Since(start)
	result := run.Wait(t)
	if result.ExitCode != 0 {
		t.Fatal(result)
	}
	u.Connect(t, first)
	// A kubelet that is caught before it has mounted the old pod's volumes waits for two minutes.
	expectFaster(t, "kube-vip's restart", took, time.Minute)
	if strings.Contains(result.Output(), "not seen to settle") {
		t.Error(result)
	}
}

func (u *upstream) joinOthers(t *testing.T) {
	for _, name := range []string{"cp-2", "cp-3"} {
		command := u.Node(t, "cp-1").Run(t, "kubeadm-vsphere", "token", "--control-plane")
		u.Node(t, name).Sh(t, strings.TrimSpace(command)+" --bundle bundle")
	}
	u.waitForAddons(t)
	for _, node := range u.Nodes() {
		u.expectPlaced(t, node, lab.Region)
	}
}

// waitForAddons returns once every Node is Ready and has its addons' pods, and those are ready.
func (u *upstream) waitForAddons(t *testing.T) {
	t.Helper()
	for _, node := range u.Nodes() {
		u.WaitUntilReady(t, node.Name)
	}
	timeout := "--timeout=" + lab.Patience.String()
	u.Kubectl(t, "-n", "flannel-system", "rollout", "status", "daemonset/flannel", timeout)
	u.Kubectl(t, "-n", "kube-system", "rollout", "status", "daemonset/vsphere-cloud-controller-manager", timeout)
	waitForCSI(t, u.Lab, u.controlPlanes()...)
}

func (u *upstream) controlPlanes() (names []string) {
	for _, node := range u.Nodes() {
		if strings.HasPrefix(node.Name, "cp-") {
			names = append(names, node.Name)
		}
	}
	return names
}

// anotherControlPlane returns one that is not this node.
func (u *upstream) anotherControlPlane(node *lab.Node) string {
	return slices.DeleteFunc(u.controlPlanes(), func(name string) bool { return name == node.Name })[0]
}

// expectPlaced checks that the provider and the driver have both found a node's own VM, and its tags.
func (u *upstream) expectPlaced(t *testing.T, node *lab.Node, region string) {
	t.Helper()
	u.waitForValue(t, node.UUID, "csinode/"+node.Name, "{.spec.drivers[*].nodeID}")
	labels := expectOwnIdentity(t, u.Lab, node).Labels
	for key, want := range map[string]string{
		"topology.kubernetes.io/region": region, "topology.csi.vmware.com/k8s-region": region,
		"topology.kubernetes.io/zone": node.Zone, "topology.csi.vmware.com/k8s-zone": node.Zone,
	} {
		if labels[key] != want {
			t.Errorf("%s has %s=%s, want %s", node.Name, key, labels[key], want)
		}
	}
}

func (u *upstream) upgrade(t *testing.T) {
	u.release = newRelease
	u.render(t)
	for i, node := range u.Nodes() {
		command := "node"
		if i == 0 {
			command = "apply"
		}
		endpoint := u.watchEndpoint(t)
		expectCSIControllerEvicted(t, u.Lab, node.Name, func() {
			if done := runUpgrade(t, node.Machine, 0, turnArgs(command)...); !done.Verified || done.raised() != "" {
				t.Errorf("on %s: %+v", node.Name, done)
			}
		})
		expectFaster(t, "the endpoint's longest absence in the upgrade of "+node.Name, endpoint.longestAbsence(t), 2*time.Minute)
		u.waitForAddons(t)
	}
	if tag := providerTag(t, u.Lab); !strings.HasPrefix(tag, "v1.34.") {
		t.Errorf("the cloud provider is %s", tag)
	}
	for _, node := range u.Nodes() {
		expectField(t, u.Lab, "node/"+node.Name, "{.status.nodeInfo.kubeletVersion}", "v"+newRelease)
		u.expectPlaced(t, node, lab.Region)
	}
	u.expectProviderAtWork(t)
	u.claim(t, "after-upgrade", "by-policy")
	u.waitUntilBound(t, "after-upgrade")
}

func (u *upstream) removeLeader(t *testing.T) {
	leader := u.leader(t)
	u.attach(t, movingClaim, leader.Name, u.VCenter)
	endpoint := u.watchEndpoint(t)
	expectCSIControllerEvicted(t, u.Lab, leader.Name, func() {
		v := u.ask(t, "remove", leader.Name, "--yes")
		t.Log(v.Stderr)
		fatalIf(t, v.is(nil))
		if !v.SafeToDestroy {
			t.Fatal(v.Result)
		}
		u.oldDenials = append(u.oldDenials, denials(t, leader)...)
		leader.Destroy(t)
		expectFaster(t, "the endpoint's absence", endpoint.longestAbsence(t), time.Minute)
	})
	// Had the disk been on the VM, it would have gone with it.
	u.attach(t, movingClaim, u.controlPlanes()[0], u.VCenter)
	u.render(t)
	applyFrom(t, u.Workstation)
	u.waitForAddons(t)
	u.expectDoctorFinds(t, "control-plane-even")
}

// expectProviderAtWork has a Node initialised again, which needs a login to vCenter.
func (u *upstream) expectProviderAtWork(t *testing.T) {
	t.Helper()
	name := u.controlPlanes()[0]
	u.Kubectl(t, "taint", "node", name, lab.UninitializedTaint+"=true:NoSchedule")
	u.WaitUntilReady(t, name)
}
