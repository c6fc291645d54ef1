package renew

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

const (
	// answerLimit lets an endpoint come back from the restart of the control plane before this one.
	answerLimit = 45 * time.Second
	// settleLimit lets the API server learn that the etcd pod of the control plane before this one is ready again.
	settleLimit = time.Minute
	// expiredAnswerLimit is short, since no answer is expected.
	expiredAnswerLimit = 5 * time.Second
	// quorumLimit is how long a restarted etcd member gets to find the others, before they are taken to need renewal too.
	quorumLimit = 25 * time.Second
)

// manifests lists the static pods that use the certificates, each after those that it needs.
func (r *Renewal) manifests() []string {
	components := []controlplane.Component{controlplane.Etcd, controlplane.APIServer, controlplane.ControllerManager, controlplane.Scheduler}
	paths := lists.Filter(lists.Map(components, controlplane.Component.Path), r.Host.Exists)
	if kubeVIP, _ := r.Host.ReadFile(host.KubeVIPManifest); bytes.Contains(kubeVIP, []byte(path.Base(host.AdminKubeconfig))) {
		paths = append(paths, host.KubeVIPManifest)
	}
	return paths
}

// renewOnTrial is for certificates that still work, and so can be put back.
func (r *Renewal) renewOnTrial(ctx context.Context, files []kubelet.File) (err error) {
	change := staticpod.Change{Files: files, Prove: r.proveInUse}
	for _, name := range r.manifests() {
		manifest, err := kubelet.ReadFile(r.Host, name)
		if err != nil {
			return err
		}
		change.Pods = append(change.Pods, manifest)
	}
	client, err := r.connect(files)
	if err != nil {
		return err
	}
	switch silence := awaitAnswer(ctx, client, cmp.Or(r.patience, answerLimit)); {
	case silence == nil:
		if err := r.Pods.LockCluster(ctx, client, lockCommand); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.Pods.UnlockCluster(ctx, client)) }()
		if err := r.checkQuorum(ctx, client); err != nil {
			return err
		}
	case r.HasPeers || ctx.Err() != nil:
		return diag.WithFix(fmt.Errorf("nothing is renewed, since another control plane may be down or restarting: %w", silence),
			"mend what `kubeadm-vsphere status` shows, and run this again")
	default:
		r.Progress.Printf("Going on without the cluster's lock: %v", silence)
	}
	if err := r.Pods.Run(ctx, change); err != nil {
		return err
	}
	// The kubelet comes last: one that has just started can take two minutes to replace a static pod.
	return r.renewKubelet(ctx)
}

// renewExpired only goes forward: the earlier files are of no use. The journal has the next run finish one that is cut off.
func (r *Renewal) renewExpired(ctx context.Context, files []kubelet.File) (waiting bool, err error) {
	kubeletFiles, err := r.kubeletFiles()
	if err != nil {
		return false, err
	}
	client, err := r.connect(files)
	if err != nil {
		return false, err
	}
	silence := awaitAnswer(ctx, client, expiredAnswerLimit)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case silence != nil:
		r.Progress.Printf("Going on without the cluster's lock: %v", silence)
	default:
		if err := r.lockUnlessUpgrading(ctx, client); err != nil {
			return false, err
		}
		defer func() {
			// Without a quorum the lock cannot be given back, and the guard unit does that later.
			if unlocked := r.Pods.UnlockCluster(ctx, client); !waiting {
				err = errors.Join(err, unlocked)
			}
		}()
		if err := r.checkQuorum(ctx, client); err != nil {
			return false, err
		}
	}
	if err := certs.Journal.Write(r.Host, certs.Unfinished{}); err != nil {
		return false, err
	}
	if err := r.write(slices.Concat(files, kubeletFiles)); err != nil {
		return false, withResume(err)
	}
	r.Progress.Printf("Restarting the control plane and the kubelet")
	if err := r.Pods.Restart(ctx, r.manifests()); err != nil || r.Host.Gate.DryRun {
		return false, withResume(err)
	}
	if err := certs.Journal.Write(r.Host, certs.Unfinished{Restarted: true, Time: r.now.UTC()}); err != nil {
		return false, withResume(err)
	}
	// In a cluster that worked a moment ago, a member that stays away is a fault, unless the members could not have met again.
	return r.finish(ctx, silence != nil || r.inventory.HasExpired(r.now, certs.EtcdPeer))
}

// resume goes on with a renewal of which only the proof is left.
func (r *Renewal) resume(ctx context.Context) (waiting bool, _ error) {
	// The API server has kept exiting while etcd had no quorum. A new kubelet starts it without the back-off.
	if err := r.Kubelet.Restart(ctx); err != nil || r.Host.Gate.DryRun {
		return false, withResume(err)
	}
	return r.finish(ctx, true)
}

func (r *Renewal) finish(ctx context.Context, mayLackQuorum bool) (waiting bool, _ error) {
	if mayLackQuorum && r.HasPeers && !r.etcdIsReady(ctx) {
		return true, withResume(r.proveServed(ctx, etcdPeerPort))
	}
	r.Progress.Printf("Waiting until the control plane is healthy")
	if err := r.Pods.AwaitHealthy(ctx, r.manifests()...); err != nil {
		return false, withResume(err)
	}
	if err := r.proveInUse(ctx); err != nil {
		return false, withResume(err)
	}
	if err := certs.KubeletJournal.Remove(r.Host); err != nil {
		return false, err
	}
	return false, certs.Journal.Remove(r.Host)
}

func (r *Renewal) etcdIsReady(ctx context.Context) bool {
	limited, cancel := context.WithTimeout(ctx, quorumLimit)
	defer cancel()
	return !r.Host.Exists(host.EtcdManifest) || r.Pods.AwaitHealthy(limited, host.EtcdManifest) == nil
}

func withResume(err error) error {
	return diag.WithFix(err, "the new certificates stay, since the old ones had expired; "+
		"read `crictl ps -a` and `journalctl -u kubelet` on the node, mend the cause, and run this again, which resumes")
}
