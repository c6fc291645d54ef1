package phases

import (
	"context"
	"io"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/survey"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

// Options is what every workflow takes.
type Options struct {
	// Config is the path of cluster.yaml. Empty means that name in the working folder.
	Config string
	// Topology is a saved topology to use in place of vCenter.
	Topology string
	// Bundle is a rendered bundle to use in place of both.
	Bundle string
	// Kubeconfig is the path of a kubeconfig. Empty means kubectl's rules.
	Kubeconfig string
	// IgnoreChecks names the checks whose errors become warnings. Naming one that guards data has no effect.
	IgnoreChecks []string
	// DryRun changes nothing and writes an account of each change to Report.
	DryRun bool
	Report io.Writer
	// Progress receives lines for a person. It may be nil.
	Progress io.Writer
	// Ask puts a question to a person, without echo if the answer is secret. It is nil where there is nobody to ask.
	Ask func(question string, secret bool) (string, error)
}

func (o Options) ignored() []string {
	return slices.DeleteFunc(slices.Clone(o.IgnoreChecks), func(id string) bool {
		check, _ := checks.Lookup(id)
		return check.NotIgnorable
	})
}

func (o Options) gate() *change.Gate { return &change.Gate{DryRun: o.DryRun, Report: o.Report} }

func (o Options) progress() *term.Progress { return term.NewProgress(o.Progress) }

// source remembers the answers to its prompts, so a run makes one and keeps it.
func (o Options) source() *survey.Source {
	return &survey.Source{
		Config: o.Config, Topology: o.Topology, Bundle: o.Bundle, IgnoreChecks: o.ignored(),
		Accounts: &credentials.Resolver{Ask: o.Ask}, Progress: o.progress(),
	}
}

func (o Options) lock(ctx context.Context, h *host.Host, holder string) (unlock func(), err error) {
	unlock, _, err = reconfig.Trial{Service: kubelet.Service{Node: h}, Progress: o.progress()}.Lock(ctx, holder)
	return unlock, err
}
