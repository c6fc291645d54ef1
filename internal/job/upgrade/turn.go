package upgrade

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// ErrWrongNode comes with a finding that cannot be ignored: this is no node on which the turn could be taken.
var ErrWrongNode = errors.New("this node is not as planned")

// Turn is one node's part of an upgrade. [Turn.Look] comes first. Each later
// step can be repeated, so that a run which was cut short is resumed by another.
type Turn struct {
	Local *node.Local
	// Identities and Templates are the bundle's, which names the target.
	Identities *bootstrap.Plan
	Templates  *templates.Set
	// First marks `upgrade apply`, which also moves the cluster's configuration.
	First     bool
	Client    *kube.Client
	Installer Installer
	Draining  kube.DrainOptions
	// Settle is how long a restarted kubelet must stay healthy. Zero means [kubelet.Service]'s default.
	Settle time.Duration

	host    *host.Host
	target  *version.Version
	files   *Files
	objects *kube.Snapshot
	object  *corev1.Node
	repairs Repairs
	journal journal
	// begun says that the journal is on disk, and locked that this run has taken the cluster's lock.
	begun, locked bool
}

// Look reads the node and the cluster, and returns what stands in the way or would be lost. It changes nothing.
func (t *Turn) Look(ctx context.Context) (findings bootstrap.Findings, err error) {
	t.host = t.Local.Host
	if t.target, err = version.ParseGeneric(t.Local.Cluster.KubernetesVersion); err != nil {
		return nil, err
	}
	if t.files, err = ReadFiles(t.host); err != nil {
		return nil, err
	}
	t.files.Name = t.Local.Name
	if t.begun = t.files.underWay != nil; t.begun {
		t.journal = *t.files.underWay
	}
	if findings := t.checkRole(); findings != nil {
		return findings, ErrWrongNode
	}
	if err := t.readCluster(ctx); err != nil {
		return nil, err
	}
	if t.object == nil {
		return bootstrap.Findings{checks.NodeMismatch.Finding(t.Local.Name, "is this VM's name in the plan, but the cluster has no such Node",
			"if the Node has another name, keep it with `nodes:` in cluster.yaml; if --kubeconfig is given, check that it is this cluster's")}, ErrWrongNode
	}
	if err := t.openJournal(); err != nil {
		return nil, err
	}

	plan, err := NewPlan(Facts{
		Target: t.target, Files: []*Files{t.files}, Objects: t.objects, First: t.First && t.Needed(),
		Cluster: t.Local.Cluster, Templates: t.Templates, Identities: t.Identities,
	})
	if err != nil {
		return nil, err
	}
	if !t.Needed() {
		// No step will run, so nothing stands in the way; but neither is anything in cluster.yaml carried over.
		return slices.DeleteFunc(plan.Findings, func(f bootstrap.Finding) bool { return f.Check != checks.Drift.ID }), nil
	}
	t.repairs = plan.Repairs
	rival, err := clusterlock.Check(ctx, t.Client, t.holder())
	return append(rival, t.checkTurn(plan.Blocking())...), err
}

// clusterAt reports whether `upgrade apply` has got as far as storing the target in kubeadm-config.
func clusterAt(objects *kube.Snapshot, target *version.Version) bool {
	config, err := controlplane.ReadConfig(objects)
	return err == nil && config.Version() != nil && config.Version().EqualTo(target)
}

func (t *Turn) checkRole() bootstrap.Findings {
	mismatch := func(message, fix string) bootstrap.Findings {
		return bootstrap.Findings{checks.NodeMismatch.Finding(t.Local.Name, message, fix)}
	}
	switch {
	case t.files.Kubelet == nil:
		return mismatch("has no kubelet that kubeadm has set up", "run `kubeadm-vsphere init` or `join` here")
	case t.First && !t.Local.IsControlPlane():
		return mismatch("is a worker, and `upgrade apply` needs a control plane", "run it on a control plane, and `kubeadm-vsphere upgrade node` here")
	case t.Local.IsControlPlane() && !t.files.IsControlPlane():
		return mismatch("is planned as a control plane, but has no "+host.APIServerManifest,
			"correct the pools in cluster.yaml; if an upgrade was cut short, run `kubeadm-vsphere upgrade restore`")
	case !t.Local.IsControlPlane() && t.files.IsControlPlane():
		return mismatch("is planned as a worker, but runs an API server", "correct the pools in cluster.yaml")
	}
	return nil
}

