// Package renew renews the certificates of the node that it runs on, and proves that they are in use.
package renew

import (
	"context"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// sameRenewal is how long the certificates of an unfinished renewal count as new.
const sameRenewal = 24 * time.Hour

// Renewal is that of one node. Its caller holds the node's lock.
type Renewal struct {
	*node.Local
	Pods     staticpod.Trial
	Kubelet  kubelet.Service
	Settings certs.Settings
	// All renews a control plane's certificates also if none is due.
	All bool
	// HasPeers says that the cluster has other control planes.
	HasPeers bool
	// Signed is the new certificate for a worker's kubelet, in PEM.
	Signed []byte

	// etcdctl, and patience in place of the waits for the cluster, are set only in tests.
	etcdctl  etcd.Etcdctl
	patience time.Duration

	inventory certs.Inventory
	// ofKubeadm and ofKubelet are what is to be renewed.
	ofKubeadm, ofKubelet []certs.Certificate
	now                  time.Time
}

// Inspect chooses the certificates, and returns them. The findings tell of those that cannot be renewed.
func (r *Renewal) Inspect() (chosen []certs.Certificate, findings bootstrap.Findings) {
	r.now = time.Now()
	r.inventory, findings = certs.Read(r.Host, r.Name, r.now)
	chosen = r.inventory.ToRenew(r.now, r.All)
	r.ofKubelet = lists.Filter(chosen, certs.Certificate.OfKubelet)
	r.ofKubeadm = slices.DeleteFunc(slices.Clone(chosen), certs.Certificate.OfKubelet)
	switch {
	case r.inventory.CannotSign != "" && (r.All || len(chosen) == 0):
		findings = append(findings, certs.Refusal(r.Name, r.inventory.CannotSign))
	case !r.IsControlPlane() && r.Signed == nil && slices.Contains(certs.Names(chosen), certs.KubeletClient):
		findings = append(findings, checks.CertificateNotRenewable.Finding(r.Name,
			"has a kubelet whose certificate is due, and only a control plane can sign a new one",
			"run `kubeadm-vsphere certs renew` on a workstation, or pass what `host certs sign` prints as --kubelet-certificate"))
	}
	return chosen, findings
}

// Run renews what Inspect has chosen. It reports whether the proof has to wait until other control planes are renewed.
func (r *Renewal) Run(ctx context.Context) (waiting bool, _ error) {
	unfinished, begun, err := certs.Journal.Read(r.Host)
	expired := slices.ContainsFunc(slices.Concat(r.ofKubeadm, r.ofKubelet), r.locksOut)
	switch {
	case err != nil:
		return false, err
	case len(r.ofKubeadm) == 0:
		return false, r.renewKubelet(ctx)
	case unfinished.Restarted && !expired:
		if waiting, err := r.resume(ctx); err != nil || waiting || r.Host.Gate.DryRun || r.now.Sub(unfinished.Time) < sameRenewal {
			return waiting, err
		}
		// The journal was a leftover, and is gone now. What has been asked for, or become due since, is still to do.
		if _, findings := r.Inspect(); findings.Err() != nil {
			return false, findings.Err()
		}
		return r.Run(ctx)
	}
	files, err := certs.Renew(ctx, r.Host, r.Settings, r.ofKubeadm)
	if err != nil {
		return false, err
	}
	if expired || begun {
		return r.renewExpired(ctx, files)
	}
	return false, r.renewOnTrial(ctx, files)
}

func (r *Renewal) locksOut(c certs.Certificate) bool { return c.Expired(r.now) && !c.SelfSigned }

func (r *Renewal) write(files []kubelet.File) error {
	for _, file := range files {
		if err := file.Write(r.Host); err != nil {
			return err
		}
	}
	return nil
}
