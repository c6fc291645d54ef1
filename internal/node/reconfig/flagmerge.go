package reconfig

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

var (
	// unmanagedFlags are the node's identity, its labels, and what kubeadm or its unit gives the kubelet.
	unmanagedFlags = []string{
		"cloud-provider", "provider-id", "node-ip", "config-dir", "node-labels",
		"hostname-override", "register-with-taints", "container-runtime-endpoint", "pod-infra-container-image",
		"config", "kubeconfig", "bootstrap-kubeconfig",
	}
	// fixedFlags name the folders with the pods' volumes and the node's credential, with their defaults. Nothing moves those.
	fixedFlags = map[string]string{"root-dir": host.KubeletDir, "cert-dir": host.KubeletDir + "/pki"}
)

// FlagChange is a flag that gets other values. A flag may be repeated, and one without values is not given. It holds no secret.
type FlagChange struct {
	Name string   `json:"name"`
	From []string `json:"from,omitempty"`
	To   []string `json:"to,omitempty"`
}

func (c FlagChange) String() string {
	switch {
	case len(c.From) == 0:
		return "add " + flagText(c.Name, c.To)
	case len(c.To) == 0:
		return "remove " + flagText(c.Name, c.From)
	}
	return "change " + flagText(c.Name, c.From) + " to " + flagText(c.Name, c.To)
}

func flagText(name string, values []string) string {
	return strings.Join(lists.Map(shown(name, values), func(value string) string { return "--" + name + "=" + value }), " ")
}

func shown(name string, values []string) []string {
	if len(values) == 0 {
		return nil
	}
	return lists.Map(values, func(value string) string { return redact.Value(name, value) })
}

// RenderedFlags is what cluster.yaml says about a node's kubeletExtraArgs, and what it said before.
type RenderedFlags struct {
	// Files is the node's folder of the bundle, or its pool's. Minor is the bundle's release.
	Files map[string][]byte
	Pool  string
	Minor int
	// Applied is the node's record.
	Applied applied.Record
}

// ReadRenderedFlags reads the record of a planned node, whose folder of the bundle is files.
func ReadRenderedFlags(h *host.Host, pool string, minor int, files map[string][]byte) (RenderedFlags, error) {
	record, err := applied.Read(h)
	return RenderedFlags{Files: files, Pool: pool, Minor: minor, Applied: record}, err
}

// FlagMerge is a kubelet's command line with the flags of cluster.yaml.
type FlagMerge struct {
	Line     *kubelet.CommandLine
	Changes  []FlagChange
	Findings bootstrap.Findings

	// record holds the node's next record, unless that would say the same about these flags.
	record []kubelet.File
}

// Pending reports whether the node's flags or its record of them are yet to change.
func (m *FlagMerge) Pending() bool { return len(m.Changes)+len(m.record) > 0 }

// flagValues holds the values of the flags that are managed, by name.
type flagValues map[string][]string

// managed reads arguments as the kubelet will: kubeadm joins name and value with =.
func managed(args []kubeadm.Arg) flagValues {
	values := flagValues{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg.Name+"="+arg.Value, "=")
		if name = strings.ReplaceAll(name, "_", "-"); !slices.Contains(unmanagedFlags, name) {
			values[name] = append(values[name], value)
		}
	}
	return values
}

// args returns the kubeletExtraArgs of those of the folder's files that it has.
func (r RenderedFlags) args(names ...string) ([]kubeadm.Arg, error) {
	files := map[string][]byte{}
	for _, name := range names {
		files[name] = r.Files[name]
	}
	record, err := applied.Of(files)
	return record.KubeletFlags, err
}

// asSetUp returns the flags that kubeadm gives a node today: by join and, to a control plane, by init.
func (r RenderedFlags) asSetUp() (ways []flagValues, _ error) {
	for _, name := range []string{templates.InitFile, templates.JoinFile} {
		args, err := r.args(name)
		if err != nil {
			return nil, err
		}
		if r.Files[name] != nil {
			ways = append(ways, managed(args))
		}
	}
	return ways, nil
}

// Merge brings the flags into kubeadm-flags.env, and takes out only what the record has. running is nil where it is not known.
func (r RenderedFlags) Merge(line *kubelet.CommandLine, running []kubelet.Flag) (*FlagMerge, error) {
	args, err := r.args(templates.InitFile, templates.JoinFile)
	if err != nil {
		return nil, err
	}
	ways, err := r.asSetUp()
	if err != nil {
		return nil, err
	}
	before, wanted := managed(r.Applied.KubeletFlags), managed(args)
	merge := &FlagMerge{Line: line, Findings: r.refused(wanted)}
	for _, name := range lists.SortedSet(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(wanted))) {
		flag := flagSides{name: name, pool: r.Pool, before: before[name], wanted: wanted[name], live: line.KubeadmValues(name)}
		// A patch may be for init or for join alone, and then the control planes differ from the start.
		asSetUp := func(way flagValues) bool { return slices.Equal(way[name], flag.live) }
		if slices.Equal(flag.before, flag.wanted) && slices.ContainsFunc(ways, asSetUp) {
			flag.wanted, flag.before = flag.live, flag.live
		}
		if err := merge.take(flag, running); err != nil {
			return nil, err
		}
	}
	if maps.EqualFunc(before, wanted, slices.Equal) {
		return merge, nil
	}
	r.Applied.KubeletFlags = args
	file, err := r.Applied.File()
	merge.record = []kubelet.File{file}
	return merge, err
}

