package phases

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/renew"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// HostCertsSign gives a worker's kubelet certificate new dates, on a control plane. Neither side's key leaves its machine.
func HostCertsSign() Workflow[*HostCertsSignRun] {
	return Workflow[*HostCertsSignRun]{
		{Name: "inspect", Summary: "See that the certificate is that of a Node", Required: true, Run: inspectSigning},
		{Name: "sign", Summary: "Sign it again", Run: signKubelet},
	}
}

// HostCertsSignRun is one run of [HostCertsSign].
type HostCertsSignRun struct {
	Options
	// File holds the kubelet's present certificate, in PEM.
	File string

	// The run fills in the rest.

	Result   HostCertsSignResult
	Findings bootstrap.Findings

	frame
	self *node.Local
	old  []byte
}

// HostCertsSignResult has the Node and its new Certificate in PEM, which is no secret. A dry run signs nothing.
type HostCertsSignResult struct {
	Node        string `json:"node"`
	Certificate string `json:"certificate,omitempty"`
}

func inspectSigning(ctx context.Context, r *HostCertsSignRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.self, err = identifyMember(ctx, rc); err != nil {
		return err
	}
	if !r.self.IsControlPlane() {
		return rc.Note(checks.CertificateNotRenewable.Finding(r.self.Name, "is a worker, which has no CA's key", "run this on a control plane"))
	}
	if inventory, _ := certs.Read(r.self.Host, r.self.Name, time.Now()); inventory.CannotSign != "" {
		return rc.Note(certs.Refusal(r.self.Name, inventory.CannotSign))
	}
	if r.old, err = input.ReadFile(r.File); err != nil {
		return err
	}
	name, err := certs.KubeletNode(r.old)
	if err != nil {
		return diag.Problems{{File: r.File, Message: err.Error(), Fix: "give the kubeletCertificate of the worker's `host report -o json`"}}
	}
	r.Result = HostCertsSignResult{Node: name}

	client, err := rc.NodeCluster(ctx, run.NodeAccess{Restarting: true})
	if err != nil {
		return err
	}
	object, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return rc.Note(checks.CertificateNotRenewable.Finding(name, "has no Node, as after `remove`, and a new certificate would let it back in",
			"to have it join again, run `kubeadm-vsphere reset "+name+"`, and then `up`"))
	}
	if err != nil {
		return err
	}
	plan, _ := rc.Plan(ctx) // this node was found in it
	return rc.Note(renew.CheckSigning(plan, object)...)
}

func signKubelet(_ context.Context, r *HostCertsSignRun) error {
	return r.rc.Gate.Do("sign a certificate for the kubelet of "+r.Result.Node, func() error {
		signed, err := certs.SignKubelet(r.self.Host, r.old, time.Now())
		r.Result.Certificate = string(signed)
		return err
	})
}
