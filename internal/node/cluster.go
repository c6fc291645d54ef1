package node

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Enter returns a client for the cluster that the node joins: with the kubelet's
// own certificate once there is one, so that a rerun needs no live token.
func Enter(ctx context.Context, h *host.Host, s Standing, pass jointoken.Info, progress *term.Progress) (*kube.Client, error) {
	// kubeadm keeps a CA file that it finds, whichever cluster it is from.
	if ca, err := h.ReadFile(host.CACertificate); err == nil && len(ca) > 0 && len(pass.CACertHashes) > 0 && !pass.Pins(ca) {
		return nil, refuse(checks.NodeInUse.Finding(hostname(h),
			host.CACertificate+" is the CA of another cluster than the one that the hash names", "check the VM and the hash; "+startOver))
	}
	if s.Member() {
		return jointoken.Direct(rest.CopyConfig(s.kubelet.config))
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	return pass.Connect(ctx, progress)
}

// CheckEndpointFree refuses to start a second cluster behind an endpoint that has one.
func (l *Local) CheckEndpointFree(ctx context.Context, s Standing) bootstrap.Findings {
	if !l.Host.Live() {
		return nil
	}
	endpoint := l.Cluster.ControlPlane.Endpoint
	if !serves(ctx, endpoint, rest.TLSClientConfig{Insecure: true}) {
		return nil
	}
	if ca, err := l.Host.ReadFile(host.CACertificate); err == nil && (s.Member() || s.attempt != nil) && serves(ctx, endpoint, rest.TLSClientConfig{CAData: ca}) {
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
	client, err := jointoken.Direct(&rest.Config{Host: "https://" + endpoint, TLSClientConfig: trust})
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
func (l *Local) CheckNameFree(ctx context.Context, client *kube.Client) (bootstrap.Findings, error) {
	existing, err := client.CoreV1().Nodes().Get(ctx, l.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look for Node %s: %w", l.Name, err)
	}
	own, _ := bootstrap.ParseProviderID(l.ProviderID)
	holder := existing.Spec.ProviderID
	uuid, _ := bootstrap.ParseProviderID(holder)
	if holder == "" {
		uuid = existing.Status.NodeInfo.SystemUUID
		holder = fmt.Sprintf("with the system UUID %q", uuid)
	}
	// A Node that was made by hand, to label it ahead of time, is bound to nothing yet.
	if bootstrap.SameUUID(uuid, own) || existing.Spec.ProviderID+uuid == "" {
		return nil, nil
	}
	return bootstrap.Findings{checks.NodeNameTaken.Finding(l.Name,
		fmt.Sprintf("is already the Node of the VM %s, and this VM is %s; a provider ID cannot be changed", holder, l.ProviderID),
		fmt.Sprintf("if that VM is gone, run `kubeadm-vsphere remove %s` first; otherwise give this VM another name", l.Name))}, nil
}

// CheckRelease compares the plan with the cluster that the node joins.
func (l *Local) CheckRelease(ctx context.Context, client *kube.Client) (bootstrap.Findings, error) {
	running, err := ServerVersion(ctx, client)
	if err != nil || (&bootstrap.Cluster{KubernetesVersion: running}).Minor() == l.Cluster.Minor() {
		return nil, err
	}
	return bootstrap.Findings{checks.VersionSkew.Finding("kubernetesVersion",
		fmt.Sprintf("is %s in the plan, but the cluster runs %s", l.Cluster.KubernetesVersion, running),
		"finish any upgrade; then set the cluster's version in cluster.yaml, render again and run `kubeadm-vsphere apply`")}, nil
}
