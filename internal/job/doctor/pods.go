package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// startTime is how long a new pod or Node may take to become ready. Until then its finding is a warning.
const startTime = time.Minute

func (d *diagnosis) isNew(created metav1.Time) bool { return d.now.Sub(created.Time).Abs() < startTime }

// isUnready is false for a pod without a status, as in a file of manifests.
func isUnready(pod *corev1.Pod) bool {
	return !kube.PodReady(pod) && (pod.Status.Phase != "" || len(pod.Status.Conditions) > 0)
}

// containerFault says which of a pod's containers fails and how, or nothing.
func containerFault(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		container := fmt.Sprintf("container %s of pod %s", status.Name, pod.Name)
		switch waiting, ended := status.State.Waiting, status.State.Terminated; {
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return strings.TrimSuffix(fmt.Sprintf("%s is in %s: %s", container, waiting.Reason, waiting.Message), ": ")
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("%s has exited with %d (%s)", container, ended.ExitCode, ended.Reason)
		}
	}
	return ""
}

func whyUnready(pod *corev1.Pod) string {
	if fault := containerFault(pod); fault != "" {
		return fault
	}
	if pod.Status.Phase == corev1.PodRunning {
		return fmt.Sprintf("pod %s runs and does not pass its probes", pod.Name)
	}
	return fmt.Sprintf("pod %s is %s", pod.Name, cmp.Or(pod.Status.Phase, corev1.PodPending))
}

func (d *diagnosis) isStarting(pod *corev1.Pod) bool {
	return d.isNew(pod.CreationTimestamp) && containerFault(pod) == ""
}

// softenIfStarting makes a warning of a finding about pods that may only be starting.
func softenIfStarting(starting bool, finding bootstrap.Finding) bootstrap.Finding {
	if starting {
		finding.Severity = bootstrap.SeverityWarning
		finding.Fix = "it may only be starting; if a second run says the same, " + finding.Fix
	}
	return finding
}

func podAdvice(pod *corev1.Pod) string {
	return fmt.Sprintf("see `kubectl -n %[1]s describe pod %[2]s` and `kubectl -n %[1]s logs --all-containers %[2]s`", pod.Namespace, pod.Name)
}

func eventsAdvice(w kube.Workload) string {
	return fmt.Sprintf("read the Events in `kubectl -n %s describe %s %s`", w.Namespace, strings.ToLower(string(w.Kind)), w.Name)
}

// outage is the nodes on which a DaemonSet has no ready pod.
type outage struct {
	workload kube.Workload
	// nodes is empty where only the DaemonSet's own count is known.
	nodes    []*node
	why, fix string
	// starting says that all of it may pass by itself.
	starting bool
}

// serving reports whether a node should have its daemons ready: no other finding says why it would not.
func (n *node) serving() bool { return !n.explained && !n.waiting() && kube.Ready(n.Node) }

// outageOf looks at the nodes that a DaemonSet should run on and that matter. It returns nil if each has a ready pod.
func (d *diagnosis) outageOf(w kube.Workload, matters func(*node) bool) *outage {
	selected := d.selected(w)
	nodes := lists.Filter(selected, func(n *node) bool { return matters(n) && len(untoleratedTaints(w, n)) == 0 })
	pods := d.objects.PodsOf(w)
	if len(pods) == 0 {
		return outageByCount(w, len(nodes), len(selected)-len(nodes))
	}
	podOn := map[string]*corev1.Pod{}
	for _, pod := range pods {
		if other := podOn[pod.Spec.NodeName]; other == nil || !kube.PodReady(other) {
			podOn[pod.Spec.NodeName] = pod
		}
	}
	found := &outage{workload: w, starting: true}
	for _, n := range nodes {
		switch pod := podOn[n.Name]; {
		case pod != nil && isUnready(pod):
			found.note(n, d.isStarting(pod), whyUnready(pod), podAdvice(pod))
		case pod == nil && w.Ready < w.Desired: // else a dump merely lacks it
			found.note(n, d.isNew(n.CreationTimestamp), n.Name+" has none of its pods", eventsAdvice(w))
		}
	}
	if len(found.nodes) == 0 {
		return nil
	}
	return found
}

// outageByCount goes by the DaemonSet's status. excused nodes may lack their pod for reasons of their own.
func outageByCount(w kube.Workload, nodes, excused int) *outage {
	due := min(nodes, w.Desired, max(1, w.Desired-excused))
	if !w.HasStatus || w.Ready >= due {
		return nil
	}
	return &outage{workload: w, why: fmt.Sprintf("%d of its %d pods are ready", w.Ready, w.Desired), fix: eventsAdvice(w)}
}

// note adds a node. The first lasting fault gives the reason.
func (o *outage) note(n *node, starting bool, why, fix string) {
	if len(o.nodes) == 0 || o.starting && !starting {
		o.why, o.fix, o.starting = why, fix, starting
	}
	o.nodes = append(o.nodes, n)
}

// finding words the outage. effect is what follows on those nodes.
func (o *outage) finding(check checks.Check, effect string) bootstrap.Finding {
	where := "some or all nodes"
	if len(o.nodes) > 0 {
		where = term.List(namesOf(o.nodes))
	}
	message := fmt.Sprintf("%s has no ready pod on %s, so %s: %s", o.workload, where, effect, o.why)
	return softenIfStarting(o.starting, check.Finding(o.workload.Namespace+"/"+o.workload.Name, message, o.fix))
}

func namesOf(nodes []*node) []string { return lists.Map(nodes, func(n *node) string { return n.Name }) }
