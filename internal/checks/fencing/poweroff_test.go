package fencing

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// hang is a scene in which w-1 is silent while its VM runs. The judge runs on cp-1, the only other node.
type hang struct {
	*scene
	situation *Situation
	// clock is the judge's, and live names the nodes that renew their Leases.
	clock time.Time
	live  map[string]bool
}

func newHang(t *testing.T) *hang {
	h := &hang{scene: newScene(t), clock: time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC), live: map[string]bool{}}
	h.situation = &Situation{
		Cluster: h.Cluster, Heartbeats: &Heartbeats{}, Hostname: "cp-1.example.com", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11")},
	}
	h.powerOn()
	h.addNode("cp-1")
	h.makeMembers("cp-1")
	return h
}

func (h *hang) addNode(name string) {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	h.Cluster.Nodes = append(h.Cluster.Nodes, node)
	h.Cluster.Leases = append(h.Cluster.Leases, coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: corev1.NamespaceNodeLease},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: h.Now}},
	})
	h.live[name] = true
}

// grow makes it a cluster of so many nodes, of which so many besides w-1 are down.
func (h *hang) grow(total, down int) {
	for i := 2; i < total; i++ {
		h.addNode(fmt.Sprint("w-", i))
		if i < 2+down {
			h.takeDown(fmt.Sprint("w-", i))
		}
	}
}

func (h *hang) takeDown(name string) {
	h.Cluster.Node(name).Status.Conditions[0].Status, h.live[name] = corev1.ConditionUnknown, false
}

func (h *hang) makeMembers(names ...string) {
	for _, name := range names {
		h.Cluster.Node(name).Labels = map[string]string{kube.LabelControlPlane: ""}
		h.situation.EtcdPods = append(h.situation.EtcdPods, readyPod(name))
		h.situation.APIServerPods = append(h.situation.APIServerPods, readyPod(name))
	}
}

func readyPod(node string) corev1.Pod {
	return corev1.Pod{
		Spec:   corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: "True"}}},
	}
}

func (h *hang) failAPIServer(i int) {
	h.situation.APIServerPods[i].Status.Conditions[0].Status = "False"
}

func (h *hang) threeMembers() {
	h.addNode("cp-2")
	h.makeMembers("cp-2", "w-1")
}

func (h *hang) annotate(key string) { metav1.SetMetaDataAnnotation(&h.Node().ObjectMeta, key, "") }

// watch looks now, and then every 30 seconds.
func (h *hang) watch(period time.Duration) {
	for end := h.clock.Add(period); ; h.clock = h.clock.Add(30 * time.Second) {
		for _, lease := range h.Cluster.Leases {
			if h.live[lease.Name] {
				lease.Spec.RenewTime.Time = lease.Spec.RenewTime.Add(time.Second)
			}
		}
		h.situation.Heartbeats.Observe(h.Cluster, h.clock)
		h.situation.Heartbeats.ObserveNode(h.Evidence)
		if !h.clock.Before(end) {
			return
		}
	}
}

func (h *hang) fences() bool {
	return fmt.Sprint(JudgePowerOff(h.Evidence, h.situation).Actions) == "[{power-off /dc1/vm/w-1}]"
}

