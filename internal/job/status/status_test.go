package status

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func wellCluster() Facts {
	topology := &bootstrap.Topology{VCenters: []bootstrap.Inventory{{
		VMs: []bootstrap.VM{{Name: "cp-1", Path: "/dc1/vm/cp-1", Power: bootstrap.PoweredOn, Connection: bootstrap.Connected}},
	}}}
	vm := &topology.VCenters[0].VMs[0]
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cp-1"}}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	daemonSet := func(namespace string, ready int32) appsv1.DaemonSet {
		return appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "agent"},
			Status:     appsv1.DaemonSetStatus{DesiredNumberScheduled: 1, NumberReady: ready},
		}
	}
	return Facts{
		Cluster: &bootstrap.Cluster{KubernetesVersion: "v1.34.3"},
		Objects: &kube.Snapshot{Nodes: []corev1.Node{node}, DaemonSets: []appsv1.DaemonSet{daemonSet("kube-system", 1), daemonSet("shop", 0)}},
		Plan:    &bootstrap.Plan{Nodes: []bootstrap.Node{{Name: "cp-1", VM: vm, Pool: &bootstrap.Pool{}}}},
		VMOf:    map[string]*bootstrap.VM{"cp-1": vm}, Topology: topology, Members: []etcd.Member{{Healthy: true}},
	}
}

func TestHealthyNeedsAllToBeSeenAndWell(t *testing.T) {
	found := func(check checks.Check, subject string) func(*Facts) {
		return func(f *Facts) { f.Findings = bootstrap.Findings{check.Finding(subject, "", "")} }
	}
	for name, c := range map[string]struct {
		edit func(*Facts)
		want string
	}{
		"all is well":           {func(*Facts) {}, "true []"},
		"a warning":             {found(checks.Drift, "cp-1"), "true []"},
		"an upgrade is due":     {func(f *Facts) { f.Cluster.KubernetesVersion = "v1.34.10" }, "true [{upgrade [cp-1]}]"},
		"an unfinished upgrade": {found(checks.UpgradeUnderWay, "cp-1"), "false [{unfinished-upgrade [cp-1]}]"},
		"a lock that was left":  {found(checks.ClusterLocked, "remove w-1"), "false [{lock [remove w-1]}]"},
		"something not checked": {found(checks.NotChecked, "Pod"), "false []"},
		"a Node not Ready":      {func(f *Facts) { f.Objects.Nodes[0].Status.Conditions = nil }, "false []"},
		"a suspended VM":        {func(f *Facts) { f.VMOf["cp-1"].Power = bootstrap.Suspended }, "false []"},
		"an addon not ready":    {func(f *Facts) { f.Objects.DaemonSets[0].Status.NumberReady = 0 }, "false []"},
		"a member is down":      {func(f *Facts) { f.Members = append(f.Members, etcd.Member{}) }, "false []"},
		"etcd was not asked":    {func(f *Facts) { f.Members = nil }, "false []"},
		"a VM has not joined":   {func(f *Facts) { f.Objects.Nodes = nil }, "false [{join [cp-1]}]"},
		"no API server":         {func(f *Facts) { f.Objects = nil }, "false []"},
		"no vCenter":            {func(f *Facts) { f.Plan, f.Topology, f.VMOf = nil, nil, nil }, "false []"},
	} {
		facts := wellCluster()
		c.edit(&facts)
		if summary := Summarize(facts); fmt.Sprint(summary.Healthy, summary.Work) != c.want {
			t.Errorf("%s: got %v %v, want %s", name, summary.Healthy, summary.Work, c.want)
		}
	}
}
