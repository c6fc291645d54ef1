// Package kube reads and changes a Kubernetes cluster. Reading gives a Snapshot,
// from an API server or from a dump of objects; every change passes the gate.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

const (
	// Namespace holds this tool's own objects.
	Namespace = "kubeadm-vsphere"

	component = "kubeadm-vsphere"
)

// Client is a connection to an API server.
type Client struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
	Config  *rest.Config
}

// Connect reads a kubeconfig. An empty path means kubectl's rules and, where
// those find no file, a control plane's admin.conf. An empty context means the current one. It makes no call yet.
func Connect(kubeconfig, kubeContext string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false // reading must not copy files about
	rules.ExplicitPath = kubeconfig
	named := kubeconfig != "" || os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != ""
	if !named && !exists(clientcmd.RecommendedHomeFile) && exists(wellknown.AdminKubeconfig) {
		rules.ExplicitPath = wellknown.AdminKubeconfig
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: kubeContext}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, diag.Problems{{
			File: kubeconfig, Message: "no kubeconfig names a cluster",
			Fix: "pass --kubeconfig FILE or set KUBECONFIG; `kubeadm-vsphere kubeconfig` prints one",
		}}
	case err != nil:
		return nil, diag.Problems{{Message: "the kubeconfig cannot be used: " + err.Error(), Fix: "pass a --kubeconfig with which kubectl works"}}
	}
	return ForConfig(config)
}

// ForConfig returns a client for a ready configuration.
func ForConfig(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent, config.QPS, config.Burst = component, 50, 100
	config.WarningHandler = rest.NoWarnings{}
	plain, err := rest.TransportFor(config)
	if err != nil {
		return nil, diag.Problems{{Message: "the kubeconfig cannot be used: " + err.Error(), Fix: "pass a --kubeconfig with which kubectl works"}}
	}
	transport := &http.Client{Transport: explainingTransport{plain, config}, Timeout: config.Timeout}
	untyped, err := dynamic.NewForConfigAndClient(config, transport)
	if err != nil {
		return nil, fmt.Errorf("API server %s: %w", config.Host, err)
	}
	compact := rest.CopyConfig(config)
	compact.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	typed, err := kubernetes.NewForConfigAndClient(compact, transport)
	if err != nil {
		return nil, fmt.Errorf("API server %s: %w", config.Host, err)
	}
	return &Client{Interface: typed, Dynamic: untyped, Config: config}, nil
}

// AwaitReady waits until the API server answers, which it does not while it or kube-vip restarts.
func (c *Client) AwaitReady(ctx context.Context) error {
	err := wait.For(ctx, func(ctx context.Context) error {
		return c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	if err != nil {
		return fmt.Errorf("the API server at %s is not ready: %w", c.Config.Host, err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IgnoreNotFound returns nil for an error that says that the object does not exist.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
