package rollout

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	k8stesting "k8s.io/client-go/testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// rolledOut is a stand-in node whose agent has applied a revision.
type rolledOut struct {
	t       *testing.T
	client  *kube.Client
	kubelet *kubelettest.Kubelet
	agent   Agent
	file    string
}

func newRolledOut(t *testing.T, settings string) *rolledOut {
	client, server := releasedCluster(releasedNode(nil))
	// The stand-in generates no names, and so would refuse a second Event.
	server.PrependReactor("create", "events", func(k8stesting.Action) (bool, runtime.Object, error) { return true, &corev1.Event{}, nil })
	standIn := kubelettest.Start(t, map[string]string{host.KubeletConfig: releasedKubeletConfig})
	r := &rolledOut{t: t, client: client, kubelet: standIn, file: clusterFile(settings, "")}
	r.agent = Agent{Trial: reconfig.Trial{Service: standIn.Service}, Connect: func() (*kube.Client, error) { return client, nil }}
	revision := target(t, r.file, Options{}).revisions["w"]
	rollout := Rollout{Client: client, Gate: &change.Gate{}}
	must(t, rollout.publish(t.Context(), revision))
	assigned := assignment{Version: formatVersion, request: request{Revision: revision.Name()}}
	must(t, rollout.assign(t.Context(), member{NodeStatus: NodeStatus{Name: "w-1", Pool: "w"}}, "assign", assigned))
	expect(t, "the state after the rollout", r.statusWith(nil).Nodes[0].State, Applied)
	return r
}

func (r *rolledOut) node() *corev1.Node {
	node, err := r.client.CoreV1().Nodes().Get(r.t.Context(), "w-1", metav1.GetOptions{})
	must(r.t, err)
	return node
}

// statusWith writes files on the node, and lets the agent look once.
func (r *rolledOut) statusWith(files map[string]string) Status {
	hosttest.Write(r.t, r.kubelet.Host, files)
	must(r.t, r.agent.reconcile(r.t.Context(), r.client, r.node()))
	return StatusOf(&kube.Snapshot{Nodes: []corev1.Node{*r.node()}})
}

func extraArgs(flags string) map[string]string {
	return map[string]string{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=" + flags + "\n"}
}

func TestWhatComesToHideARolledOutSettingIsReported(t *testing.T) {
	const hidden = "error kubelet-setting-hidden w-1: "
	for name, c := range map[string]struct {
		settings string
		files    map[string]string
		want     string
	}{
		"a flag": {"maxPods: 160", extraArgs("--max-pods=20"), hidden +
			"--max-pods in /etc/default/kubelet hides the rolled-out maxPods: it gives 20, not 160…remove --max-pods from /etc/default/kubelet"},
		"a flag that replaces a map": {"kubeReserved: {cpu: 100m}", extraArgs("--kube-reserved=memory=1Gi"),
			hidden + "--kube-reserved in /etc/default/kubelet hides the rolled-out kubeReserved.cpu"},
		"a later drop-in": {"maxPods: 160", map[string]string{host.DropInDir + "/80-image.conf": kubelettest.Head + "maxPods: 20\n"},
			hidden + "…80-image.conf hides the rolled-out maxPods…remove maxPods from"},
		"the node's exception":      {"maxPods: 160", map[string]string{host.LocalDropIn: kubelettest.Head + "maxPods: 20\n"}, ""},
		"a flag that agrees":        {"maxPods: 160", extraArgs("--max-pods=160"), ""},
		"a flag for another field":  {"maxPods: 160", extraArgs("--event-burst=7"), ""},
		"a field that was given up": {"eventBurst: 7", extraArgs("--max-pods=20"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			status := newRolledOut(t, c.settings).statusWith(c.files)
			nodetest.Expect(t, "the findings", nodetest.Describe(status.Findings), c.want)
			expect(t, "it is hidden", status.Nodes[0].State == Hidden, c.want != "")
		})
	}
}

func TestARemovedFlagHidesASettingUntilTheKubeletRestarts(t *testing.T) {
	r := newRolledOut(t, "maxPods: 160")
	commandLine := fmt.Sprintf("/proc/%d/cmdline", 101+r.kubelet.Restarts())
	status := r.statusWith(map[string]string{commandLine: "/usr/bin/kubelet\x00--max-pods\x0020\x00"})
	nodetest.Expect(t, "before the restart", nodetest.Describe(status.Findings),
		"the running kubelet's --max-pods hides the rolled-out maxPods…systemctl restart kubelet")
	must(t, r.kubelet.Restart(t.Context()))
	expect(t, "the state after the restart", r.statusWith(nil).Nodes[0].State, Applied)
}

func TestAHiddenSettingIsAnAdditionToTheReleasedReport(t *testing.T) {
	r := newRolledOut(t, "maxPods: 160")
	r.statusWith(extraArgs("--max-pods=20"))
	expect(t, "the report", r.node().Annotations[releasedReportKey], strings.TrimSuffix(reportedApplied, "}")+
		`,"hidden":[{"name":"maxPods","wanted":"160","value":"20","flag":"--max-pods","source":"/etc/default/kubelet"}]}`)
}

func TestARolloutLeavesAHiddenNodeAloneAndItsDryRunWarns(t *testing.T) {
	r := newRolledOut(t, "maxPods: 160")
	r.statusWith(extraArgs("--max-pods=20"))
	plan, err := Rollout{Target: target(t, r.file, Options{}), Client: r.client, Gate: &change.Gate{DryRun: true}}.Plan(t.Context(), nil)
	must(t, err)
	expect(t, "the steps", len(plan.Steps), 0)
	nodetest.Expect(t, "the findings", nodetest.Describe(plan.Findings), "warning kubelet-setting-hidden w-1")
}

func TestTheAgentLooksAgainWhenWhatIsAllocatableChanges(t *testing.T) {
	r := newRolledOut(t, "maxPods: 160")
	// The agent removes this report, which shows that it has had its first look.
	r.statusWith(extraArgs("--max-pods=30"))
	hosttest.Write(t, r.kubelet.Host, extraArgs(""))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.agent.Run(ctx) })
	defer running.Wait()
	defer stop()
	await := func(state State, meanwhile func()) {
		must(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, resync/2, true, func(context.Context) (bool, error) {
			meanwhile()
			return nodeStatus(r.node()).State == state, nil
		}))
	}
	await(Applied, func() {})

	hosttest.Write(t, r.kubelet.Host, extraArgs("--max-pods=20"))
	// The stand-in's watch does not begin with the present Node, so the change is repeated.
	await(Hidden, func() {
		must(t, r.client.PatchNode(ctx, &change.Gate{}, "report", "w-1", func(node *corev1.Node) error {
			pods := node.Status.Allocatable.Pods().Value() + 1
			node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI)}
			return nil
		}))
	})
}

func TestANodeWithAnExceptionIsNotHeldToItsRevision(t *testing.T) {
	r := newRolledOut(t, "maxPods: 160")
	held := func(files map[string]string) bool {
		status, revision := r.statusWith(files), target(t, r.file, Options{}).revisions["w"]
		snapshot := &kube.Snapshot{Nodes: []corev1.Node{*r.node()}, ConfigMaps: []corev1.ConfigMap{*revision.configMap()}}
		settings, err := AppliedSettings(t.Context(), snapshot, status)
		must(t, err)
		return settings["w-1"] != nil
	}
	expect(t, "without one", held(nil), true)
	expect(t, "with one", held(map[string]string{host.LocalDropIn: kubelettest.Head + "maxPods: 20\n"}), false)
}
