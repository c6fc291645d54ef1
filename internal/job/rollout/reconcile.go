package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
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
	// Failures lists the requests that failed. One is entered before it is tried, in case it takes the node down.
	Failures []failure `json:"failures,omitempty"`
}

type failure struct {
	request
	Message string `json:"message"`
}

var memoryFile = host.State[memory]{Name: "kubelet-agent.json", Version: 1}

const interruptedMessage = "the agent or the node stopped during the change, which is then undone"

// failed returns the failure that answers a request. Only a new retry gets past one.
func (m memory) failed(asked request) (failure, bool) {
	i := slices.IndexFunc(m.Failures, func(f failure) bool {
		return f.Revision == asked.Revision && (asked.Retry == "" || asked.Retry == f.Retry)
	})
	if i < 0 {
		return failure{}, false
	}
	return m.Failures[i], true
}

// withOutcome returns the memory with the outcome of a request. An empty message forgets its failure.
func (m memory) withOutcome(asked request, message string) memory {
	const kept, longest = 50, 2000
	m.Failures = slices.DeleteFunc(slices.Clone(m.Failures), func(f failure) bool { return f.Revision == asked.Revision })
	if message != "" {
		m.Failures = append(m.Failures[max(0, len(m.Failures)+1-kept):], failure{asked, fmt.Sprintf("%.*s", longest, message)})
	}
	return m
}

func (m memory) report(asked request) report {
	r := report{
		Version: formatVersion, Answers: asked, State: Applied, Active: m.Active, LastGood: m.LastGood,
		ReadBack: m.Active != "" && m.Unread == "", Message: m.Unread,
	}
	if failure, failed := m.failed(asked); asked.Revision == "" {
		r.State = Unassigned
	} else if failed && asked.Revision != m.Active {
		r.State, r.Message = Failed, failure.Message
	}
	return r
}

// reconcile applies the Node's revision if it is new, and brings the Node's report up to date. An error means: try again.
func (a Agent) reconcile(ctx context.Context, client *kube.Client, node *corev1.Node) error {
	remembered, _, err := memoryFile.Read(a.Host)
	if err != nil {
		return err
	}
	if remembered.Active != "" && a.dropInMissing(remembered.Active) {
		remembered.Active = ""
	}
	assigned, err := assignmentOf(node)
	if err != nil {
		return err
	}
	if assigned.Revision == "" {
		call, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		current, err := readCurrent(call, client)
		if err != nil {
			return errors.Join(err, a.writeReport(ctx, client, node, remembered.report(request{})))
		}
		assigned.Revision = current[node.Labels[templates.PoolLabel]]
	}
	if _, failed := remembered.failed(assigned.request); assigned.Revision != "" && assigned.Revision != remembered.Active && !failed {
		if remembered, err = a.attempt(ctx, client, node, assigned, remembered); err != nil {
			return err
		}
	}
	latest := remembered.report(assigned.request)
	if latest.State == Applied {
		latest.Exceptions = a.hasExceptions()
		if latest.Hidden, err = a.findHidden(ctx, client, latest.Active); err != nil {
			latest.ReadBack, latest.Message = false, diag.Describe(err)
		}
	}
	return a.writeReport(ctx, client, node, latest)
}

// dropInMissing reports whether a revision's drop-in is gone, as after a reset of the node.
func (a Agent) dropInMissing(revision string) bool {
	config, err := kubelet.Load(a.Host)
	if err != nil {
		return false
	}
	_, found := dropInOf(config, revision)
	return !found
}

func dropInOf(config *kubelet.Config, revision string) (kubelet.Layer, bool) {
	for _, dropIn := range config.DropIns {
		if strings.HasPrefix(string(dropIn.Content), header(revision)) {
			return dropIn, true
		}
	}
	return kubelet.Layer{}, false
}

func header(revision string) string {
	return fmt.Sprintf("# Revision %s, written by `kubeadm-vsphere kubelet agent`. This node's exceptions go in %s.\n",
		revision, path.Base(host.LocalDropIn))
}

