// Package doctor says what is wrong with a running cluster. It only reads.
//
// Examine gathers from the cluster and from vCenter. The checks that follow are
// pure, and each leaves out what another has already named the cause of.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Kinds is what a snapshot should hold.
func Kinds() []kube.Kind {
	return []kube.Kind{
		kube.Nodes, kube.Leases, kube.Pods, kube.DaemonSets, kube.Deployments,
		kube.Volumes, kube.VolumeAttachments, kube.StorageClasses, kube.CSINodes, kube.ConfigMaps, kube.Secrets,
	}
}

// Report is the result of an examination.
type Report struct {
	Nodes []ExaminedNode
	// VMs is filled by [ExamineVMs] alone.
	VMs      []ExaminedVM
	Findings bootstrap.Findings
	// Unfinished says that a vCenter gave no answer or let nobody in. The findings then cover only the rest.
	Unfinished bool

	// Plan is nil without a cluster.yaml, or if a vCenter was not read. Topology holds the vCenters that were.
	Plan     *bootstrap.Plan
	Topology *bootstrap.Topology
	// VMOf holds each Node's VM, where that was found. Members is empty if etcd was not asked.
	VMOf    map[string]*bootstrap.VM
	Members []etcd.Member
	// Logins holds the accounts that were tried at a vCenter.
	Logins []bootstrap.Account
}

// Options is for an examination that must answer soon. A limit of zero means the usual one.
type Options struct {
	// LoginLimit is for reaching one vCenter, and must not have to cover a prompt.
	LoginLimit, EtcdLimit time.Duration
	// Sessions is empty, or holds the user's login to each vCenter of cluster.yaml, in its order. They stay open.
	Sessions vcenter.Sessions
}

// ExaminedNode is a Node beside the VM that runs its kubelet. The VM's fields are empty if none was found.
type ExaminedNode struct {
	Name     string          `json:"name"`
	Ready    bool            `json:"ready"`
	VM       string          `json:"vm"`
	Hostname string          `json:"hostname"`
	Power    bootstrap.Power `json:"power"`
}

// diagnosis is all that is known about the cluster, and what has been found so far.
type diagnosis struct {
	objects   *kube.Snapshot
	workloads []kube.Workload
	agents    Agents
	options   Options
	// kubeadm is nil if kubeadm-config was not read, and members is empty if etcd was not asked.
	kubeadm *kube.KubeadmSettings
	members []etcd.Member
	// beforeApply says what must be done before `apply` is good advice, or is empty.
	beforeApply string
	// declared is cluster.yaml and planned what it makes of vCenter. Both are nil without that file.
	declared *bootstrap.Cluster
	planned  *bootstrap.Plan
	// declaredPool finds a VM's pool in that file.
	declaredPool func(vmName string) *bootstrap.Pool
	// planFindings holds the findings of that plan.
	planFindings bootstrap.Findings
	// provider and csi are nil where none was found.
	provider, csi *addon
	// topology holds the vCenters that could be read, and partial says that these are not all.
	topology *bootstrap.Topology
	partial  bool
	// tried holds the accounts that were sent to them.
	tried []bootstrap.Account
	// effective is cluster.yaml, or an empty one, with the zones and CSI settings that the addons really have.
	effective *bootstrap.Cluster
	nodes     []*node
	// holdsVolumes has the names, with or without a Node, to which the CSI driver has attached one.
	holdsVolumes map[string]bool
	// byHostname holds a VM for each host name that a guest reports.
	byHostname map[string]*machine
	now        time.Time

	findings   bootstrap.Findings
	seen       map[bootstrap.Finding]bool
	unfinished bool
}

func newDiagnosis(cluster *bootstrap.Cluster, objects *kube.Snapshot) *diagnosis {
	d := &diagnosis{objects: objects, declared: cluster, now: time.Now(), seen: map[bootstrap.Finding]bool{}}
	if cluster != nil {
		d.declaredPool = cluster.PoolFinder()
	}
	return d
}

// Examine joins a snapshot with vCenter. Without a cluster.yaml, which is then nil, it goes by the addons' own configuration.
func Examine(
	ctx context.Context, accounts *credentials.Resolver, cluster *bootstrap.Cluster, objects *kube.Snapshot, agents Agents,
) (*Report, error) {
	return Options{}.Examine(ctx, accounts, cluster, objects, agents)
}

// Examine is [Examine] with options.
func (o Options) Examine(
	ctx context.Context, accounts *credentials.Resolver, cluster *bootstrap.Cluster, objects *kube.Snapshot, agents Agents,
) (*Report, error) {
	d := newDiagnosis(cluster, objects)
	d.workloads, d.agents, d.options = objects.Workloads(), agents, o
	d.readKubeadm()
	for _, read := range []func(context.Context) error{d.readLock, d.readAddons, d.readEtcd, d.readWatchers} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	if err := d.readVCenters(ctx, accounts); err != nil {
		return nil, err
	}
	d.matchNodesToVMs()
	d.notePlanErrors()

	// Causes come before their symptoms.
	for _, check := range []func(){
		d.checkCoverage,
		d.checkImages, d.checkInTree, d.checkDeadlock, d.checkProvider, d.checkCSI,
		d.checkVolumes, d.checkIdentities, d.checkGuests, d.checkAddresses, d.runPlanChecks,
		d.checkInitialised, d.checkControlPlanes, d.checkKubeProxy, d.checkPodNetwork, d.checkDNS, d.checkCSINodes,
		d.checkSchedulable, d.checkMachineIDs, d.checkKubelets, d.checkBackups, d.checkDrift,
	} {
		check()
	}
	return d.report(), nil
}

func (d *diagnosis) add(findings ...bootstrap.Finding) {
	for _, finding := range findings {
		if !d.seen[finding] {
			d.seen[finding] = true
			d.findings = append(d.findings, finding)
		}
	}
}

func (d *diagnosis) notChecked(subject string, why error, what string) {
	d.add(checks.NotChecked.Finding(subject, fmt.Sprintf("%v\nnot checked: %s", why, what), diag.Fix(why)))
}

func warning(check checks.Check) checks.Check { return check.As(bootstrap.SeverityWarning) }

func (d *diagnosis) checkCoverage() {
	for _, need := range []struct {
		kind kube.Kind
		what string
	}{
		{kube.Nodes, "everything about nodes"},
		{kube.DaemonSets, "the cloud provider, kube-proxy, the network addon and the CSI node plugin"},
		{kube.Deployments, "CoreDNS and the CSI controller"},
		{kube.Pods, "the control plane's components, and why an addon's pods do not start"},
		{kube.VolumeAttachments, "volumes that dead nodes hold"},
		{kube.Volumes, "in-tree volumes, and disks that stayed on a VM"},
	} {
		if err := d.objects.Unread(need.kind); err != nil {
			d.notChecked(string(need.kind), err, need.what)
		}
	}
}

func (d *diagnosis) report() *Report {
	report := &Report{
		Nodes: []ExaminedNode{}, Findings: slices.Clip(d.findings), Unfinished: d.unfinished,
		Plan: d.planned, Topology: d.topology, VMOf: map[string]*bootstrap.VM{}, Members: d.members, Logins: d.tried,
	}
	for _, n := range d.nodes {
		row := ExaminedNode{Name: n.Name, Ready: kube.Ready(n.Node)}
		if n.vm != nil {
			row.VM, row.Hostname, row.Power = n.vm.Path, n.vm.Hostname, n.vm.Power
			report.VMOf[n.Name] = n.vm.VM
		}
		report.Nodes = append(report.Nodes, row)
	}
	return report
}
