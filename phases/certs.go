package phases

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// Certs lists the certificates of every node, over SSH. It changes nothing, and needs no API server.
func Certs() Workflow[*CertsRun] {
	return Workflow[*CertsRun]{{Name: "read", Summary: "Ask each node for its certificates", Required: true, Run: listCertificates}}
}

// CertsRun is one run of [Certs]. It has its result also if it is refused. Close it afterwards.
type CertsRun struct {
	Options

	// The run fills in the rest.

	Result   *CertsResult
	Findings bootstrap.Findings

	frame
}

// CertsResult lists certificates, node by node.
type CertsResult struct {
	Certificates []Certificate `json:"certificates"`
}

// Certificate has its Node and Name, when it Starts and Expires, and why it is NotRenewable, if it is. It holds no key.
type Certificate = certs.Certificate

func newCertsResult(certificates []Certificate) *CertsResult {
	return &CertsResult{Certificates: append([]Certificate{}, certificates...)}
}

func listCertificates(ctx context.Context, r *CertsRun) error {
	rc := r.start(r.Options, &r.Findings)
	r.Result = nil
	plan, err := rc.Plan(ctx)
	if err != nil {
		return err
	}
	var all []Certificate
	var findings bootstrap.Findings
	for _, answer := range askForCertificates(ctx, rc, slices.Concat(plan.Nodes, plan.LeftOut), certificateQuery{upload: true}) {
		all, findings = append(all, answer.certificates...), append(findings, answer.unread...)
		if answer.err != nil {
			findings = append(findings, converge.Failure(answer.node, "the reading of its certificates", answer.err)...)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.Result = newCertsResult(all)
	return rc.Note(slices.Concat(certs.Findings(all, time.Now()), findings)...)
}

// certificateAnswer is what came of asking one node. unread names its files that could not be read.
type certificateAnswer struct {
	node         string
	certificates []Certificate
	unread       bootstrap.Findings
	err          error
}

// certificateQuery says how the nodes are asked.
type certificateQuery struct {
	// upload allows sending this program to a worker that lacks it.
	upload bool
	// onLogin is called for each node that lets the run in. It may be nil.
	onLogin func()
}

// askForCertificates has an answer for each node, in order.
func askForCertificates(ctx context.Context, rc *run.Context, nodes []bootstrap.Node, query certificateQuery) []*certificateAnswer {
	const atOnce = 32
	defer rc.Progress.Working("Reading the nodes' certificates")()
	answers := make([]*certificateAnswer, len(nodes))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, member := range nodes {
		answers[i] = &certificateAnswer{node: cmp.Or(member.Name, member.VM.Name)}
		group.Go(func() error {
			answers[i].err = answers[i].ask(ctx, rc, member, query)
			return nil
		})
	}
	_ = group.Wait() // each answer has its own error
	return answers
}

func (a *certificateAnswer) ask(ctx context.Context, rc *run.Context, member bootstrap.Node, query certificateQuery) error {
	if member.VM.Down() || member.Name == "" || len(member.IPs) == 0 {
		return bootstrap.Findings{checks.HostUnreachable.Finding(a.node, "its VM is down or has no known address",
			"bring it back; while it is meant to be away, pass --ignore-checks host-unreachable")}.Err()
	}
	machine, err := rc.Machine(ctx, member)
	if err != nil {
		return err
	}
	if query.onLogin != nil {
		query.onLogin()
	}
	if !query.upload && !member.IsControlPlane() && !machine.ProgramCurrent() {
		return errors.New("it does not have this build of kubeadm-vsphere")
	}
	result, findings, err := remote.Result[CertsResult](ctx, machine, remote.Command{Args: []string{"host", "certs"}})
	if result.Certificates == nil {
		return err
	}
	for _, certificate := range result.Certificates {
		certificate.Node = a.node
		a.certificates = append(a.certificates, certificate)
	}
	a.unread = lists.Filter(findings, func(f bootstrap.Finding) bool { return f.Check == checks.NotChecked.ID })
	return nil
}
