package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// heartbeatLimit allows for a kubelet that first has to find its API server again.
const heartbeatLimit = 2 * time.Minute

func (r *Renewal) kubeletFiles() (files []kubelet.File, _ error) {
	for _, certificate := range r.ofKubelet {
		file, err := r.kubeletFile(certificate.Name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (r *Renewal) kubeletFile(name string) (_ kubelet.File, err error) {
	if name == certs.KubeletServing {
		return certs.RenewKubeletServing(r.Host, r.now)
	}
	signed := r.Signed
	if r.IsControlPlane() {
		if signed, err = certs.SignKubelet(r.Host, []byte(r.inventory.KubeletCertificate), r.now); err != nil {
			return kubelet.File{}, err
		}
	}
	return certs.WithKubeletClient(r.Host, signed, r.now)
}

// renewKubelet puts the earlier files back if the kubelet fails with the new ones, unless they had expired.
func (r *Renewal) renewKubelet(ctx context.Context) error {
	files, err := r.kubeletFiles()
	if err != nil || len(files) == 0 {
		return err
	}
	var earlier []kubelet.File
	for i, file := range files {
		before, err := kubelet.ReadFile(r.Host, file.Path)
		if err != nil {
			return err
		}
		if !r.ofKubelet[i].Expired(r.now) {
			earlier = append(earlier, before)
		}
	}
	r.Progress.Printf("Restarting the kubelet with a new %s", strings.Join(certs.Names(r.ofKubelet), " and "))
	if err := certs.KubeletJournal.Write(r.Host, certs.Unproved{Names: certs.Names(r.ofKubelet)}); err != nil {
		return err
	}
	err = r.restartKubelet(ctx, files)
	if err == nil {
		return certs.KubeletJournal.Remove(r.Host)
	}
	if len(earlier) == 0 {
		return diag.WithFix(err, "read `journalctl -u kubelet` on the node")
	}
	if unrestored := cmp.Or(r.write(earlier), r.Kubelet.Restart(context.WithoutCancel(ctx))); unrestored != nil {
		return fmt.Errorf("%w\nthe way back failed too: %w", err, unrestored)
	}
	return fmt.Errorf("%w\nthe kubelet has its earlier certificates back, as far as they have not expired", err)
}

func (r *Renewal) restartKubelet(ctx context.Context, files []kubelet.File) error {
	if err := r.write(files); err != nil {
		return err
	}
	if err := r.Kubelet.Restart(ctx); err != nil || r.Host.Gate.DryRun {
		return err
	}
	if err := r.proveKubeletServes(ctx); err != nil {
		return err
	}
	if !slices.Contains(certs.Names(r.ofKubelet), certs.KubeletClient) {
		return nil
	}
	return r.awaitHeartbeat(ctx, time.Now())
}

func (r *Renewal) proveKubeletServes(ctx context.Context) error {
	config, err := kubelet.Load(r.Host)
	if err != nil || config.Get("enableServer") != "true" || !slices.Contains(certs.Names(r.ofKubelet), certs.KubeletServing) {
		return err
	}
	return r.awaitServed(ctx, "the kubelet", config.ServerAddress(), config.CertificateDir()+"/kubelet.crt")
}

// awaitHeartbeat goes by the Node's Lease, which the kubelet stamps with this machine's clock.
func (r *Renewal) awaitHeartbeat(ctx context.Context, since time.Time) error {
	client, err := node.ConnectAsKubelet(r.Host)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, heartbeatLimit)
	defer cancel()
	err = wait.For(limited, func(ctx context.Context) error {
		lease, err := client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, r.Name, metav1.GetOptions{})
		if err == nil && (lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(since)) {
			return errors.New("it has not renewed its Lease")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the kubelet does not report to the API server: %w", err)
	}
	return nil
}