// refused reports the flags with which the bundle's kubelet does not start.
func (r RenderedFlags) refused(wanted flagValues) (findings bootstrap.Findings) {
	var flags []release.Flag
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		flags = append(flags, lists.Map(wanted[name], func(value string) release.Flag { return release.Flag{Name: name, Value: value} })...)
	}
	for _, refusal := range lists.Union(nil, release.RefusedFlags(r.Minor, release.Kubelet, flags...)...) {
		if !refusal.Unknown { // the trial finds that out
			place := "the kubeletExtraArgs that cluster.yaml gives pool " + r.Pool
			findings = append(findings, checks.RefusedFlag(checks.KubeletFlagRemoved, refusal, release.Kubelet, place))
		}
	}
	return findings
}

// flagSides holds one flag's values in the record, in cluster.yaml and in kubeadm-flags.env.
type flagSides struct {
	name, pool           string
	before, wanted, live []string
}

func (m *FlagMerge) take(flag flagSides, running []kubelet.Flag) (err error) {
	written := kubelet.Values(m.Line.Flags, flag.name)
	edited := len(flag.live) > 0 && !slices.Equal(flag.live, flag.before)
	switch {
	case slices.Equal(flag.live, flag.wanted), len(flag.wanted) > 0 && slices.Equal(written, flag.wanted):
	case edited && len(flag.wanted) == 0:
		m.Findings = append(m.Findings, flag.drift("and stays, although cluster.yaml no longer has it",
			"remove it there and restart the kubelet; or, to keep it"))
	default:
		if edited {
			m.Findings = append(m.Findings, flag.drift("and cluster.yaml's "+flagText(flag.name, flag.wanted)+" replaces it", "to keep it"))
		}
		m.Findings = append(m.Findings, flag.moves(m.Line)...)
		if m.Line, err = m.Line.WithKubeadmFlag(flag.name, flag.wanted...); err != nil {
			return err
		}
	}

	from, to := written, kubelet.Values(m.Line.Flags, flag.name)
	m.Findings = append(m.Findings, flag.overruled(m.Line, !slices.Equal(from, to))...)
	if running != nil && slices.Equal(from, to) {
		from = kubelet.Values(running, flag.name) // the files may be ahead of the process
	}
	if !slices.Equal(from, to) {
		m.Changes = append(m.Changes, FlagChange{flag.name, shown(flag.name, from), shown(flag.name, to)})
	}
	return nil
}

func (f flagSides) drift(outcome, fix string) bootstrap.Finding {
	args := lists.Map(shown(f.name, f.live), func(value string) string { return fmt.Sprintf("{name: %s, value: %q}", f.name, value) })
	return checks.Drift.Finding("--"+f.name,
		fmt.Sprintf("somebody has set %s in %s, %s", flagText(f.name, f.live), host.KubeletFlagsEnv, outcome),
		fmt.Sprintf("%s, end the patches of cluster.yaml with this, which is for the whole pool:\n"+
			"  - target: {kind: JoinConfiguration, name: %s}\n    patch: |\n      nodeRegistration: {kubeletExtraArgs: [%s]}",
			fix, f.pool, strings.Join(args, ", ")))
}

// moves refuses to point a running kubelet at another folder.
func (f flagSides) moves(line *kubelet.CommandLine) bootstrap.Findings {
	usual, fixed := fixedFlags[f.name]
	from, to := line.Value(f.name, usual), usual
	if len(f.wanted) > 0 {
		to = f.wanted[len(f.wanted)-1]
	}
	if !fixed || path.Clean(from) == path.Clean(to) {
		return nil
	}
	return bootstrap.Findings{checks.ChangeUnsupported.Finding("--"+f.name,
		fmt.Sprintf("would go from %s to %s, and the kubelet would lose what it keeps there", from, to),
		"give the flag to a pool of new nodes only; or run `kubeadm-vsphere remove` and `reset` for the node, and join it again")}
}

// overruled reports a later occurrence in a file that is not ours. It refuses a value that changes and would have no effect.
func (f flagSides) overruled(line *kubelet.CommandLine, changes bool) bootstrap.Findings {
	last, given := line.Get(f.name)
	// Feature gates add up.
	if !given || last.Source == host.KubeletFlagsEnv || f.name == "feature-gates" || len(f.before)+len(f.wanted) == 0 {
		return nil
	}
	theirs := flagText(f.name, []string{last.Value}) + " in " + last.Source
	fix := "remove it from " + last.Source + ", and restart the kubelet"
	if len(f.wanted) == 0 {
		return bootstrap.Findings{checks.Drift.Finding("--"+f.name, theirs+" stays, although cluster.yaml no longer has that flag", fix)}
	}
	if last.Value == f.wanted[len(f.wanted)-1] {
		return nil
	}
	check := checks.KubeletSettingHidden
	if changes {
		check = check.As(bootstrap.SeverityError)
	}
	return bootstrap.Findings{check.Finding("--"+f.name, theirs+" hides cluster.yaml's "+flagText(f.name, f.wanted), fix)}
}
