package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
)

// ExaminedVM is a VM of a pool, as vCenter alone shows it.
type ExaminedVM struct {
	VM       string          `json:"vm"`
	Role     bootstrap.Role  `json:"role"`
	Hostname string          `json:"hostname"`
	Power    bootstrap.Power `json:"power"`
	IPs      []string        `json:"ips"`
}

// outageCauses holds the checks that stay errors without an API server; the rest would only stop other commands.
// A text replaces the plan's fix, which is about rendering without that VM.
var outageCauses = map[string]string{
	checks.VMPoweredOff.ID:     "power it on",
	checks.VMUnreachable.ID:    "reconnect its host or datastore",
	checks.ToolsNotRunning.ID:  "see on its console whether the guest runs, and start open-vm-tools",
	checks.FolderNotFound.ID:   "",
	checks.AddressMissing.ID:   "",
	checks.AddressDuplicate.ID: "",
	checks.EndpointInUse.ID:    "",
}

// ExamineVMs is [Examine] for a cluster whose API server cannot be used, for that reason. It goes by cluster.yaml and vCenter.
func ExamineVMs(ctx context.Context, accounts *credentials.Resolver, cluster *bootstrap.Cluster, reason error) (*Report, error) {
	return Options{}.ExamineVMs(ctx, accounts, cluster, reason)
}

// ExamineVMs is [ExamineVMs] with options.
func (o Options) ExamineVMs(
	ctx context.Context, accounts *credentials.Resolver, cluster *bootstrap.Cluster, reason error,
) (*Report, error) {
	d := newDiagnosis(cluster, &kube.Snapshot{})
	d.options = o
	d.add(warning(checks.NotChecked).Finding("API server",
		fmt.Sprintf("%v\nnot checked: the Nodes, the workloads and the addons", reason), diag.Fix(reason)))
	d.effective = d.effectiveCluster()
	if err := d.readVCenters(ctx, accounts); err != nil {
		return nil, err
	}
	if d.partial {
		return d.report(), nil
	}
	plan, findings := bootstrap.NewPlan(cluster, d.topology)
	for _, finding := range append(findings, plancheck.Run(plan, d.now)...) {
		fix, isCause := outageCauses[finding.Check]
		finding.Fix = cmp.Or(fix, finding.Fix)
		if finding.Severity == bootstrap.SeverityError && !isCause {
			finding.Severity = bootstrap.SeverityWarning
		}
		d.add(finding)
	}
	d.planned = plan
	report := d.report()
	for _, member := range slices.Concat(plan.Nodes, plan.LeftOut) {
		row := ExaminedVM{VM: member.VM.Path, Role: bootstrap.RoleWorker, Hostname: member.VM.Hostname, Power: member.VM.Power}
		if member.IsControlPlane() {
			row.Role = bootstrap.RoleControlPlane
		}
		row.IPs = append([]string{}, lists.Map(addressesOf(member.VM), netip.Addr.String)...)
		report.VMs = append(report.VMs, row)
	}
	slices.SortFunc(report.VMs, func(a, b ExaminedVM) int { return strings.Compare(a.VM, b.VM) })
	return report, nil
}
