package phases

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// HostCerts lists the certificates of the machine that it runs on. It changes nothing.
func HostCerts() Workflow[*HostCertsRun] {
	return Workflow[*HostCertsRun]{{Name: "read", Summary: "Read this node's certificates", Required: true, Run: readOwnCertificates}}
}

// HostCertsRun is one run of [HostCerts].
type HostCertsRun struct {
	Options

	// The run fills in the rest.

	Result   *CertsResult
	Findings bootstrap.Findings

	frame
}

func readOwnCertificates(ctx context.Context, r *HostCertsRun) error {
	rc := r.start(r.Options, &r.Findings)
	h, err := rc.OpenPlannedNode(ctx, "")
	if err != nil {
		return err
	}
	own, _ := h.ReadKubeconfig(host.KubeletKubeconfig) // Read reports what is wrong with it
	now := time.Now()
	inventory, unread := certs.Read(h, cmp.Or(own.NodeName, h.Hostname()), now)
	r.Result = newCertsResult(inventory.Certificates)
	return rc.Note(slices.Concat(unread, certs.Findings(inventory.Certificates, now))...)
}

// identifyMember finds the machine in the plan, and refuses one that has not joined that cluster.
func identifyMember(ctx context.Context, rc *run.Context) (*node.Local, error) {
	setup, err := identifySetup(ctx, rc)
	if err != nil {
		return nil, err
	}
	if err := setup.CheckPlace(); err != nil {
		return nil, err
	}
	if !setup.Finished() {
		return nil, node.ErrNotJoined
	}
	return setup.Local, nil
}

// awaitsRenewal reports whether an expired certificate keeps the node from asking the cluster. `up` asks it again after the renewal.
func (r *HostReportRun) awaitsRenewal() bool {
	return r.certificates.Lapsed(time.Now()) && r.certificates.CannotSign == ""
}

func (r *HostReportRun) readCertificates() {
	r.certificates, r.unreadCertificates = certs.Read(r.self.Host, r.self.Name, time.Now())
}

// reportCertificates is a phase of [HostReport].
func reportCertificates(_ context.Context, r *HostReportRun) error {
	r.Result.Inventory = r.certificates
	return r.rc.Note(r.unreadCertificates...)
}
