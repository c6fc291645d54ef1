package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// memory is what the agent keeps on its node, so that neither a restart nor a lost annotation makes it repeat a failure.
type memory struct {
	Active   string `json:"active,omitempty"`
	LastGood string `json:"lastGood,omitempty"`
	// Unread is why the active revision's values were not read back.
	Unread string `json:"unread,omitempty"`
	// Failures lists the orders that failed. One is entered before it is tried, in case it takes the node down.
	Failures []failure `json:"failures,omitempty"`
}

type failure struct {
	order
	Message string `json:"message"`
}

var memoryFile = host.State[memory]{Name: "kubelet-agent.json", Version: 1}

const cutOff = "the agent or the node stopped during the change, which is then undone"

// failed returns the failure that answers an order. Only a new retry gets past one.
func (m memory) failed(o order) (failure, bool) {
	i := slices.IndexFunc(m.Failures, func(f failure) bool { return f.Revision == o.Revision && (o.Retry == "" || o.Retry == f.Retry) })
	if i < 0 {
		return failure{}, false
	}
	return m.Failures[i], true
}

// with returns the memory with the outcome of an order. An empty message forgets its failure.
func (m memory) with(o order, message string) memory {
	const kept, longest = 50, 2000
	m.Failures = slices.DeleteFunc(slices.Clone(m.Failures), func(f failure) bool { return f.Revision == o.Revision })
	if message != "" {
		m.Failures = append(m.Failures[max(0, len(m.Failures)+1-kept):], failure{o, fmt.Sprintf("%.*s", longest, message)})
	}
	return m
}

func (m memory) report(o order) report {
	r := report{Version: format, Answers: o, State: Applied, Active: m.Active, LastGood: m.LastGood, ReadBack: m.Active != "" && m.Unread == "", Message: m.Unread}
	if failure, failed := m.failed(o); o.Revision == "" {
		r.State = Unassigned
	} else if failed && o.Revision != m.Active {
		r.State, r.Message = Failed, failure.Message
	}
	return r
}

// reconcile applies the Node's revision if it is new, and makes the Node's report true. An error means: try again.
func (a Agent) reconcile(ctx context.Context, client *kube.Client, node *corev1.Node) error {
	remembered, _, err := memoryFile.Read(a.Host)
	if err != nil {
		return err
	}
	if remembered.Active != "" && a.lost(remembered.Active) {
		remembered.Active = ""
	}
	assigned, err := assignmentOf(node)
	if err != nil {
		return err
	}
	if assigned.Revision == "" {
		current, err := limited(ctx, func(ctx context.Context) (map[string]string, error) { return readCurrent(ctx, client) })
		if err != nil {
			return errors.Join(err, a.tell(ctx, client, node, remembered.report(order{})))
		}
		assigned.Revision = current[node.Labels[templates.PoolLabel]]
	}
	if _, failed := remembered.failed(assigned.order); assigned.Revision != "" && assigned.Revision != remembered.Active && !failed {
		if remembered, err = a.attempt(ctx, client, node, assigned, remembered); err != nil {
			return err
		}
	}
	return a.tell(ctx, client, node, remembered.report(assigned.order))
}

// lost reports whether a revision's drop-in is gone, as after a reset of the node.
func (a Agent) lost(revision string) bool {
	config, err := kubelet.Load(a.Host)
	return err == nil && !slices.ContainsFunc(config.DropIns, func(dropIn kubelet.Layer) bool { return strings.HasPrefix(string(dropIn.Content), header(revision)) })
}

func header(revision string) string {
	return fmt.Sprintf("# Revision %s, written by `kubeadm-vsphere kubelet agent`. This node's exceptions go in %s.\n", revision, path.Base(host.LocalDropIn))
}

func (a Agent) attempt(ctx context.Context, client *kube.Client, node *corev1.Node, assigned assignment, before memory) (memory, error) {
	configMap, err := limited(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, assigned.Revision, metav1.GetOptions{})
	})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		// Said at once, but not remembered: the revision itself has not failed.
		refusal := before.with(assigned.order, "cannot read it, so run `kubeadm-vsphere apply`: "+err.Error()).report(assigned.order)
		return before, errors.Join(err, a.tell(ctx, client, node, refusal))
	} else if err != nil {
		return before, fmt.Errorf("read revision %s: %w", assigned.Revision, err)
	}

	unlock, _, err := a.Lock(ctx, "kubelet agent")
	if err != nil {
		return before, err
	}
	defer unlock()
	applying := before.report(assigned.order)
	applying.State, applying.Message = Applying, ""
	if err := a.tell(ctx, client, node, applying); err != nil {
		return before, err
	}
	// Until the end it is not known which revision a sudden stop would leave in effect.
	during := before.with(assigned.order, cutOff)
	during.Active = ""
	if err := memoryFile.Write(a.Host, during); err != nil {
		return before, err
	}

	outcome, err := a.apply(ctx, node, configMap, assigned.Drained)
	after := before.with(assigned.order, "")
	undone, _ := errors.AsType[*reconfig.UndoneError](err)
	switch {
	case err == nil:
		after.Active, after.LastGood, after.Unread = assigned.Revision, assigned.Revision, ""
		if !outcome.ReadBack && len(outcome.Findings) > 0 {
			after.Unread = outcome.Findings[0].Message
		}
	case undone != nil && undone.Restore != nil:
		after = during.with(assigned.order, err.Error())
	case ctx.Err() == nil: // an agent that is told to stop has not seen the revision fail
		after = before.with(assigned.order, err.Error())
	}
	return after, cmp.Or(memoryFile.Write(a.Host, after), ctx.Err())
}

func (a Agent) apply(ctx context.Context, node *corev1.Node, configMap *corev1.ConfigMap, drained bool) (reconfig.Outcome, error) {
	revision, err := readRevision(configMap)
	if err != nil {
		return reconfig.Outcome{}, err
	}
	if pool := node.Labels[templates.PoolLabel]; revision.Pool != pool {
		return reconfig.Outcome{}, fmt.Errorf("the revision is for pool %q, and this Node's label %s says %q", revision.Pool, templates.PoolLabel, pool)
	}
	before, err := reconfig.ReadBaseline(ctx, a.Service)
	if err != nil {
		return reconfig.Outcome{}, err
	}
	plan, err := reconfig.PlanShared(before, reconfig.Shared{
		Cluster: revision.Cluster, Pool: revision.Own, Covers: allowed, Header: header(configMap.Name),
	}, reconfig.Options{Drained: drained && node.Spec.Unschedulable})
	if err == nil {
		err = plan.Findings.Err()
	}
	if err != nil {
		return reconfig.Outcome{}, err
	}
	return a.Trial.Run(ctx, plan)
}

// tell writes a report to the Node, with an Event for an outcome, unless the Node has it already.
func (a Agent) tell(ctx context.Context, client *kube.Client, node *corev1.Node, news report) error {
	if known, _ := reportOf(node); known == news {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err := a.Host.Gate.Do("report on Node "+node.Name, func() error { return annotate(ctx, client, node.Name, reportKey, news, nil) })
	if err != nil {
		return err
	}
	message := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", news.State, news.Answers.Revision, news.Message), ": ")
	a.Progress.Printf("%s", message)
	switch news.State {
	case Applied:
		return client.NodeEvent(ctx, a.Host.Gate, node.Name, corev1.EventTypeNormal, "KubeletRevisionApplied", message)
	case Failed:
		return client.NodeEvent(ctx, a.Host.Gate, node.Name, corev1.EventTypeWarning, "KubeletRevisionFailed", message)
	}
	return nil
}
