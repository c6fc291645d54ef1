// Package run is the frame under every workflow. Its Context is the only code that loads the plan, connects to
// a cluster, checks that it is the right one, opens and locks the node, collects findings, asks and emits events.
package run

import (
	"io"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Options is phases.Options, where each field is described.
type Options struct {
	Config, Topology, Bundle, Kubeconfig string
	IgnoreChecks                         []string
	DryRun                               bool
	Report, Progress                     io.Writer
	Ask                                  func(question string, secret bool) (string, error)
	KubeContext                          string
	Cluster                              *bootstrap.Cluster
	Discovered                           *bootstrap.Topology
	RESTConfig                           *rest.Config
	Accounts                             map[string]bootstrap.Account
	AllowUnnamedVCenter                  bool
	Approve                              func(Question) error
	Events                               func(Event)
}

// Context is one run of a workflow. It loads each thing once. Close it afterwards.
type Context struct {
	Gate     *change.Gate
	Progress *term.Progress
	Accounts *credentials.Resolver
	// AskInDryRun has a dry run put its questions too.
	AskInDryRun bool
	// Memory must be set before the plan is made.
	Memory Memory

	options  Options
	findings *bootstrap.Findings
	noted    map[bootstrap.Finding]bool
	closers  []func()
	// willConnect says that the run is yet to reach the cluster. Until then, hostname-twin findings wait in twins.
	willConnect bool
	twins       bootstrap.Findings
	// published is the cluster as its join configuration tells it.
	published *bootstrap.Cluster

	config   *bootstrap.Cluster
	topology *bootstrap.Topology
	plan     *bootstrap.Plan
	// checked says that the plan's findings are noted.
	checked bool
	bundle  *bundle.Bundle

	writer   *vcenter.Writer
	machines machines
	// admin is the access that AdminCluster has found.
	admin *rest.Config

	host *host.Host
	// self is set once this VM is found in the plan.
	self *node.Local
	// settle is how long a restarted kubelet must stay healthy. Zero means the default.
	settle time.Duration
	// runtime is nil but in tests.
	runtime staticpod.Runtime
}

// New starts a run that keeps its findings in that list.
func New(options Options, findings *bootstrap.Findings) *Context {
	progress := term.NewProgress(options.Progress)
	return &Context{
		Gate:     &change.Gate{DryRun: options.DryRun, Report: options.Report},
		Progress: progress,
		Accounts: &credentials.Resolver{Given: options.Accounts, Ask: options.Ask, Yes: options.AllowUnnamedVCenter, Progress: progress},
		options:  options,
		findings: findings,
		noted:    map[bootstrap.Finding]bool{},
	}
}

// Defer has Close call release.
func (c *Context) Defer(release func()) { c.closers = append(c.closers, release) }

// Close gives back the run's locks and logins, the last one first.
func (c *Context) Close() {
	for _, release := range slices.Backward(c.closers) {
		release()
	}
	c.closers = nil
	c.machines.close() // last, since a lock may be given back through a node
}
