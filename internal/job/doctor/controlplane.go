package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// etcdLimit leaves etcdctl the time to give up on a member that does not answer.
const etcdLimit = 40 * time.Second

// absenceCounts reports whether an object of that kind which kubeadm's clusters have is missing, and not just left out of a dump.
func (d *diagnosis) absenceCounts(kind kube.Kind) bool {
	return d.kubeadm != nil && d.objects.Unread(kind) == nil
}

// lacksSystemPods reports whether a dump has only the pods of other namespaces than kube-system.
func (d *diagnosis) lacksSystemPods() bool {
	inSystem := func(pod corev1.Pod) bool { return pod.Namespace == metav1.NamespaceSystem }
	return d.objects.Client() == nil && len(d.objects.Pods) > 0 && !slices.ContainsFunc(d.objects.Pods, inSystem)
}

func (d *diagnosis) readKubeadm() {
	settings, err := d.objects.KubeadmSettings()
	switch {
	case err == nil:
		d.kubeadm = &settings
	case !errors.Is(err, kube.ErrNotFound):
		d.notChecked("kubeadm-config", err, "whether a control plane component, CoreDNS or kube-proxy is missing")
	}
}

// readEtcd asks etcd itself: a member's pod may be ready while the member is cut off, and a member may have no pod at all.
func (d *diagnosis) readEtcd(ctx context.Context) error {
	const what = "what etcd says of its members"
	switch {
	case d.kubeadm == nil:
		return nil
	case d.kubeadm.Etcd.External != nil:
		d.notChecked("etcd", errors.New("etcd is external"), what)
		return nil
	case d.objects.Client() == nil:
		d.notChecked("etcd", errors.New("a dump shows only etcd's pods"), what)
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(d.options.EtcdLimit, etcdLimit))
	defer cancel()
	members, err := etcd.InPod(d.objects.Client(), "").Health(limited)
	if err != nil && ctx.Err() == nil {
		d.notChecked("etcd", diag.WithFix(err, "it takes a ready etcd pod, and the right to run etcdctl in it"), what)
	}
	d.members = members
	return context.Cause(ctx)
}

func (d *diagnosis) checkControlPlanes() {
	if d.lacksSystemPods() {
		d.notChecked(string(kube.Pods), errors.New("the dump holds no pod of kube-system"), "the control plane's components")
		return
	}
	podsOn := map[string]map[controlplane.Component]*corev1.Pod{}
	for i := range d.objects.Pods {
		pod := &d.objects.Pods[i]
		mirror, owner := controlplane.Mirror(pod), metav1.GetControllerOfNoCopy(pod)
		if mirror == nil || owner != nil && owner.Kind != "Node" { // a backup Job may carry etcd's label
			continue
		}
		if podsOn[pod.Spec.NodeName] == nil {
			podsOn[pod.Spec.NodeName] = map[controlplane.Component]*corev1.Pod{}
		}
		podsOn[pod.Spec.NodeName][mirror.Component] = pod
	}
	// reported holds the nodes whose etcd member a finding covers.
	reported := map[string]bool{}
	for _, n := range d.nodes {
		switch pods := podsOn[n.Name]; {
		case !n.dead():
			for _, component := range controlplane.Components() {
				fine := d.checkComponent(n, component, pods[component])
				reported[n.Name] = reported[n.Name] || component == controlplane.Etcd && !fine
			}
		case len(pods) > 0:
			d.reportSilentControlPlane(n)
			reported[n.Name] = true
		}
	}
	for _, member := range d.members {
		if !reported[member.Name] {
			d.checkMember(member)
		}
	}
}

// reportSilentControlPlane is one finding for all of a node's components, whose status nobody updates any more.
func (d *diagnosis) reportSilentControlPlane(n *node) {
	check, fix := checks.ControlPlaneUnhealthy, "on the node, read `journalctl -u kubelet` and `crictl ps -a`"
	if n.explained {
		check, fix = warning(check), "mend what the node's other finding names"
	}
	d.reportCause(n, check.Finding(n.Name,
		"its kubelet is silent, so none of its control plane components is known to run"+d.quorum(),
		fmt.Sprintf("%s; if it is gone for good, run `kubeadm-vsphere remove %s`", fix, n.Name)))
}

// checkComponent reports a static pod that is missing or not ready, and returns whether it is fine.
func (d *diagnosis) checkComponent(n *node, component controlplane.Component, pod *corev1.Pod) bool {
	quorum := ""
	if component == controlplane.Etcd {
		quorum = d.quorum()
	}
	switch {
	case pod == nil && d.expects(n, component):
		d.add(checks.ControlPlaneUnhealthy.Finding(n.Name,
			fmt.Sprintf("runs no %s%s", component, quorum),
			fmt.Sprintf("on the node, put %s back; if it is there, `journalctl -u kubelet` says why it gives no pod", component.Path())))
	case pod != nil && isUnready(pod):
		finding := checks.ControlPlaneUnhealthy.Finding(n.Name,
			fmt.Sprintf("its %s is not ready: %s%s", component, whyUnready(pod), quorum),
			fmt.Sprintf("on the node, find it with `crictl ps -a --name %s`, read its `crictl logs`, and check %s", component, component.Path()))
		d.add(softenIfStarting(d.isStarting(pod), finding))
	default:
		return true
	}
	return false
}

func (d *diagnosis) expects(n *node, component controlplane.Component) bool {
	return kube.IsControlPlane(n.Node) && d.absenceCounts(kube.Pods) && (component != controlplane.Etcd || d.kubeadm.Etcd.External == nil)
}

func (d *diagnosis) checkMember(member etcd.Member) {
	peer := strings.Join(member.PeerURLs, ", ")
	drop := fmt.Sprintf("`etcdctl member remove %x` in another member's pod", member.ID)
	switch {
	case member.Healthy:
	case member.Name == "":
		d.add(checks.ControlPlaneUnhealthy.Finding("etcd",
			fmt.Sprintf("the member at %s was added and has never started%s", peer, d.quorum()),
			"finish that control plane's join; if it was given up, run "+drop))
	case d.objects.Node(member.Name) == nil && d.objects.Unread(kube.Nodes) == nil:
		d.add(checks.ControlPlaneUnhealthy.Finding(member.Name,
			fmt.Sprintf("has no Node, and is still an unhealthy member of etcd at %s%s", peer, d.quorum()),
			fmt.Sprintf("if it is gone for good, run `kubeadm-vsphere remove %s`, or %s", member.Name, drop)))
	case member.IsLearner:
		d.add(warning(checks.ControlPlaneUnhealthy).Finding(member.Name,
			"its etcd member is still a learner, which has no vote", "finish that control plane's join"))
	default:
		d.add(checks.ControlPlaneUnhealthy.Finding(member.Name,
			fmt.Sprintf("its etcd member is unhealthy: %s%s", cmp.Or(member.Fault, "it does not answer"), d.quorum()),
			"on the node, read etcd's `crictl logs`, and check its disk and that the other control planes reach its ports 2379 and 2380"))
	}
}

// quorum says, as the end of a message, how etcd stands. It is empty if etcd was not asked.
func (d *diagnosis) quorum() string {
	voters := slices.DeleteFunc(slices.Clone(d.members), func(m etcd.Member) bool { return m.IsLearner })
	if len(voters) == 0 {
		return ""
	}
	all := len(voters)
	healthy := len(slices.DeleteFunc(voters, func(m etcd.Member) bool { return !m.Healthy }))
	return fmt.Sprintf("\netcd has %d of %d members healthy, and its quorum is %d", healthy, all, all/2+1)
}
