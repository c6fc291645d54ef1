package rollout

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

// The two annotations of a Node. The rollout writes the first, and the node's agent the second.
const (
	assignmentKey = "kubeadm-vsphere.dev/kubelet-assigned"
	reportKey     = "kubeadm-vsphere.dev/kubelet-status"
)

// request is what an agent is asked to do.
type request struct {
	Revision string `json:"revision,omitempty"`
	// Retry is new each time that a person asks for a failed revision to be tried again.
	Retry string `json:"retry,omitempty"`
}

// assignment is the rollout's annotation.
type assignment struct {
	Version int `json:"version"`
	request
	// Cordoned says that the rollout cordoned the Node, and so must uncordon it.
	Cordoned bool `json:"cordoned,omitempty"`
	// Drained says that the node was drained for this revision.
	Drained bool `json:"drained,omitempty"`
	// Unproved says that `up` has begun a change by that route, and has not yet seen the Node Ready with it.
	Unproved route `json:"unproved,omitempty"`
}

// route is how a change reaches a node.
type route string

const (
	byAgent route = "agent"
	bySSH   route = "ssh"
	// byFlags is a change of the kubelet's flags, which goes over SSH too.
	byFlags route = "flags"
)

// report is the agent's annotation.
type report struct {
	Version int `json:"version"`
	// Answers is the request that the rest is about.
	Answers request `json:"answers,omitzero"`
	State   State   `json:"state"`
	// Active is the revision in effect, and LastGood the last with which the kubelet stayed healthy.
	Active   string `json:"active,omitempty"`
	LastGood string `json:"lastGood,omitempty"`
	// ReadBack says that the kubelet itself reported the active revision's values.
	ReadBack bool `json:"readBack,omitempty"`
	// Message is the error, or why the values were not read back.
	Message string `json:"message,omitempty"`
	// Hidden is beside the state Applied, and no state of its own here: a rollout of an earlier release would wait on that for ever.
	Hidden []hiddenSetting `json:"hidden,omitempty"`
	// Exceptions says that the node has settings of its own from `kubelet apply`, so that its status need not show the revision's.
	Exceptions bool `json:"exceptions,omitempty"`
}

// State says how far a node is with its assigned revision.
type State string

// The states.
const (
	NoAgent    State = "no-agent"
	Unassigned State = "unassigned"
	Pending    State = "pending"
	Applying   State = "applying"
	Applied    State = "applied"
	Failed     State = "failed"
	// Hidden says that the revision is applied, but a flag or a file overrules a part of it.
	Hidden State = "hidden"
)

// isApplied reports whether the agent has nothing left to do.
func (s State) isApplied() bool { return s == Applied || s == Hidden }

func assignmentOf(node *corev1.Node) (assignment, error) {
	return readAnnotation[assignment](node, assignmentKey)
}

func reportOf(node *corev1.Node) (report, error) { return readAnnotation[report](node, reportKey) }

// readAnnotation returns the zero T for an annotation that is absent.
func readAnnotation[T any](node *corev1.Node, key string) (value T, err error) {
	text, present := node.Annotations[key]
	if !present {
		return value, nil
	}
	what := fmt.Sprintf("annotation %s of Node %s", key, node.Name)
	var head struct{ Version int }
	_ = json.Unmarshal([]byte(text), &head) // what is no JSON has no version
	err = format.Check(what, head.Version, formatVersion)
	if errors.Is(err, format.ErrNewer) {
		return value, err
	}
	if err != nil || json.Unmarshal([]byte(text), &value) != nil {
		return value, diag.WithFix(fmt.Errorf("%s is damaged", what),
			fmt.Sprintf("remove it with `kubectl annotate node %s %s-`", node.Name, key))
	}
	return value, nil
}

func setAnnotation[T assignment | report](node *corev1.Node, key string, value T) error {
	text, err := json.Marshal(value)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, string(text))
	return err
}
