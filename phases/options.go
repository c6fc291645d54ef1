package phases

import (
	"io"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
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
	// KubeContext is a context of the kubeconfig. Empty means its current one.
	KubeContext string

	// Cluster, from [bootstrap.Parse] or [bootstrap.Load], takes the place of Config.
	Cluster *bootstrap.Cluster
	// Discovered, from the plan of an earlier run, takes the place of Topology.
	Discovered *bootstrap.Topology
	// RESTConfig takes the place of Kubeconfig and KubeContext.
	RESTConfig *rest.Config
	// Accounts holds logins by a vCenter's host, or host:port. One takes the place of credentialsFile and the environment.
	Accounts map[string]bootstrap.Account
	// AllowUnnamedVCenter lets [Doctor] and [ImportConfig] send the environment's login to a vCenter that only their sources name.
	AllowUnnamedVCenter bool

	// Approve is asked before the first change, and its error stops the run. Nil means yes, except to a question with a Word.
	Approve func(Question) error
	// Events receives the run's progress as it happens. It may be nil.
	Events func(Event)
}

type (
	// Question has the Text of a question, which names the cluster, and the run's
	// Warnings so far. Its Word, if set, is what a person must type to vouch for the text.
	Question = run.Question
	// Event is one step of a run's progress. It has a Type and, depending on that, a Phase, a Message or a Finding.
	Event = run.Event
	// EventType says what an Event is about.
	EventType = run.EventType
)

// The event types. Later releases may add others.
const (
	PhaseStarted  = run.PhaseStarted
	PhaseFinished = run.PhaseFinished
	PhaseSkipped  = run.PhaseSkipped
	PhaseFailed   = run.PhaseFailed
	FindingEvent  = run.FindingEvent
	// PreviewEvent comes before the first change, with a description of the changes for a person.
	PreviewEvent = run.PreviewEvent
)

func (o Options) emit(event Event) {
	if o.Events != nil {
		o.Events(event)
	}
}

func (o Options) namesKubeconfig() bool { return run.Options(o).NamesKubeconfig() }

// frame is embedded in every run, and holds its run context.
type frame struct{ rc *run.Context }

// start is the first thing that the first phase of every workflow does.
func (f *frame) start(options Options, findings *bootstrap.Findings) *run.Context {
	f.Close()
	*findings = nil
	f.rc = run.New(run.Options(options), findings)
	return f.rc
}

// startConfirming is start for a run with a Confirm field. If set, that takes the place of Approve, and is asked in a dry run too.
func (f *frame) startConfirming(
	options Options, findings *bootstrap.Findings, confirm func(string, bootstrap.Findings) error,
) *run.Context {
	if confirm != nil {
		options.Approve = func(q Question) error { return confirm(q.Text, q.Warnings) }
	}
	f.start(options, findings).AskInDryRun = confirm != nil
	return f.rc
}

// gate is for workflows that hold nothing between their phases, whose caller may turn DryRun on or off before a later one.
func (f *frame) gate(options Options) *change.Gate {
	f.rc.Gate.DryRun, f.rc.Gate.Report = options.DryRun, options.Report
	return f.rc.Gate
}

// Close gives back the locks and logins that the run holds.
func (f *frame) Close() {
	if f.rc != nil {
		f.rc.Close()
	}
}

// Pending reports whether a dry run has met anything that a real run would change.
func (f *frame) Pending() bool { return f.rc != nil && f.rc.Gate.Pending() }
