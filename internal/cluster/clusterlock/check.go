package clusterlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Holders lists the Lease's holder, if there is one, and then each worker whose upgrade is unfinished.
func Holders(ctx context.Context, client *kube.Client) ([]Holder, error) {
	holders, err := leaseHolders(ctx, client)
	if err != nil {
		return nil, err
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	for _, node := range nodes.Items {
		if IsUpgrading(&node) {
			holders = append(holders, markHolder(&node))
		}
	}
	return holders, nil
}

func leaseHolders(ctx context.Context, client *kube.Client) ([]Holder, error) {
	lease, err := getLease(ctx, client)
	if lease == nil {
		return nil, err
	}
	holder, err := leaseHolder(lease)
	return []Holder{holder}, err
}

// Check says who stands in the way of a command. It neither writes nor waits,
// so only [Acquire] finds out whether another run of the same command is alive.
func Check(ctx context.Context, client *kube.Client, wanted Holder) (bootstrap.Findings, error) {
	read := Holders
	if wanted.Node != "" {
		read = leaseHolders // no upgrade waits for a worker's
	}
	holders, err := read(ctx, client)
	if wanted.Worker && apierrors.IsForbidden(err) {
		return bootstrap.Findings{checks.NotChecked.Finding(leasePlace,
			"may not be read by this node, so a kubelet rollout or a removal may be running",
			"make sure that none is; `kubeadm-vsphere apply` grants nodes that right")}, nil
	} else if err != nil {
		return nil, err
	}
	return wanted.Refusals(holders), nil
}

// Refusals has a finding for each of the holders that stands in h's way.
func (h Holder) Refusals(holders []Holder) (findings bootstrap.Findings) {
	for _, other := range holders {
		sideBySide := h.Node != "" && other.Node != "" && (h.Worker || other.Worker)
		// Removing a dead node takes no more nodes down, and two that died in their upgrades must not block each other.
		harmless := h.deadNode != "" && other.Worker
		if !sideBySide && !harmless && !h.Succeeds(other) {
			findings = append(findings, other.refusal())
		}
	}
	return findings
}

// IsRefusal reports whether an error is about the lock itself: it is another's, newer or damaged. Any other is the API server's.
func IsRefusal(err error) bool {
	_, held := errors.AsType[*bootstrap.Refusal](err)
	reasons := []error{errChangedHands, errNoHolder, format.ErrNewer, format.ErrNoVersion}
	return held || slices.ContainsFunc(reasons, func(reason error) bool { return errors.Is(err, reason) })
}

// checkFree is [Check] with its refusal as the error.
func checkFree(ctx context.Context, client *kube.Client, wanted Holder) error {
	findings, err := Check(ctx, client, wanted)
	return cmp.Or(err, findings.Err())
}