func (t *Turn) readCluster(ctx context.Context) (err error) {
	if t.objects, _, err = t.Client.ReadVisible(ctx, t.Local.Name, Kinds()...); err != nil {
		return err
	}
	t.object = t.objects.Node(t.Local.Name)
	return t.objects.Unread(kube.Nodes)
}

// openJournal resumes the journal on disk, or makes one in memory.
func (t *Turn) openJournal() error {
	given, err := json.Marshal(struct {
		Files            map[string][]byte
		Cluster, Kubelet string
	}{t.Local.Files, t.Templates.ClusterConfiguration, t.Templates.KubeletConfiguration})
	if err != nil {
		return err
	}
	to, inputs := "v"+t.target.String(), fmt.Sprintf("%x", sha256.Sum256(given))
	switch {
	case !t.journal.Touched && !t.journal.Cordoned:
		// Nothing of an earlier run is worth keeping, and it may have had another target.
		t.begun = t.begun && t.journal.To == to
		t.journal = journal{
			Node: t.Local.Name, From: t.object.Status.NodeInfo.KubeletVersion, To: to,
			WasReady: kube.Ready(t.object), Backup: t.journal.Backup, Leased: t.journal.Leased,
		}
	case t.journal.To != to:
		return diag.Problems{{Field: "kubernetesVersion", Message: fmt.Sprintf("is %s, but this node's upgrade to %s is not finished", to, t.journal.To),
			Fix: "finish that one with its own bundle, or undo it with `kubeadm-vsphere upgrade restore`; if it was finished by hand, delete " + journalState.Path()}}
	case t.journal.Inputs != inputs:
		t.journal.KubeadmDone, t.journal.Restarted = false, false
	}
	t.journal.Inputs = inputs
	if !t.journal.Restarted {
		t.journal.Kept = liveSettings(t.files.Kubelet)
	}
	return nil
}

// liveSettings returns what is in effect from drop-ins other than the pool's, which an upgrade has no business changing.
func liveSettings(config *kubelet.Config) kubelet.Fields {
	fields := kubelet.Fields{}
	for name, setting := range config.Settings {
		if config.DropInDir != "" && strings.HasPrefix(setting.Source, config.DropInDir+"/") && setting.Source != host.PoolDropIn && !setting.IsWholeMap() {
			fields[name] = setting.Value
		}
	}
	return fields
}

