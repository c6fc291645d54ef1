// Command standin is a stand-in for the vSphere cloud provider, for the end-to-end tests.
//
// It runs the real node and node-lifecycle controllers of k8s.io/cloud-provider over a small provider that reads the
// same configuration and Secret as the upstream program, makes the same kinds of API request, and picks VMs, addresses
// and zones by the same rules. It shares no code with kubeadm-vsphere, so a mistake there cannot cancel itself out.
//
// It logs the errors that a healthy upstream provider logs as it starts. STANDIN_RELEASE names the release to act as.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/cloud-provider/controllers/node"
	"k8s.io/cloud-provider/controllers/nodelifecycle"
	"k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/klog/v2"
)

const programName = "cloud-controller-manager"

type options struct {
	provider, configFile, kubeconfig          string
	leaderElect                               bool
	leaseDuration, renewDeadline, retryPeriod time.Duration
	monitorPeriod, addressRefresh             time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := run(ctx, parseFlags()); err != nil && ctx.Err() == nil {
		klog.Exit(err)
	}
}

func parseFlags() options {
	var o options
	klog.InitFlags(nil)
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine)
	pflag.StringVar(&o.provider, "cloud-provider", "", "must be vsphere")
	pflag.StringVar(&o.configFile, "cloud-config", "", "the provider's YAML configuration")
	pflag.StringVar(&o.kubeconfig, "kubeconfig", "", "a kubeconfig to use in place of the pod's service account")
	pflag.DurationVar(&o.monitorPeriod, "node-monitor-period", 5*time.Second, "how often Nodes that are not Ready are looked up")
	pflag.DurationVar(&o.addressRefresh, "node-status-update-frequency", 5*time.Minute, "how often addresses are refreshed")
	// Upstream's lease lasts 15 s, which a loaded test machine can miss.
	pflag.BoolVar(&o.leaderElect, "leader-elect", true, "hold a Lease while acting")
	pflag.DurationVar(&o.leaseDuration, "leader-elect-lease-duration", time.Minute, "how long the Lease lasts")
	pflag.DurationVar(&o.renewDeadline, "leader-elect-renew-deadline", 50*time.Second, "how long a renewal may take")
	pflag.DurationVar(&o.retryPeriod, "leader-elect-retry-period", 2*time.Second, "the wait between attempts")
	for _, name := range []string{"bind-address", "secure-port", "cluster-name", "controllers"} {
		pflag.String(name, "", "accepted as upstream does, and without effect")
	}
	pflag.Parse()
	return o
}

func run(ctx context.Context, o options) error {
	klog.Info("This is the stand-in for the vSphere cloud provider")
	if o.provider != providerName {
		return fmt.Errorf("unknown cloud provider %q", o.provider)
	}
	content, err := os.ReadFile(o.configFile)
	if err != nil {
		return err
	}
	_, dualStack := os.LookupEnv("ENABLE_ALPHA_DUAL_STACK")
	config, err := parseConfig(content, dualStack)
	if err != nil {
		return fmt.Errorf("%s: %w", o.configFile, err)
	}
	// Upstream looks for NSX settings in every file, last of all as INI. Standbys log this too.
	klog.Error("ReadNsxtConfig failed: 1:1: expected section header")
	klog.Error("ReadRouteConfig failed: 1:1: expected section header")
	restConfig, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	if err := readClientCA(ctx, client); err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go wait.UntilWithContext(ctx, func(context.Context) {
		if now, err := os.ReadFile(o.configFile); err == nil && !bytes.Equal(now, content) {
			stop(errors.New("the configuration has changed: exiting to be restarted"))
		}
	}, time.Second)

	work := func(ctx context.Context) { stop(runControllers(ctx, o, config, client)) }
	if o.leaderElect {
		stop(whileLeader(ctx, o, client, work))
	} else {
		work(ctx)
	}
	return context.Cause(ctx)
}

// readClientCA asks for the ConfigMap without which the upstream program's own HTTPS server does not start.
func readClientCA(ctx context.Context, client kubernetes.Interface) error {
	return wait.PollUntilContextTimeout(ctx, time.Second, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "extension-apiserver-authentication", metav1.GetOptions{})
		if err != nil {
			klog.Errorf("unable to load configmap based request-header-client-ca-file: %v", err)
		}
		return err == nil, nil
	})
}

func whileLeader(ctx context.Context, o options, client kubernetes.Interface, work func(context.Context)) error {
	// The product finds the leader's pod by the host name in the Lease.
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: programName},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		LeaseDuration:   o.leaseDuration,
		RenewDeadline:   o.renewDeadline,
		RetryPeriod:     o.retryPeriod,
		ReleaseOnCancel: true,
		Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: work, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	return errors.New("leaderelection lost")
}

func runControllers(ctx context.Context, o options, config *config, client kubernetes.Interface) error {
	release := parseRelease(os.Getenv("STANDIN_RELEASE"))
	secrets, err := watchSecrets(ctx, client, config, release)
	if err != nil {
		return err
	}
	cloud := newProvider(config, secrets, release)
	factory := informers.NewSharedInformerFactory(client, 0)
	nodes := factory.Core().V1().Nodes()
	_, err = nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    withNode(func(added *corev1.Node) { cloud.nodeAdded(ctx, added) }),
		DeleteFunc: withNode(func(deleted *corev1.Node) { cloud.nodeDeleted(ctx, deleted) }),
	})
	if err != nil {
		return err
	}
	initializer, err := node.NewCloudNodeController(nodes, client, cloud, o.addressRefresh, 1, 1)
	if err != nil {
		return err
	}
	lifecycle, err := nodelifecycle.NewCloudNodeLifecycleController(nodes, client, cloud, o.monitorPeriod, 1)
	if err != nil {
		return err
	}
	klog.Error("Failed to start service controller: the cloud provider does not support external load balancers")
	factory.Start(ctx.Done())
	metrics := controllers.NewControllerManagerMetrics(programName)
	go lifecycle.Run(ctx, metrics)
	initializer.RunWithContext(ctx, metrics)
	return ctx.Err()
}

// withNode passes over an event that holds no Node, as upstream does.
func withNode(handle func(*corev1.Node)) func(any) {
	return func(object any) {
		if node, ok := object.(*corev1.Node); ok {
			handle(node)
		}
	}
}
