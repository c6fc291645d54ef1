package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// ErrNoCluster says that every control plane has answered, and that none has an admin.conf.
var ErrNoCluster = diag.WithFix(
	errors.New("no control plane has "+wellknown.AdminKubeconfig+", so the cluster does not exist yet, or its control plane is lost"),
	"run `kubeadm-vsphere up` for a new cluster, or `kubeadm-vsphere restore FILE` to rebuild a lost one from a backup")

// guardLimit is how long an API server may take to prove itself.
const guardLimit = 30 * time.Second

// directDialer gives up early, since there is another way to try.
var directDialer = net.Dialer{Timeout: 4 * time.Second}

// AdminCluster is Cluster for a command that needs no kubeconfig. Unless one is named, or the usual one leads to this cluster,
// it reads a control plane's admin.conf over SSH and keeps it in memory. Every later connection of the run has that access.
//
// Control planes that cannot be asked give a [*bootstrap.Refusal] that is not noted, and an API server that is down a [*kube.AccessError].
func (c *Context) AdminCluster(ctx context.Context) (*kube.Client, error) {
	cluster, err := c.Config()
	switch {
	case err != nil:
		return nil, err
	case c.admin != nil || c.options.NamesKubeconfig():
		client, err := c.Cluster(ctx)
		if err == nil && c.admin == nil {
			c.admin = client.Config
		}
		return client, err
	}

	var usualFailure error
	if usual, err := c.connect(""); err == nil && identity.IsEndpoint(usual.Config.Host, cluster) {
		usual.Config.Dial = directDialer.DialContext
		client, err := c.adopt(ctx, usual.Config)
		if err == nil {
			return client, nil
		}
		usualFailure = err
	}
	client, err := c.clusterOverSSH(ctx)
	if errors.Is(err, ErrNoCluster) && isRefusal(usualFailure) {
		return nil, usualFailure // another cluster has the endpoint
	}
	return client, err
}

// AdminConfig returns the access that [Context.AdminCluster] has found, or nil. It may lead through SSH, and so ends with the run.
func (c *Context) AdminConfig() *rest.Config { return c.admin }

// adopt makes an access the run's, if it passes the guard of Cluster.
func (c *Context) adopt(ctx context.Context, config *rest.Config) (*kube.Client, error) {
	late := wait.TimeoutError(fmt.Sprintf("the API server at %s has not answered within %s", config.Host, guardLimit))
	limited, cancel := context.WithTimeoutCause(ctx, guardLimit, late)
	defer cancel()
	c.admin = config
	client, err := c.Cluster(limited)
	if err == nil {
		return client, nil
	}
	c.admin = nil
	switch {
	case limited.Err() != nil && ctx.Err() == nil:
		return nil, kube.Silent(config.Host, late)
	case errors.Is(err, remote.ErrNoForwarding):
		return nil, diag.WithFix(err, "if this machine has no such route, allow TCP forwarding in the control plane's sshd")
	}
	return nil, err
}

func (c *Context) clusterOverSSH(ctx context.Context) (*kube.Client, error) {
	plan, err := c.Plan(ctx)
	if err != nil {
		return nil, err
	}
	var findings bootstrap.Findings
	var failure error
	for _, node := range plan.ControlPlanes() {
		if c.config.Unfinished(node.VM) {
			continue
		}
		config, err := c.readAdminConf(ctx, node)
		refusal, refused := errors.AsType[*bootstrap.Refusal](err)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case refused:
			findings = append(findings, refusal.Findings...)
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			failure = cmp.Or(failure, err)
		default:
			client, err := c.adopt(ctx, config)
			if !apierrors.IsUnauthorized(err) { // the next one's certificate may have been renewed
				return client, err
			}
			failure = cmp.Or(failure, err)
		}
	}
	for _, node := range plan.LeftOut {
		if node.IsControlPlane() && !c.config.Unfinished(node.VM) {
			findings = append(findings, checks.HostUnreachable.Finding(cmp.Or(node.Name, node.VM.Name),
				"is a control plane whose name or address is not known, so it cannot be asked for the cluster",
				"run `kubeadm-vsphere check`, and mend what it reports for this VM; or pass --kubeconfig"))
		}
	}
	if len(findings) == 0 && len(plan.ControlPlanes()) == 0 {
		failure = diag.WithFix(errors.New("no VM is a control plane, so none can be asked for the cluster"), "run `kubeadm-vsphere check`")
	}
	return nil, cmp.Or(failure, findings.Err(), ErrNoCluster)
}