// checkTurn adds what only matters to the node whose turn it is.
func (t *Turn) checkTurn(findings bootstrap.Findings) bootstrap.Findings {
	name := t.Local.Name
	// One cause gives one finding.
	add := func(finding bootstrap.Finding) {
		if !slices.ContainsFunc(findings, func(f bootstrap.Finding) bool {
			return f.Check == finding.Check && f.Severity == bootstrap.SeverityError
		}) {
			findings = append(findings, finding)
		}
	}
	inTree := slices.ContainsFunc(findings, func(f bootstrap.Finding) bool { return f.Check == checks.InTreeProvider.ID })
	if t.object.Spec.ProviderID == "" && !inTree {
		add(checks.ProviderIDMissing.Finding(name, "has no provider ID, so it is not yet a node of the external cloud provider", migrateFix))
	}
	missing := func(configMap string, why error) {
		add(checks.KubeadmConfigUnreadable.Finding(configMap, fmt.Sprintf("%v, and kubeadm cannot upgrade without it", why),
			"check the kubeconfig's rights; if it is gone, put it back with `kubeadm init phase upload-config` of the cluster's release"))
	}
	if _, err := t.objects.KubeletConfig(); err != nil {
		missing("kubelet-config", err)
	}
	if _, err := t.objects.KubeadmConfig(); err != nil {
		missing("kubeadm-config", err)
	} else if !t.First && !clusterAt(t.objects, t.target) {
		add(checks.VersionSkew.Finding(name, fmt.Sprintf("cannot go to %s until %s names that release", t.journal.To, controlplane.ConfigName),
			"run `kubeadm-vsphere upgrade apply` on a control plane first"))
	}
	if behind := apiServersBehind(t.objects, t.target); !t.Local.IsControlPlane() && len(behind) > 0 {
		add(checks.VersionSkew.Finding(name, "would have a newer kubelet than the API server of "+strings.Join(behind, ", "),
			"run `kubeadm-vsphere upgrade node` on every control plane first"))
	}
	next, err := t.nextKubelet()
	if err != nil {
		add(checks.KubeadmFlagsUnreadable.Finding(name, "its kubelet's flags cannot be edited: "+err.Error(),
			"set --cloud-provider, --provider-id, --node-ip and --config-dir by hand; `kubeadm-vsphere kubelet explain` shows where each comes from"))
		return findings
	}
	for _, finding := range next.Findings() {
		if finding.Check == checks.KubeletConfigDirUnused.ID {
			add(finding)
		}
	}
	return findings
}

// nextKubelet is what the kubelet starts with once its flags are repaired and its pool's drop-in is written.
func (t *Turn) nextKubelet() (*kubelet.Config, error) {
	line, err := t.repairs.KubeletFlags(t.files.Kubelet.CommandLine, t.Local.Node)
	if err != nil {
		return nil, err
	}
	return line.Config(kubelet.File{Path: host.PoolDropIn, Content: t.Local.Files[templates.DropInFile]})
}

func apiServersBehind(objects *kube.Snapshot, target *version.Version) (nodes []string) {
	for i := range objects.Pods {
		if mirror := controlplane.Mirror(&objects.Pods[i]); mirror != nil && mirror.Component == controlplane.APIServer {
			if v := mirror.Version(); v != nil && v.Minor() < target.Minor() {
				nodes = append(nodes, mirror.Pod.Spec.NodeName)
			}
		}
	}
	return nodes
}

// Needed reports whether the node has yet to reach the target, or to finish its way there.
func (t *Turn) Needed() bool {
	return t.begun || !runs(t.object, t.target) || !componentsAt(t.files.Manifests, t.target)
}

func runs(node *corev1.Node, target *version.Version) bool {
	v := KubeletVersion(node)
	return v != nil && v.EqualTo(target)
}

// componentsAt gives an image whose tag names no release, such as one pinned by digest, the benefit of the doubt.
func componentsAt(manifests []*controlplane.Manifest, target *version.Version) bool {
	return !slices.ContainsFunc(manifests, func(m *controlplane.Manifest) bool {
		return m.Component != controlplane.Etcd && m.Version() != nil && !m.Version().EqualTo(target)
	})
}

// Target is the release that the node goes to.
func (t *Turn) Target() *version.Version { return t.target }

// From is the kubelet's release before the upgrade.
func (t *Turn) From() string { return t.journal.From }

// BackupDir is the folder of this upgrade's backup, once there is one.
func (t *Turn) BackupDir() string { return t.journal.Backup }

// Unfinished says what state an upgrade has left the node in. It is empty where none is under way.
func (t *Turn) Unfinished() bootstrap.Findings {
	if !t.begun {
		return nil
	}
	return bootstrap.Findings{t.journal.unfinished()}
}

// record changes the journal, on disk first.
func (t *Turn) record(edit func(*journal)) error {
	next := t.journal
	edit(&next)
	if !t.host.Gate.DryRun {
		if err := journalState.Write(t.host, next); err != nil {
			return err
		}
		t.begun = true
	}
	t.journal = next
	return nil
}
