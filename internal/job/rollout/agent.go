package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Agent applies the revisions that are assigned to its node.
type Agent struct {
	reconfig.Trial
	// Connect connects as the node. It is called anew after each error, since the credential rotates.
	Connect func() (*kube.Client, error)
}

const (
	// resync is how long the agent trusts a silent watch.
	resync = 2 * time.Minute
	// callLimit is how long one call to the API server may take.
	callLimit = 30 * time.Second
)

// Run works until the context ends. It outlasts every error, that of a stopped kubelet or API server too.
func (a Agent) Run(ctx context.Context) {
	const shortestPause, longestPause = time.Second, 15 * time.Second
	var logged string
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		started := time.Now()
		err := a.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) > resync {
			pause, logged = shortestPause, ""
		}
		if text := diag.Describe(err); text != logged {
			logged = text
			a.Progress.Printf("Will try again: %s", logged)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// serve works with one connection until something fails.
func (a Agent) serve(ctx context.Context) error {
	client, err := a.Connect()
	if err != nil {
		return err
	}
	name, err := ownName(ctx, client)
	if err != nil {
		return err
	}
	for {
		call, cancel := context.WithTimeout(ctx, callLimit)
		node, err := client.CoreV1().Nodes().Get(call, name, metav1.GetOptions{})
		cancel()
		if err != nil {
			return fmt.Errorf("read Node %s: %w", name, err)
		}
		if err := a.reconcile(ctx, client, node); err != nil {
			return err
		}
		if err := awaitChange(ctx, client, node); err != nil {
			return fmt.Errorf("watch Node %s: %w", name, err)
		}
	}
}

// ownName asks the API server whose credential this is.
func ownName(ctx context.Context, client *kube.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("ask the API server who this node is: %w", err)
	}
	name, isNode := strings.CutPrefix(review.Status.UserInfo.Username, "system:node:")
	if !isNode {
		return "", fmt.Errorf("the credential is that of %s, and the agent runs only with a node's own", name)
	}
	return name, nil
}

// awaitChange returns when something that concerns the agent has changed on the Node, or after a while.
func awaitChange(ctx context.Context, client *kube.Client, node *corev1.Node) error {
	watching, cancel := context.WithTimeout(ctx, resync)
	defer cancel()
	// Without a resource version the watch begins with the present Node, so no change is missed.
	own := fields.OneTermEqualSelector(metav1.ObjectNameField, node.Name)
	events, err := client.CoreV1().Nodes().Watch(watching, metav1.ListOptions{FieldSelector: own.String()})
	if err != nil {
		return err
	}
	context.AfterFunc(watching, events.Stop)
	for event := range events.ResultChan() {
		if now, isNode := event.Object.(*corev1.Node); isNode && (event.Type == watch.Deleted || concernsAgent(node, now)) {
			return nil
		}
	}
	if watching.Err() == nil {
		return errors.New("the watch ended early")
	}
	return ctx.Err()
}

// concernsAgent counts what is allocatable too: that changes when the kubelet restarts with a flag for pods or reservations.
func concernsAgent(before, now *corev1.Node) bool {
	watched := func(n *corev1.Node) [3]string {
		return [3]string{n.Annotations[assignmentKey], n.Annotations[reportKey], n.Labels[templates.PoolLabel]}
	}
	return watched(before) != watched(now) || !equality.Semantic.DeepEqual(before.Status.Allocatable, now.Status.Allocatable)
}
