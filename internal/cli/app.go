package cli

import (
	"bufio"
	"context"
	"io"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/survey"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// app is one run of the program.
type app struct {
	Streams
	flags    commonFlags
	progress *term.Progress

	// started tells an error of the command from one in its usage.
	started     bool
	ctx         context.Context
	stopTimeout func()
	answers     *bufio.Reader
	accounts    *credentials.Resolver
}

type commonFlags struct {
	config, topology, bundle, kubeconfig string
	output                               string
	ignoreChecks                         []string
	dryRun, yes                          bool
	timeout                              time.Duration
	verbosity                            int
}

func newApp(streams Streams) *app {
	return &app{Streams: streams, progress: term.NewProgress(streams.Err), answers: bufio.NewReader(streams.In), stopTimeout: func() {}}
}

// resolver is made on first use, once the flags are parsed. It remembers the answers to its prompts.
func (a *app) resolver() *credentials.Resolver {
	if a.accounts == nil {
		a.accounts = &credentials.Resolver{Ask: a.asker(), Yes: a.flags.yes, Progress: a.progress}
	}
	return a.accounts
}

// source says where the cluster and its topology come from.
func (a *app) source() *survey.Source {
	return &survey.Source{
		Config: a.flags.config, Topology: a.flags.topology, Bundle: a.flags.bundle,
		IgnoreChecks: a.flags.ignoreChecks, Accounts: a.resolver(), Progress: a.progress,
	}
}

// options is what every workflow takes.
func (a *app) options() phases.Options {
	return phases.Options{
		Config: a.flags.config, Topology: a.flags.topology, Bundle: a.flags.bundle, Kubeconfig: a.flags.kubeconfig,
		IgnoreChecks: a.flags.ignoreChecks, DryRun: a.flags.dryRun,
		Report: a.prose(), Progress: a.progress, Ask: a.asker(),
	}
}

func (a *app) gate() *change.Gate { return &change.Gate{DryRun: a.flags.dryRun, Report: a.prose()} }

// prose is where results in words go: standard output, unless that is kept for JSON or YAML.
func (a *app) prose() io.Writer {
	if a.structured() {
		return a.progress
	}
	return term.Cleaning(a.Out)
}

// connect refuses a kubeconfig that leads to another cluster.
func (a *app) connect(ctx context.Context, cluster *bootstrap.Cluster) (*kube.Client, error) {
	client, err := kube.Connect(a.flags.kubeconfig)
	if err != nil {
		return nil, err
	}
	return client, identity.CheckCluster(ctx, client, &bootstrap.Plan{Cluster: cluster}, "")
}

// openNode refuses a node of another cluster than that of cluster.yaml, where there is one.
func (a *app) openNode(root string) (*host.Host, error) {
	h, err := host.Open(root, a.gate())
	if err != nil || !h.Live() {
		return h, err
	}
	if cluster, _ := a.source().OptionalCluster(); cluster != nil {
		return h, identity.CheckJoined(node.Server(h), cluster)
	}
	return h, nil
}