func TestAHungNodeIsPoweredOffOnlyWhereThatIsSafe(t *testing.T) {
	hold := func(holder clusterlock.Holder) func(*hang) {
		return func(h *hang) { h.situation.Holders = []clusterlock.Holder{holder} }
	}
	for name, test := range map[string]struct {
		stage func(*hang)
		// refusal is empty where the VM is powered off.
		refusal string
	}{
		"one of two nodes": {func(*hang) {}, ""},

		"the records disagree":       {func(h *hang) { h.Recorded = "vsphere://" + otherUUID }, "its provider ID names the VM"},
		"the kubelet ran elsewhere":  {func(h *hang) { h.Node().Status.NodeInfo.SystemUUID = otherUUID }, "reported the systemUUID"},
		"the VM has a twin":          {func(h *hang) { h.inventory().Others = append(h.inventory().Others, *h.vm()) }, "2 VMs have"},
		"the VM is not found":        {(*hang).deleteVM, "no VM with the BIOS UUID"},
		"the VM is suspended":        {func(h *hang) { h.vm().Power = "suspended" }, "does not run"},
		"the VM is off":              {func(h *hang) { h.vm().Power = bootstrap.PoweredOff }, "does not run"},
		"the host is lost":           {(*hang).loseHost, "that vCenter reaches"},
		"the host is hidden":         {func(h *hang) { h.inventory().Hosts = nil }, "that vCenter reaches"},
		"the Node is gone":           {func(h *hang) { h.Cluster.Nodes = h.Cluster.Nodes[1:] }, "its Node is gone"},
		"the Node is Ready":          {(*hang).beReady, "has not been missed"},
		"the kubelet says not ready": {func(h *hang) { h.Node().Status.Conditions[0].Status = "False" }, "has not been missed"},
		"recovery would refuse":      {(*hang).beat, "its Lease is not stale"},
		"no attachment":              {func(h *hang) { h.Cluster.VolumeAttachments = nil }, "has no disk of a volume"},
		"no disk":                    {func(h *hang) { h.vm().Disks = nil }, "has no disk of a volume"},
		"another cluster's disk":     {func(h *hang) { h.vm().Disks[0].ID = "disk-9" }, "has no disk of a volume"},

		"the operator exempts it":  {func(h *hang) { h.annotate("kubeadm-vsphere.dev/no-fencing") }, "has the annotation"},
		"it is being upgraded":     {func(h *hang) { h.annotate("kubeadm-vsphere.dev/upgrading") }, "its upgrade is not finished"},
		"it is being restored":     {func(h *hang) { h.Node().Status.Conditions[0].Reason = "Restored" }, "restored cluster"},
		"a control plane upgrades": {hold(clusterlock.ForUpgrade("cp-1", false)), "upgrade` holds the cluster's lock"},
		"a rollout runs":           {hold(clusterlock.ForRollout()), "rollout` holds the cluster's lock"},
		"another worker upgrades":  {hold(clusterlock.ForUpgrade("w-2", true)), ""},

		"the watcher has its name":      {func(h *hang) { h.situation.Hostname = "W-1.example.com" }, "may itself run on"},
		"the watcher has its VM's name": {func(h *hang) { h.vm().Hostname = "cp-1" }, "may itself run on"},
		"the watcher has its address": {func(h *hang) {
			h.Node().Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.11"}}
		}, "may itself run on"},
		"the watcher has no address": {func(h *hang) { h.situation.Addresses = nil }, "cannot tell which machine"},
		"the VM is another Node too": {func(h *hang) { h.Cluster.Node("cp-1").Status.NodeInfo.SystemUUID = ownUUID }, "also that of Node cp-1"},

		"no other Lease is renewed": {func(h *hang) { h.live["cp-1"] = false }, "the fault may be the API server's"},
		"no other node is Ready":    {func(h *hang) { h.takeDown("cp-1") }, "the fault may be the API server's"},

		"one of two API servers is ill": {func(h *hang) { h.grow(3, 0); h.makeMembers("w-2"); h.failAPIServer(1) }, "API server on w-2"},
		"an API server's node is down":  {func(h *hang) { h.grow(30, 1); h.makeMembers("w-2") }, "API server on w-2"},
		"its own API server is ill":     {func(h *hang) { h.threeMembers(); h.failAPIServer(2) }, ""},
		"all reach the only API server": {func(h *hang) { h.failAPIServer(0) }, ""},

		"2 of 19 are down":         {func(h *hang) { h.grow(19, 1) }, "2 of 19 nodes are down or were fenced lately, and the limit is 1"},
		"2 of 20 are down":         {func(h *hang) { h.grow(20, 1) }, ""},
		"10 of 1000 are down":      {func(h *hang) { h.grow(1000, 9) }, ""},
		"11 of 1000 are down":      {func(h *hang) { h.grow(1000, 10) }, "11 of 1000 nodes"},
		"a Ready node is silent":   {func(h *hang) { h.grow(3, 0); h.live["w-2"] = false }, "2 of 3 nodes"},
		"a fenced node is back":    {func(h *hang) { h.grow(3, 0); h.situation.Fenced = []string{"w-2"} }, "2 of 3 nodes"},
		"a fenced node is deleted": {func(h *hang) { h.situation.Fenced = []string{"w-2"} }, "2 of 2 nodes"},
		"it was fenced itself":     {func(h *hang) { h.situation.Fenced = []string{"w-1"} }, ""},

		"one of two members":   {func(h *hang) { h.makeMembers("w-1") }, "1 of 2 members would be left"},
		"one of three members": {(*hang).threeMembers, ""},
		"another member is ill": {func(h *hang) {
			h.threeMembers()
			h.situation.EtcdPods[0].Status.Conditions[0].Status = "False"
		}, "1 of 3 members would be left"},
		"another member's node is down": {func(h *hang) { h.grow(30, 0); h.threeMembers(); h.takeDown("cp-2") }, "1 of 3 members"},
		"another member has no pod":     {func(h *hang) { h.threeMembers(); h.situation.EtcdPods = h.situation.EtcdPods[1:] }, "1 of 3 members"},
		"another member still joins":    {func(h *hang) { h.threeMembers(); h.Cluster.Node("cp-2").Labels = nil }, "1 of 3 members"},
		"one of three, external etcd":   {func(h *hang) { h.threeMembers(); h.situation.EtcdPods = nil }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHang(t)
			test.stage(h)
			h.watch(5 * time.Minute)
			findings := JudgePowerOff(h.Evidence, h.situation).Findings
			if h.fences() != (test.refusal == "") || !strings.Contains(fmt.Sprint(findings), test.refusal) {
				t.Errorf("want the refusal %q, got %v, and fencing is %t", test.refusal, findings, h.fences())
			}
		})
	}
}

