package renew

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// proofLimit is for components that are healthy already.
const proofLimit = time.Minute

// port is one on which a component serves the certificate that a flag names.
type port struct {
	component       controlplane.Component
	certificateFlag string
	address         func(controlplane.Args) string
}

// The controller manager and the scheduler serve certificates that they make at each start.
var (
	apiServerPort  = port{controlplane.APIServer, "tls-cert-file", apiServerAddress}
	etcdClientPort = port{controlplane.Etcd, "cert-file", firstURL("listen-client-urls")}
	etcdPeerPort   = port{controlplane.Etcd, "peer-cert-file", firstURL("listen-peer-urls")}
)

func apiServerAddress(args controlplane.Args) string {
	return controlplane.APIServerAddress(args, "localhost")
}

func firstURL(flag string) func(controlplane.Args) string {
	return func(args controlplane.Args) string {
		for listened := range strings.SplitSeq(args.Value(flag), ",") {
			if address, secure := strings.CutPrefix(listened, "https://"); secure {
				return address
			}
		}
		return ""
	}
}

// proveInUse reads the served certificates back, and logs in to this node's own API server with each kubeconfig.
func (r *Renewal) proveInUse(ctx context.Context) error {
	if err := r.proveServed(ctx, etcdPeerPort, etcdClientPort, apiServerPort); err != nil {
		return err
	}
	args, err := r.argsOf(controlplane.APIServer)
	if err != nil {
		return err
	}
	for _, kubeconfig := range append(certs.Kubeconfigs(r.ofKubeadm), host.KubeletKubeconfig) {
		if err := r.proveLogin(ctx, kubeconfig, "https://"+apiServerAddress(args)); err != nil {
			return fmt.Errorf("%s does not log in: %w", kubeconfig, err)
		}
	}
	return nil
}

// argsOf returns nothing for a component that this node does not run.
func (r *Renewal) argsOf(component controlplane.Component) (controlplane.Args, error) {
	manifests, err := controlplane.ReadManifests(r.Host)
	if manifest := controlplane.Find(manifests, component); manifest != nil {
		return manifest.Args(), nil
	}
	return nil, err
}

func (r *Renewal) proveServed(ctx context.Context, ports ...port) error {
	for _, p := range ports {
		args, err := r.argsOf(p.component)
		if err != nil {
			return err
		}
		file, address := args.Value(p.certificateFlag), p.address(args)
		if file == "" || address == "" {
			continue // etcd is external, or this port has no TLS
		}
		if err := r.awaitServed(ctx, string(p.component), address, file); err != nil {
			return err
		}
	}
	return nil
}

func (r *Renewal) awaitServed(ctx context.Context, who, address, file string) error {
	wanted, err := certs.ReadFile(r.Host, file)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(r.patience, proofLimit))
	defer cancel()
	err = wait.For(limited, func(ctx context.Context) error {
		served, err := certs.ServedAt(ctx, address)
		if err == nil && !served.Equal(wanted[0]) {
			return fmt.Errorf("it serves one that %s", certs.Describe(r.Name, who, served).Expiry(time.Now()))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s does not serve %s at %s: %w", who, file, address, err)
	}
	r.Progress.Printf("%s serves %s, which %s", who, file, certs.Describe(r.Name, who, wanted[0]).Expiry(time.Now()))
	return nil
}

func (r *Renewal) proveLogin(ctx context.Context, kubeconfig, server string) error {
	found, err := r.Host.ReadKubeconfig(kubeconfig)
	if err != nil {
		return err
	}
	found.TLS.ServerName = "kubernetes" // in every API server's certificate, which the address that it is bound to need not be
	client, err := kube.Direct(server, found.TLS, "")
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, proofLimit)
	defer cancel()
	// Everybody who has logged in may read this, and nobody else.
	return wait.For(limited, func(ctx context.Context) error {
		return client.Discovery().RESTClient().Get().AbsPath("/api").Do(ctx).Error()
	})
}
