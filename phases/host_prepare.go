package phases

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/hostprep"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// hostParts are the phases of HostPrepare after the first.
var hostParts = []struct {
	name, summary string
	look          func(*hostprep.Preparation, context.Context) ([]hostprep.Step, error)
}{
	{"kernel", "Set sysctls and load modules", (*hostprep.Preparation).Kernel},
	{"swap", "Turn swap off", (*hostprep.Preparation).Swap},
	{"packages", "Install containerd, kubeadm and the kubelet", (*hostprep.Preparation).Packages},
	{"containerd", "Configure and start containerd", (*hostprep.Preparation).Containerd},
	{"tools", "Keep the pods' interfaces from VMware Tools", (*hostprep.Preparation).Tools},
	{"multipath", "Keep multipathd away from virtual disks", (*hostprep.Preparation).Multipath},
	{"kubelet", "Enable the kubelet", (*hostprep.Preparation).Kubelet},
}

// HostPrepare makes this VM fit to be a node. It asks nothing, and its dry run needs no network.
func HostPrepare() Workflow[*HostRun] {
	workflow := Workflow[*HostRun]{{Name: "plan", Summary: "Find which VM this is, and what it lacks", Required: true, Run: planHost}}
	for _, part := range hostParts {
		workflow = append(workflow, Phase[*HostRun]{
			Name: part.name, Summary: part.summary,
			When: func(r *HostRun) bool { return len(r.steps[part.name]) > 0 },
			Run:  func(ctx context.Context, r *HostRun) error { return r.take(ctx, r.steps[part.name]) },
		})
	}
	return workflow
}

// HostRun is one run of [HostPrepare]. Close it afterwards.
type HostRun struct {
	Options
	// InstallCommand is as in [UpgradeRun]. It and Repository take the place of those under install in cluster.yaml.
	InstallCommand string
	Repository     string

	// KubernetesVersion takes the place of a plan, on a VM that will join by token alone. ImageRepository and IPv6 go with it.
	KubernetesVersion string
	ImageRepository   string
	IPv6              bool

	// Result and Findings grow as the phases run.
	Result   HostResult
	Findings bootstrap.Findings

	frame
	// steps holds what each later phase has to do, by its name.
	steps map[string][]hostprep.Step
}

// HostResult says what a run did to a host.
type HostResult struct {
	// Node is the host name where there is no plan.
	Node string `json:"node"`
	// Changed is false for a run that found everything done. In a dry run it says whether anything would change.
	Changed bool `json:"changed"`
	// Steps has a line for each change. A dry run has them all after its first phase, also where a finding then stops it.
	Steps []string `json:"steps"`
}

func planHost(ctx context.Context, r *HostRun) error {
	rc := r.start(r.Options, &r.Findings)
	r.Result, r.steps = HostResult{Steps: []string{}}, map[string][]hostprep.Step{}
	installer, wanted, err := r.identify(ctx)
	if err != nil {
		return err
	}
	undone, err := rc.LockNode(ctx, "host prepare")
	if err != nil {
		return err
	}
	if undone {
		r.record("undo a kubelet change that was cut off")
	}
	preparation, err := hostprep.New(installer, wanted)
	if err != nil {
		return err
	}
	for _, part := range hostParts {
		if isOmitted(ctx, part.name) {
			continue
		}
		if r.steps[part.name], err = part.look(preparation, ctx); err != nil {
			return err
		}
		for _, step := range r.steps[part.name] {
			if r.DryRun {
				r.record(step.Lines...)
			}
		}
	}
	return rc.Note(preparation.Findings...)
}

func (r *HostRun) record(lines ...string) {
	r.Result.Steps = append(r.Result.Steps, lines...)
	r.Result.Changed = true
}

func (r *HostRun) take(ctx context.Context, steps []hostprep.Step) error {
	for _, step := range steps {
		for _, line := range step.Lines {
			r.rc.Gate.Expect(line)
			if !r.DryRun {
				r.rc.Progress.Printf("%s", line)
			}
		}
		if r.DryRun {
			continue
		}
		if err := r.rc.Gate.Do(step.What(), func() error { return step.Do(ctx) }); err != nil {
			return err
		}
		r.record(step.Lines...)
	}
	return nil
}

