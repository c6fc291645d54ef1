package phases

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// DefaultLoginInterval is the time between two proofs of a watcher's login.
const DefaultLoginInterval = 2 * time.Minute

// Watch recovers every node whose VM is proved off, as [Recover] does, until the context ends.
func Watch() Workflow[*WatchRun] {
	return Workflow[*WatchRun]{{Name: "watch", Summary: "Recover nodes unattended", Required: true, Run: watchNodes}}
}

// WatchRun is one run of [Watch]. Close it afterwards.
type WatchRun struct {
	Options
	// Interval is the time between looks, and Grace how long the proof must hold first.
	Interval, Grace time.Duration
	// MaxDown is the percentage of the nodes that may be down. With more, it pauses.
	MaxDown int
	// AllowOneDown recovers a single node, whatever share of the cluster it is.
	AllowOneDown bool
	// FromCluster takes the vCenters and the addons' logins from the cluster, and follows their changes. It needs no cluster.yaml.
	FromCluster bool
	// LoginInterval is the time between two proofs of the login. Zero means [DefaultLoginInterval].
	LoginInterval time.Duration
	// MetricsAddress is the IP address and port at which to serve Prometheus metrics, or empty for none.
	MetricsAddress string

	Findings bootstrap.Findings

	frame
}

func (r *WatchRun) validate() error {
	switch {
	case r.Grace < 0 || r.Interval < time.Second:
		return diag.Inputf("--grace must not be negative, and --interval must be at least 1s")
	case r.MaxDown < 1 || r.MaxDown > 100:
		return diag.Inputf("--max-down %d is no percentage from 1 to 100", r.MaxDown)
	case r.LoginInterval != 0 && r.LoginInterval < time.Second:
		return diag.Inputf("--login-interval must be at least 1s")
	case r.MetricsAddress != "" && !isListenAddress(r.MetricsAddress):
		return diag.Inputf("--metrics-address %q is no IP address with a port; write it like 127.0.0.1:10290, or :10290 for all",
			r.MetricsAddress)
	case !r.rc.ReadsVCenter():
		return errSavedTopology
	}
	return nil
}

// isListenAddress takes IP:PORT and :PORT.
func isListenAddress(address string) bool {
	_, whole := netip.ParseAddrPort(address)
	_, portOnly := netip.ParseAddrPort("[::]" + address)
	return whole == nil || portOnly == nil
}

func watchNodes(ctx context.Context, r *WatchRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if err := r.validate(); err != nil {
		return err
	}
	service := &recovery.Service{
		FromCluster: r.FromCluster, LoginInterval: cmp.Or(r.LoginInterval, DefaultLoginInterval),
		Watcher: &recovery.Watcher{
			Gate: rc.Gate, Progress: rc.Progress, Interval: r.Interval, Grace: r.Grace, MaxDown: r.MaxDown, AllowOne: r.AllowOneDown,
		},
	}
	if service.Machine, err = os.Hostname(); err != nil {
		return err
	}
	if err = r.open(ctx, service); err == nil {
		r.serveMetrics(ctx, &service.Watcher.Metrics)
		err = service.Run(ctx)
	}
	// As a refusal it gives the exit status after which the systemd unit does not start again, whatever checks are ignored.
	if rejected, ok := errors.AsType[*vcenter.RejectedError](err); ok {
		return bootstrap.Findings{checks.CredentialsRejected.Finding(rejected.Server,
			"vCenter rejects the login of "+rejected.User+"; another try could lock the account",
			"correct the password and start the watcher again; "+recovery.RetryFix)}.Err()
	}
	return err
}

// open connects the service to the cluster, and says where its logins to vCenter come from.
func (r *WatchRun) open(ctx context.Context, service *recovery.Service) error {
	if r.FromCluster {
		client, err := r.rc.Cluster(ctx)
		service.Watcher.Client = client
		service.Access = func(ctx context.Context) ([]vcenter.Access, error) { return recovery.AccessFromCluster(ctx, client) }
		service.FencingAccess = func(ctx context.Context) ([]vcenter.Access, error) { return recovery.FencingFromCluster(ctx, client) }
		return err
	}
	cluster, err := r.rc.Config()
	if err != nil {
		return err
	}
	if service.Watcher.Client, err = r.rc.ClusterByVMs(ctx); err != nil {
		return err
	}
	readers := make([]bootstrap.Account, len(cluster.VCenters))
	for i, server := range cluster.VCenters {
		if readers[i], err = r.rc.Accounts.Reader(cluster, server); err != nil {
			return err
		}
	}
	if service.Access, err = fixedAccess(r.rc, cluster, readers); err != nil || !cluster.Fencing {
		return err
	}
	// The service compares these with the readers.
	fencers, err := r.rc.Accounts.Fencing(cluster, nil)
	if err != nil {
		return err
	}
	service.FencingAccess, err = fixedAccess(r.rc, cluster, fencers)
	return err
}

func fixedAccess(rc *run.Context, cluster *bootstrap.Cluster, accounts []bootstrap.Account) (recovery.AccessSource, error) {
	access, err := accessWith(rc, cluster, accounts)
	return func(context.Context) ([]vcenter.Access, error) { return access, nil }, err
}

// serveMetrics only warns of a port that is taken, since recovery matters more.
func (r *WatchRun) serveMetrics(ctx context.Context, metrics *recovery.Metrics) {
	if r.MetricsAddress == "" {
		return
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.MetricsAddress)
	if err != nil {
		r.rc.Progress.Printf("serving no metrics: %v", err)
		return
	}
	r.rc.Progress.Printf("serving metrics at http://%s/metrics", listener.Addr())
	r.rc.Defer(metrics.Serve(listener))
}
