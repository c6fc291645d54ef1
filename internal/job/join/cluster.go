package join

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Connect returns a client for the cluster that the node joins: with the kubelet's
// own certificate once there is one, so that a rerun needs no live token.
func (n *NodeSetup) Connect(ctx context.Context) (*kube.Client, error) {
	// kubeadm keeps a CA file that it finds, whichever cluster it is from.
	if ca, _ := n.Host.ReadFile(host.CACertificate); len(ca) > 0 && len(n.Info.CACertHashes) > 0 && !n.Info.Pins(ca) {
		return nil, refuse(checks.NodeInUse.Finding(n.Host.Hostname(),
			host.CACertificate+" is the CA of another cluster than the one that the hash names", "check the VM and the hash; "+startOver))
	}
	if n.Member() {
		return kube.Direct(n.kubelet.Server, n.kubelet.TLS, "")
	}
	return n.Info.Connect(ctx, n.Progress)
}

// CheckEndpointFree refuses to start a second cluster behind an endpoint that has one.
func (n *NodeSetup) CheckEndpointFree(ctx context.Context) bootstrap.Findings {
	endpoint := n.Cluster.ControlPlane.Endpoint
	if !n.Host.Live() || !serves(ctx, endpoint, rest.TLSClientConfig{Insecure: true}) {
		return nil
	}
	ca, err := n.Host.ReadFile(host.CACertificate)
	if err == nil && (n.Member() || n.attempt != nil) && serves(ctx, endpoint, rest.TLSClientConfig{CAData: ca}) {
		return nil // this node's own
	}
	return bootstrap.Findings{checks.ClusterExists.Finding("controlPlane.endpoint",
		endpoint+" already serves a Kubernetes cluster, and init would start a second one behind it",
		"add this VM with the command that `kubeadm-vsphere token --control-plane` prints on a control plane, or correct the endpoint")}
}

// serves tells an API server from a load balancer with nothing behind it. It sends no credentials.
func serves(ctx context.Context, endpoint string, trust rest.TLSClientConfig) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := kube.Direct("https://"+endpoint, trust, "")
	if err != nil {
		return false
	}
	_, err = ServerVersion(ctx, client)
	return err == nil || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// ServerVersion asks the API server for its release.
func ServerVersion(ctx context.Context, client *kube.Client) (string, error) {
	body, err := client.Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Raw()
	if err != nil {
		return "", fmt.Errorf("API server %s: %w", client.Config.Host, err)
	}
	var info apiversion.Info
	if json.Unmarshal(body, &info) != nil || info.GitVersion == "" {
		return "", fmt.Errorf("%s is no Kubernetes API server", client.Config.Host)
	}
	return info.GitVersion, nil
}

// CheckNameFree refuses a Node name that is bound to another VM. kubeadm would take
// over such a Node if it is not Ready, with the other VM's provider ID and volumes.
func (n *NodeSetup) CheckNameFree(ctx context.Context, client *kube.Client) (bootstrap.Findings, error) {
	existing, err := client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look for Node %s: %w", n.Name, err)
	}
	own, _ := bootstrap.ParseProviderID(n.ProviderID)
	systemUUID := existing.Status.NodeInfo.SystemUUID
	// A Node that was made by hand, to label it ahead of time, is bound to nothing yet.
	if identity.IsVM(existing, own) || existing.Spec.ProviderID+systemUUID == "" {
		return nil, nil
	}
	holder := cmp.Or(existing.Spec.ProviderID, fmt.Sprintf("with the system UUID %q", systemUUID))
	return bootstrap.Findings{checks.NodeNameTaken.Finding(n.Name,
		fmt.Sprintf("is already the Node of the VM %s, and this VM is %s; a provider ID cannot be changed", holder, n.ProviderID),
		fmt.Sprintf("if that VM is gone, run `kubeadm-vsphere remove %s` first; otherwise give this VM another name", n.Name))}, nil
}

// CheckRelease compares the plan with the cluster that the node joins.
func (n *NodeSetup) CheckRelease(ctx context.Context, client *kube.Client) (bootstrap.Findings, error) {
	running, err := ServerVersion(ctx, client)
	parsed, _ := version.ParseGeneric(running)
	if err != nil || parsed != nil && int(parsed.Minor()) == n.Cluster.Minor() {
		return nil, err
	}
	return bootstrap.Findings{checks.VersionSkew.Finding("kubernetesVersion",
		fmt.Sprintf("is %s in the plan, but the cluster runs %s", n.Cluster.KubernetesVersion, running),
		"finish any upgrade; then set the cluster's version in cluster.yaml, render again and run `kubeadm-vsphere apply`")}, nil
}

// AnyInitialized reports whether the cloud provider has done its part for any Node of the cluster.
func AnyInitialized(ctx context.Context, client *kube.Client) (bool, error) {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("list the Nodes: %w", err)
	}
	return slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		return node.Spec.ProviderID != "" && !kube.HasTaint(&node, kube.TaintUninitialized)
	}), nil
}