func (r *HostRun) identify(ctx context.Context) (installer packages.Installer, wanted hostprep.Wanted, err error) {
	rc := r.rc
	repository := r.Repository
	if repository != "" {
		if repository, err = wellknown.ParseRepository(repository); err != nil {
			return installer, wanted, diag.Problems{{Field: "--repository", Message: err.Error(), Fix: wellknown.RepositoryFix}}
		}
	}
	if wanted, err = r.wantedByFlags(); err != nil {
		return installer, wanted, err
	}
	h, err := rc.OpenNode(ctx, "")
	if err != nil {
		return installer, wanted, err
	}
	var cluster *bootstrap.Cluster
	r.Result.Node = h.Hostname()
	if r.KubernetesVersion == "" {
		if cluster, wanted, err = r.wantedByPlan(ctx); err != nil {
			return installer, wanted, err
		}
	}
	installer = newInstaller(rc, h, cluster, r.InstallCommand)
	installer.Repository = cmp.Or(repository, installer.Repository)
	return installer, wanted, nil
}

func (r *HostRun) wantedByPlan(ctx context.Context) (*bootstrap.Cluster, hostprep.Wanted, error) {
	local, err := r.rc.Identify(ctx, "")
	if err != nil {
		return nil, hostprep.Wanted{}, err
	}
	r.Result.Node = local.Name
	announceNode(local)
	rendered, err := r.rc.OptionalBundle(ctx)
	if err != nil {
		return nil, hostprep.Wanted{}, err
	}
	var set *templates.Set
	if rendered != nil {
		set = rendered.Templates
	}
	wanted, err := hostprep.WantedBy(local, set)
	return local.Cluster, wanted, err
}

// wantedByFlags returns nothing for a run that goes by a plan.
func (r *HostRun) wantedByFlags() (hostprep.Wanted, error) {
	wanted := hostprep.Wanted{ImageRepository: strings.TrimSuffix(r.ImageRepository, "/"), IPv6: r.IPv6}
	reject := func(flag, message, fix string) (hostprep.Wanted, error) {
		return wanted, diag.Problems{{Field: flag, Message: message, Fix: fix}}
	}
	const flag = "--kubernetes-version"
	number, err := version.ParseSemantic(r.KubernetesVersion)
	switch {
	case r.KubernetesVersion == "" && (r.ImageRepository != "" || r.IPv6):
		return reject(flag, "is needed with --image-repository and --ipv6", "leave those out: a plan says both")
	case r.KubernetesVersion == "":
		return wanted, nil
	case r.rc.PlanNamed():
		return reject(flag, "is for a VM without a plan", "leave it out, or else --bundle, --config and --topology")
	case err != nil || number.Major() != 1 || number.PreRelease()+number.BuildMetadata() != "":
		return reject(flag, fmt.Sprintf("%q is no release", r.KubernetesVersion), "write it like 1.34.3")
	case number.Minor() < release.Oldest || number.Minor() > release.Newest:
		return reject(flag, "is a release that this build does not know", fmt.Sprintf("use 1.%d to 1.%d", release.Oldest, release.Newest))
	}
	if _, err := reference.ParseNormalizedNamed(wanted.ImageRepository + "/pause"); err != nil && r.ImageRepository != "" {
		return reject("--image-repository", "is no registry", "write it like mirror.example/k8s")
	}
	wanted.Release = number
	return wanted, nil
}

// newInstaller is the installer of every workflow. cluster may be nil, and a command takes the place of its own.
func newInstaller(rc *run.Context, h *host.Host, cluster *bootstrap.Cluster, command string) packages.Installer {
	installer := packages.Installer{Host: h, Command: command, KeepRepository: cluster == nil, Output: rc.Progress}
	if cluster == nil {
		return installer
	}
	installer.Repository = cluster.Install.Repository
	if !installer.HasCommand() {
		installer.Command = cluster.Install.Command
	}
	if cluster.HTTPProxy != nil {
		installer.Proxy = packages.Proxy{URL: cluster.HTTPProxy.URL, NoProxy: strings.Join(addons.NoProxy(cluster), ",")}
	}
	return installer
}
