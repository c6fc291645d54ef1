// Package upgrade finds what a Kubernetes upgrade would break or lose, and takes a node through one.
package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Kinds lists the objects that a plan looks at.
func Kinds() []kube.Kind {
	return []kube.Kind{
		kube.Nodes, kube.Pods, kube.DaemonSets, kube.Deployments, kube.ConfigMaps,
		kube.Volumes, kube.StorageClasses, kube.CSIDrivers, kube.CSINodes,
	}
}

// Facts is all that a plan is made from. Only Target is required.
type Facts struct {
	Target  *version.Version
	Files   []*Files
	Objects *kube.Snapshot
	// OnlyOwnNode says that Objects lacks the other Nodes and their pods.
	OnlyOwnNode bool
	// Cluster is cluster.yaml, and Templates what it renders to.
	Cluster   *bootstrap.Cluster
	Templates *templates.Set
	// Plan says who each node is, going by vCenter.
	Plan *bootstrap.Plan
	// First marks the plan of `upgrade apply`, which may edit kubeadm's ConfigMaps even where they name the target.
	First bool
	// Later marks that of a later control plane, which edits kubeadm-config too if cluster.yaml's settings have changed since the first.
	Later bool
}

// Report says how an upgrade would go.
type Report struct {
	// From is empty where nothing tells the cluster's release.
	From, To string
	Nodes    []Step
	Addons   []Addon
	Findings bootstrap.Findings
	// Repairs is what `upgrade apply` and `upgrade node` change before kubeadm runs.
	Repairs Repairs
	// Drift has the settings that the drift findings are about.
	Drift []Drift
	// Carried has the settings that the first control plane's upgrade changes in kubeadm-config.
	Carried []Drift

	repaired map[bootstrap.Finding]bool
}

// Blocking returns the findings that remain once the repairs are made.
func (p *Report) Blocking() bootstrap.Findings {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f bootstrap.Finding) bool {
		return p.repaired[f] || f.Severity == bootstrap.SeverityInfo
	})
}

// planner works out one plan.
type planner struct {
	Facts
	*Report
	minor int
	// objects is never nil. Without any, one finding says so and no other does.
	objects *kube.Snapshot
	// config and kubeletConfig are kubeadm's in the cluster, or nil. next and nextKubelet are what they must become.
	config, next               *controlplane.Config
	kubeletConfig, nextKubelet kubelet.Fields
	// wanted and wantedKubelet are what cluster.yaml renders them as. Without that file they are empty.
	wanted        *controlplane.Config
	wantedKubelet kubelet.Fields
	// afterFirst says that the first control plane is upgraded, so nothing edits kubeadm's ConfigMaps any more.
	afterFirst bool
	inTree     bool
}

// NewReport runs every upgrade check. It reads nothing and changes nothing.
func NewReport(facts Facts) (*Report, error) {
	p := &planner{Facts: facts, minor: int(facts.Target.Minor()), objects: cmp.Or(facts.Objects, &kube.Snapshot{})}
	p.Report = &Report{To: "v" + facts.Target.String(), Nodes: []Step{}, Addons: []Addon{}, repaired: map[bootstrap.Finding]bool{}}
	p.afterFirst = !p.First && clusterAt(p.objects, p.Target)
	if err := p.readConfigs(); err != nil {
		return nil, err
	}
	p.Files = lists.Map(p.Files, p.withWantedFlags)
	p.checkVersions()
	p.checkInTreeProvider()
	p.checkVolumes()
	p.checkRegistries()
	p.checkIdentities()
	p.checkCgroups()
	p.checkKubeletConfig()
	if err := p.checkControlPlane(); err != nil {
		return nil, err
	}
	for _, node := range p.Files {
		if node.journal != nil {
			unfinished := node.journal.unfinished()
			p.add(unfinished)
			p.repaired[unfinished] = true
		}
		p.checkKubelet(node)
		p.findKubeletEdits(node)
	}
	p.findStaticPodEdits()
	p.findAddonEdits()
	if err := p.findDrift(); err != nil {
		return nil, err
	}
	p.foldIntoInTree()
	p.listNodes()
	p.listAddons()
	return p.Report, p.planConfigMapEdits()
}

// CheckFiles returns what stands in the way by the nodes' files, and not by the objects alone, which are the same from every node.
func CheckFiles(facts Facts) (bootstrap.Findings, error) {
	withFiles, err := NewReport(facts)
	if err != nil {
		return nil, err
	}
	facts.Files = nil
	without, err := NewReport(facts)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(withFiles.Blocking(), func(f bootstrap.Finding) bool { return slices.Contains(without.Blocking(), f) }), nil
}

func (p *planner) readConfigs() error {
	if p.Objects == nil {
		p.notChecked("cluster",
			"no object was read, so versions, kubeadm's configuration, volumes, images and edits made by hand were not checked",
			"add --objects FILE, or leave out --root to read the running cluster")
	}
	if p.OnlyOwnNode {
		p.notChecked("nodes", "this account sees only its own Node, so the others and their order were not checked",
			"run this command on a control plane too")
	} else {
		p.reportUnread("nodes", p.objects.Unread(kube.Nodes), "the kubelets' versions")
	}
	if text, err := p.objects.KubeadmConfig(); err != nil {
		p.reportUnread("kubeadm-config", err, "the control plane's flags")
	} else if p.config, err = controlplane.ParseConfig(controlplane.ConfigName, text); err != nil {
		return err
	} else if _, err := p.config.Decode(); err != nil {
		p.add(unreadable("kubeadm-config", err))
		p.config = nil
	} else {
		p.next = p.config.Copy()
	}
	if text, err := p.objects.KubeletConfig(); err != nil {
		p.reportUnread(wellknown.KubeletConfigMap, err, "edits to the kubelet's config.yaml")
	} else if p.kubeletConfig, _, err = kubelet.ParseFields(text); err != nil {
		p.add(unreadable(wellknown.KubeletConfigMap, err))
		p.kubeletConfig = nil
	}
	p.nextKubelet = maps.Clone(p.kubeletConfig)
	return p.mergeWanted()
}

