package recovery

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
)

const leaseName = watchers.ElectionLease

// preflight finds what would keep the watcher from its work. The election would retry for ever and in silence.
func (w *Watcher) preflight(ctx context.Context) error {
	if w.Gate.DryRun {
		return nil
	}
	if _, err := w.Client.CoordinationV1().Leases(kube.Namespace).Get(ctx, leaseName, metav1.GetOptions{}); kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("get Lease %s/%s, for which recoverWatch in cluster.yaml installs the rights: %w", kube.Namespace, leaseName, err)
	}
	if _, err := w.Client.NodeIDs(ctx); err != nil {
		return diag.WithFix(err, "`kubeadm-vsphere apply` writes it")
	}
	return nil
}

// Run watches for as long as the context lasts, and acts only while it holds the
// Lease. A dry run takes no Lease, so it can try settings out beside a real watcher.
func (w *Watcher) Run(ctx context.Context) error {
	if w.Gate.DryRun {
		return w.watch(ctx)
	}
	host, _ := os.Hostname()
	identity := host + "_" + rand.Text()[:8]
	for ctx.Err() == nil {
		w.Progress.Printf("waiting for Lease %s/%s as %s", kube.Namespace, leaseName, identity)
		if err := w.watchAsLeader(ctx, identity); err != nil {
			return err
		}
	}
	return nil
}

// watchAsLeader waits for the Lease and watches until it is lost. It gives the Lease up only after its last write.
func (w *Watcher) watchAsLeader(ctx context.Context, identity string) error {
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: leaseName},
			Client:    w.Client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		},
		LeaseDuration: 45 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: 3 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { terms <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	var electing sync.WaitGroup
	electing.Go(func() { elector.Run(election) })
	defer electing.Wait()
	defer resign()

	select {
	case <-ctx.Done():
		return nil
	case term := <-terms:
		w.Progress.Printf("holding the Lease; watching every %s", w.Interval)
		working, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(term, stop)()
		return w.watch(working)
	}
}