func (c *Context) readAdminConf(ctx context.Context, node bootstrap.Node) (*rest.Config, error) {
	machine, err := c.Machine(ctx, node)
	if err != nil {
		return nil, err
	}
	text, err := machine.ReadFile(ctx, wellknown.AdminKubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := parseAdminConf(text, node, c.config)
	if err != nil {
		return nil, err
	}
	config.Proxy, config.Dial = http.ProxyURL(nil), dialer(machine)
	return config, nil
}

// parseAdminConf takes only the server and the certificates from a node's file: the rest could name a program or a file of this machine.
func parseAdminConf(text []byte, node bootstrap.Node, declared *bootstrap.Cluster) (*rest.Config, error) {
	unusable := diag.WithFix(
		fmt.Errorf("%s on %s is no kubeconfig with an https server, a CA, a certificate and a key in it", wellknown.AdminKubeconfig, node.Name),
		"move it away there and run `kubeadm init phase kubeconfig admin` with the cluster's configuration, or pass --kubeconfig")
	if _, err := input.Documents(wellknown.AdminKubeconfig, text); err != nil { // beyond the limits on YAML
		return nil, unusable
	}
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, unusable // the decoder's words could quote a key
	}
	current := cmp.Or(file.Contexts[file.CurrentContext], &clientcmdapi.Context{})
	cluster := cmp.Or(file.Clusters[current.Cluster], &clientcmdapi.Cluster{})
	user := cmp.Or(file.AuthInfos[current.AuthInfo], &clientcmdapi.AuthInfo{})
	tls := rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData}
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Scheme != "https" || len(tls.CAData) == 0 || len(tls.CertData) == 0 || len(tls.KeyData) == 0 {
		return nil, unusable
	}

	config := &rest.Config{Host: "https://" + server.Host, TLSClientConfig: tls}
	address, _ := netip.ParseAddr(server.Hostname()) // a name is no address of the node
	if !identity.IsEndpoint(config.Host, declared) && !slices.Contains(node.IPs, address) {
		return nil, bootstrap.Findings{checks.WrongCluster.Finding(node.Name,
			fmt.Sprintf("has an admin.conf for %.200q, and cluster.yaml describes %s at %s",
				config.Host, declared.Name, declared.ControlPlane.Endpoint),
			"if this is the right cluster, correct controlPlane.endpoint or pass --kubeconfig")}.Err()
	}
	if _, err := rest.TLSConfigFor(config); err != nil {
		return nil, unusable
	}
	return config, nil
}

// dialer connects directly or, where this machine has no route, as behind a jump host, through a control plane.
// The way that worked last is tried first.
func dialer(machine remote.Machine) func(ctx context.Context, network, address string) (net.Conn, error) {
	var tunnelFirst atomic.Bool
	return func(ctx context.Context, network, address string) (conn net.Conn, _ error) {
		var direct, tunnel error
		if tunnelFirst.Load() {
			if conn, tunnel = machine.Dial(ctx, address); tunnel == nil {
				return conn, nil
			}
		}
		if conn, direct = directDialer.DialContext(ctx, network, address); direct == nil {
			tunnelFirst.Store(false)
			return conn, nil
		}
		if tunnel == nil {
			if conn, tunnel = machine.Dial(ctx, address); tunnel == nil {
				tunnelFirst.Store(true)
				return conn, nil
			}
		}
		if _, tried := errors.AsType[syscall.Errno](tunnel); tried {
			return nil, tunnel // the control plane is nearer, so this says more
		}
		if errors.Is(tunnel, remote.ErrNoForwarding) {
			return nil, errors.Join(direct, tunnel)
		}
		return nil, direct
	}
}