func TestAMemberThatHasJustFallenSilentIsNotCountedOn(t *testing.T) {
	h := newHang(t)
	h.threeMembers()
	h.watch(4*time.Minute + 30*time.Second)
	h.live["cp-2"] = false // its Node and its pods are still Ready
	h.watch(30 * time.Second)
	if v := JudgePowerOff(h.Evidence, h.situation); len(v.Actions) > 0 || v.Findings.Err() != nil {
		t.Fatalf("it does not just wait: %v, %v", v.Actions, v.Findings)
	}
	h.live["cp-2"] = true
	h.watch(0)
	if !h.fences() {
		t.Error("it does not fence once that member is heard again")
	}
}

func TestTheFiveMinutesBeginAgain(t *testing.T) {
	for name, event := range map[string]func(*hang){
		"the watcher starts":           func(h *hang) { h.situation.Heartbeats = &Heartbeats{} },
		"the watcher was cut off":      func(h *hang) { h.clock = h.clock.Add(61 * time.Second) },
		"the Lease moves, even back":   func(h *hang) { h.lease().Spec.RenewTime.Time = h.Now.Add(-time.Hour) },
		"the kubelet posts its status": func(h *hang) { h.Node().Status.Conditions[0].LastHeartbeatTime.Time = h.Now },
		"the Node is made anew":        func(h *hang) { h.Node().UID = "new" },
		"VMware Tools starts":          func(h *hang) { h.vm().ToolsRunning = true },
		"the VM is on another host":    func(h *hang) { h.vm().Host, h.inventory().Hosts[0].Path = "/dc1/host/a/2", "/dc1/host/a/2" },
		"the VM is another instance":   func(h *hang) { h.vm().InstanceUUID = otherUUID },
		"the guest reboots": func(h *hang) {
			h.vm().ToolsRunning = true
			h.watch(4 * time.Minute)
			h.vm().ToolsRunning = false
		},
		"no node got through": func(h *hang) {
			h.live["cp-1"] = false
			h.watch(90 * time.Second)
			h.live["cp-1"] = true
		},
		"vCenter is asked only late": func(h *hang) { h.situation.Heartbeats.nodes["w-1"].vm = nil },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHang(t)
			h.watch(4 * time.Minute)
			event(h)
			h.watch(4*time.Minute + 30*time.Second)
			if v := JudgePowerOff(h.Evidence, h.situation); len(v.Actions) > 0 || v.Findings.Err() != nil {
				t.Fatalf("after 4m30s it does not just wait: %v, %v", v.Actions, v.Findings)
			}
			h.watch(30 * time.Second)
			if !h.fences() {
				t.Error("it does not fence after five minutes")
			}
		})
	}
}
