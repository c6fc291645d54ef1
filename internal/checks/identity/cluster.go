// Package identity answers "is this Node that VM?" and "is this API server that cluster?" for every command.
package identity

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// ErrUnproved comes with the refusal of a cluster that nothing speaks for or against. A plan with nodes may yet prove it.
var ErrUnproved = errors.New("nothing shows which cluster this is")

// CheckCluster refuses an API server that is not the planned cluster's, or shows no sign of being it. The plan may hold
// nothing but its Cluster. ownNode, if given, is the Node to go by where the account may not list them all, as a kubelet's.
func CheckCluster(ctx context.Context, client *kube.Client, plan *bootstrap.Plan, ownNode string) error {
	objects, onlyOwn, err := client.ReadVisible(ctx, ownNode, kube.Nodes, kube.ConfigMaps)
	if err != nil {
		return err
	}
	server, declared := client.Config.Host, plan.Cluster
	if err := CheckSettings(objects, declared, server); err != nil {
		return err
	}
	settings, unread := objects.KubeadmSettings()
	switch {
	case anyPlanned(objects.Nodes, plan):
		return nil
	case !onlyOwn && len(plan.Nodes) > 0 && len(objects.Nodes) > 0:
		return wrongCluster(server, "has no Node that runs on a VM of cluster.yaml", declared, "vcenters[].folders and pools")
	case settings.Endpoint != "", IsEndpoint(server, declared), holdsEndpoint(objects.Nodes, declared):
		return nil
	case errors.Is(unread, kube.ErrNotFound):
		return errors.Join(NotKubeadms(server, declared), ErrUnproved)
	}
	message := "shows no sign of being the cluster at " + declared.ControlPlane.Endpoint
	return errors.Join(wrongCluster(server, message, declared, "controlPlane.endpoint"), ErrUnproved)
}

// CheckSettings refuses objects whose kubeadm-config has another name or endpoint. That is all that a dump, which may be
// partial, can prove. source names where they come from.
func CheckSettings(objects *kube.Snapshot, declared *bootstrap.Cluster, source string) error {
	settings, _ := objects.KubeadmSettings() // what cannot be read contradicts nothing
	if message, field := settings.Mismatch(declared); message != "" {
		return wrongCluster(source, message, declared, field)
	}
	return nil
}

// CheckJoined refuses a node that has joined a cluster at another server than the endpoint. It needs no API server.
func CheckJoined(server string, declared *bootstrap.Cluster) error {
	if server == "" || IsEndpoint(server, declared) {
		return nil
	}
	return bootstrap.Findings{checks.WrongCluster.Finding(server,
		"serves this node's cluster, and cluster.yaml describes "+declared.Name+" at "+declared.ControlPlane.Endpoint,
		"run this on a node of "+declared.Name+", or without that cluster.yaml")}.Err()
}

// NotKubeadms is the refusal of an API server without kubeadm's configuration.
func NotKubeadms(server string, declared *bootstrap.Cluster) error {
	return bootstrap.Findings{checks.WrongCluster.Finding(server,
		"has no ConfigMap kube-system/kubeadm-config, so kubeadm did not make it", "pass the --kubeconfig of cluster "+declared.Name)}.Err()
}

// IsEndpoint reports whether the server of a kubeconfig is the cluster's endpoint.
func IsEndpoint(server string, declared *bootstrap.Cluster) bool {
	parsed, err := url.Parse(server)
	return err == nil && strings.EqualFold(parsed.Host, declared.ControlPlane.Endpoint)
}

// holdsEndpoint is for a cluster that kubeadm made without an endpoint, where a control plane's address stands for one.
func holdsEndpoint(nodes []corev1.Node, declared *bootstrap.Cluster) bool {
	return slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		return slices.Contains(kube.InternalIPs(&node), declared.ControlPlane.Address())
	})
}

// anyPlanned takes either of a Node's UUIDs: one that is bound to the wrong VM still belongs to the cluster.
func anyPlanned(nodes []corev1.Node, plan *bootstrap.Plan) bool {
	planned := map[string]bool{}
	for _, node := range slices.Concat(plan.Nodes, plan.LeftOut) {
		if swapped := bootstrap.SwapUUID(node.VM.UUID); swapped != "" {
			planned[swapped], planned[strings.ToLower(node.VM.UUID)] = true, true
		}
	}
	return slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		return planned[BoundUUID(&node)] || planned[strings.ToLower(node.Status.NodeInfo.SystemUUID)]
	})
}

func wrongCluster(subject, message string, declared *bootstrap.Cluster, field string) error {
	fix := "pass the --kubeconfig of cluster " + declared.Name + "; if this is the right one, correct " + field + " in cluster.yaml"
	return bootstrap.Findings{checks.WrongCluster.Finding(subject, message, fix)}.Err()
}