func (a Agent) attempt(ctx context.Context, client *kube.Client, node *corev1.Node, assigned assignment, before memory) (memory, error) {
	call, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	configMap, err := client.CoreV1().ConfigMaps(kube.Namespace).Get(call, assigned.Revision, metav1.GetOptions{})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		// Reported at once, but not stored: the revision itself has not failed.
		refusal := before.withOutcome(assigned.request, "cannot read it, so run `kubeadm-vsphere apply`: "+err.Error()).report(assigned.request)
		return before, errors.Join(err, a.writeReport(ctx, client, node, refusal))
	} else if err != nil {
		return before, fmt.Errorf("read revision %s: %w", assigned.Revision, err)
	}

	unlock, _, err := a.Lock(ctx, "kubelet agent")
	if err != nil {
		return before, err
	}
	defer unlock()
	applying := before.report(assigned.request)
	applying.State, applying.Message = Applying, ""
	if err := a.writeReport(ctx, client, node, applying); err != nil {
		return before, err
	}
	// Until the end it is not known which revision a sudden stop would leave in effect.
	during := before.withOutcome(assigned.request, interruptedMessage)
	during.Active = ""
	if err := memoryFile.Write(a.Host, during); err != nil {
		return before, err
	}

	outcome, err := a.apply(ctx, node, configMap, assigned.Drained)
	after := before.withOutcome(assigned.request, "")
	undone, _ := errors.AsType[*reconfig.UndoneError](err)
	switch {
	case err == nil:
		after.Active, after.LastGood, after.Unread = assigned.Revision, assigned.Revision, ""
		if !outcome.ReadBack && len(outcome.Findings) > 0 {
			after.Unread = outcome.Findings[0].Message
		}
	case undone != nil && undone.Restore != nil:
		after = during.withOutcome(assigned.request, diag.Describe(err))
	case ctx.Err() == nil: // an agent that is told to stop has not seen the revision fail
		after = before.withOutcome(assigned.request, diag.Describe(err))
	}
	return after, cmp.Or(memoryFile.Write(a.Host, after), ctx.Err())
}

func (a Agent) apply(ctx context.Context, node *corev1.Node, configMap *corev1.ConfigMap, drained bool) (reconfig.Outcome, error) {
	revision, err := readRevision(configMap)
	if err != nil {
		return reconfig.Outcome{}, err
	}
	if pool := node.Labels[templates.PoolLabel]; revision.Pool != pool {
		return reconfig.Outcome{}, fmt.Errorf("the revision is for pool %q, and this Node's label %s says %q",
			revision.Pool, templates.PoolLabel, pool)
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

// writeReport writes a report to the Node, with an Event for an outcome, unless the Node has it already.
func (a Agent) writeReport(ctx context.Context, client *kube.Client, node *corev1.Node, latest report) error {
	if known, _ := reportOf(node); reflect.DeepEqual(known, latest) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err := client.PatchNode(ctx, a.Host.Gate, "report on Node "+node.Name, node.Name, func(present *corev1.Node) error {
		return setAnnotation(present, reportKey, latest)
	})
	if err != nil {
		return err
	}
	state, detail := latest.State, latest.Message
	if len(latest.Hidden) > 0 {
		state, detail = Hidden, describeHidden(latest.Hidden)
	}
	message := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", state, latest.Answers.Revision, detail), ": ")
	a.Progress.Printf("%s", message)
	switch state {
	case Hidden:
		return client.NodeEvent(ctx, a.Host.Gate, node.Name, corev1.EventTypeWarning, "KubeletSettingHidden", message)
	case Applied:
		return client.NodeEvent(ctx, a.Host.Gate, node.Name, corev1.EventTypeNormal, "KubeletRevisionApplied", message)
	case Failed:
		return client.NodeEvent(ctx, a.Host.Gate, node.Name, corev1.EventTypeWarning, "KubeletRevisionFailed", message)
	}
	return nil
}