func unreadable(configMap string, why error) bootstrap.Finding {
	return checks.KubeadmConfigUnreadable.Finding(configMap, fmt.Sprintf("kubeadm cannot read this ConfigMap, and so cannot upgrade: %v", why),
		"correct it with `kubectl -n kube-system edit configmap "+configMap+"`")
}

// mergeWanted carries cluster.yaml's settings into what kubeadm keeps in the cluster, since its upgrade reads nothing else.
func (p *planner) mergeWanted() (err error) {
	wanted := "{}"
	if p.Templates != nil {
		wanted = p.Templates.ClusterConfiguration
		if p.wantedKubelet, _, err = kubelet.ParseFields([]byte(p.Templates.KubeletConfiguration)); err != nil {
			return err
		}
	}
	if p.wanted, err = controlplane.ParseConfig("clusterConfiguration", []byte(wanted)); err != nil {
		return err
	}
	if p.afterFirst && !p.Later {
		return nil
	}
	if p.afterFirst {
		return p.carrySettings()
	}
	if p.nextKubelet != nil {
		maps.Copy(p.nextKubelet, p.wantedKubelet)
	}
	if p.next == nil {
		return nil
	}
	// A restore goes back to the previous release, so v1beta4 must wait until that one reads it too.
	if p.minor > firstV1beta4 {
		if err := p.next.Convert(); err != nil {
			return err
		}
	}
	for _, component := range controlplane.Components() {
		if err := p.next.SetArgs(component, p.next.Args(component)); err != nil { // mends their shape
			return err
		}
	}
	return p.carrySettings()
}

func (p *planner) add(findings ...bootstrap.Finding) {
	for _, finding := range findings {
		if !slices.Contains(p.Findings, finding) {
			p.Findings = append(p.Findings, finding)
		}
	}
}

// addRepaired adds a finding that the upgrade's own repairs settle.
func (p *planner) addRepaired(finding bootstrap.Finding) {
	if p.minor >= firstV1beta4 {
		finding.Fix += "; or leave it to `kubeadm-vsphere upgrade apply` and `upgrade node`, which repair it"
	}
	p.add(finding)
	p.repaired[finding] = true
}

// addRepairedInCluster is addRepaired for a finding that is settled in kubeadm's ConfigMaps.
func (p *planner) addRepairedInCluster(finding bootstrap.Finding) {
	if p.afterFirst {
		p.add(finding)
	} else {
		p.addRepaired(finding)
	}
}

func (p *planner) notChecked(subject, message, fix string) {
	p.add(checks.NotChecked.Finding(subject, message, fix))
}

// reportUnread says what could not be checked because an object could not be read. why may be nil.
func (p *planner) reportUnread(subject string, why error, what string) {
	if why != nil && p.Objects != nil {
		p.notChecked(subject, fmt.Sprintf("%v, so %s could not be checked", why, what), "")
	}
}

// pool returns the rendered pool of a node, going by vCenter or else by its name. Its Name is empty if neither tells.
func (p *planner) pool(node string) templates.Pool {
	if p.Templates == nil {
		return templates.Pool{}
	}
	planned, ok := p.planned(node)
	pool := planned.Pool
	if !ok {
		pool = p.Cluster.PoolOf(node)
	}
	if pool == nil {
		return templates.Pool{}
	}
	return p.Templates.Pools[pool.Name]
}

func (p *planner) planned(node string) (bootstrap.Node, bool) {
	if p.Plan == nil {
		return bootstrap.Node{}, false
	}
	return p.Plan.Node(node)
}

// filesOf returns a node's files, or nil if they were not seen.
func (p *planner) filesOf(node string) *Files {
	if i := slices.IndexFunc(p.Files, func(f *Files) bool { return f.Name == node }); i >= 0 {
		return p.Files[i]
	}
	return nil
}

// staticPod is a component on one node.
type staticPod struct {
	*controlplane.Manifest
	node, place string
}

// staticPods lists the components from the nodes' files and, for other nodes, from their mirror pods.
func (p *planner) staticPods() []staticPod {
	var pods []staticPod
	for _, node := range p.Files {
		for _, manifest := range node.Manifests {
			pods = append(pods, staticPod{manifest, node.Name, fileOn(node.Name, manifest.Component.Path())})
		}
	}
	for i := range p.objects.Pods {
		mirror, node := controlplane.Mirror(&p.objects.Pods[i]), p.objects.Pods[i].Spec.NodeName
		if files := p.filesOf(node); mirror != nil && (files == nil || controlplane.Find(files.Manifests, mirror.Component) == nil) {
			pods = append(pods, staticPod{mirror, node, fileOn(node, mirror.Component.Path())})
		}
	}
	return pods
}
