package plancheck

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

func controlPlanes(plan *bootstrap.Plan) []bootstrap.Node {
	return lists.Filter(members(plan), bootstrap.Node.IsControlPlane)
}

func controlPlanePlacement(plan *bootstrap.Plan) bootstrap.Findings {
	all := controlPlanes(plan)
	guests := map[string][]string{}
	for _, node := range all {
		if node.VM.Host != "" {
			host := fmt.Sprintf("%s of %s", path.Base(node.VM.Host), node.Inventory.Server+path.Dir(node.VM.Host))
			guests[host] = append(guests[host], node.VM.Name)
		}
	}
	var findings bootstrap.Findings
	for _, host := range slices.Sorted(maps.Keys(guests)) {
		names := guests[host]
		if quorum := len(all)/2 + 1; len(names) > 1 && len(all)-len(names) < quorum {
			findings = append(findings, checks.ControlPlanePlacement.Finding(names[0],
				fmt.Sprintf("the control planes %s run on one ESXi host, %s; losing it would cost etcd its quorum", strings.Join(names, ", "), host),
				"move them apart and add an anti-affinity rule (govc cluster.rule.create -enable -anti-affinity)"))
		}
	}
	return findings
}

// What kubeadm's preflight asks of a control plane.
const (
	minCPUs     = 2
	minMemoryMB = 1700
)

func controlPlaneSize(node bootstrap.Node) bootstrap.Findings {
	vm := node.VM
	if unknown := vm.CPUs <= 0 || vm.MemoryMB <= 0; unknown || vm.CPUs >= minCPUs && vm.MemoryMB >= minMemoryMB {
		return nil
	}
	fix := "give the VM more (govc vm.change -vm PATH -c 2 -m 4096)"
	if node.Pool.Machines != nil {
		fix = "raise the pool's machines.cpus and machines.memory, which count for the VMs that are made from then on"
	}
	return bootstrap.Findings{checks.ControlPlaneSize.Finding(vm.Name,
		fmt.Sprintf("has %s and %d MB; kubeadm refuses a control plane with less than %d CPUs or %d MB",
			term.Count(vm.CPUs, "CPU"), vm.MemoryMB, minCPUs, minMemoryMB),
		fix)}
}

func controlPlaneEven(plan *bootstrap.Plan) bootstrap.Findings {
	count := len(controlPlanes(plan))
	if count == 0 || count%2 == 1 {
		return nil
	}
	return bootstrap.Findings{checks.ControlPlaneEven.Finding("pools",
		fmt.Sprintf("%d control planes survive no more failures than %d would, and there is one more to fail", count, count-1),
		"run 1, 3 or 5")}
}

func vcenters(plan *bootstrap.Plan, now time.Time) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, vcenter := range plan.Cluster.VCenters {
		if vcenter.Insecure {
			findings = append(findings, checks.TLSInsecure.Finding(vcenter.Server,
				"its certificate is not verified, so whoever is on the path can read the password",
				"replace insecure: true with thumbprint or caFile; without any of them, `discover` shows the thumbprint"))
		}
	}
	for _, inventory := range plan.Topology.VCenters {
		findings = slices.Concat(findings, vsphereVersions(plan, inventory), certificateExpiry(plan.Cluster, inventory, now))
	}
	return findings
}

func certificateExpiry(cluster *bootstrap.Cluster, inventory bootstrap.Inventory, now time.Time) bootstrap.Findings {
	const notice = 30 * 24 * time.Hour
	notAfter := inventory.Certificate.NotAfter
	if notAfter.IsZero() || notAfter.Sub(now) > notice {
		return nil
	}
	// Only a thumbprint proves that the certificate of a saved topology is still the one in use.
	pinned := slices.ContainsFunc(cluster.VCenters, func(vcenter bootstrap.VCenter) bool {
		pin := strings.ToUpper(vcenter.Thumbprint)
		return vcenter.Server == inventory.Server && pin != "" && (pin == inventory.Certificate.SHA256 || pin == inventory.Certificate.SHA1)
	})
	if pinned && now.After(notAfter) {
		return bootstrap.Findings{checks.CertificateExpiring.As(bootstrap.SeverityError).Finding(inventory.Server,
			fmt.Sprintf("its certificate expired on %s; the addons refuse an expired certificate even with the right thumbprint",
				notAfter.UTC().Format(time.DateOnly)),
			"renew it in vCenter, then set the new thumbprint or caFile; if that date has not come, correct this machine's clock")}
	}
	return bootstrap.Findings{checks.CertificateExpiring.Finding(inventory.Server,
		fmt.Sprintf("its certificate is valid only until %s; once it is replaced, a thumbprint no longer fits",
			notAfter.UTC().Format(time.DateOnly)),
		"trust vCenter's CA with caFile and run `apply` before the certificate is renewed")}
}

// oldestVSphere is 6.7 Update 3, which the addons need. Its hosts and vCenter report 6.7.0 with API 6.7.3.
const oldestVSphere = "6.7.0"

func vsphereVersions(plan *bootstrap.Plan, inventory bootstrap.Inventory) bootstrap.Findings {
	const fix = "upgrade to vSphere 6.7 Update 3 or later"
	cluster := plan.Cluster
	if olderThan(inventory.Version, oldestVSphere) || cluster.CSI != nil && olderThan(inventory.APIVersion, "6.7.3") {
		return bootstrap.Findings{checks.VSphereVersionOld.Finding(inventory.Server,
			fmt.Sprintf("is vCenter %s (API %s), which the addons do not support", inventory.Version, inventory.APIVersion), fix)}
	}
	var findings bootstrap.Findings
	for _, host := range nodeHosts(plan) {
		if cluster.CSI != nil && host.inventory.Server == inventory.Server && olderThan(host.Version, oldestVSphere) {
			findings = append(findings, checks.VSphereVersionOld.Finding(host.Name,
				fmt.Sprintf("runs ESXi %s, on which the CSI driver cannot attach volumes", host.Version), fix))
		}
	}
	return findings
}

func olderThan(reported, floor string) bool {
	parsed, err := version.ParseGeneric(reported)
	return err == nil && parsed.LessThan(version.MustParseGeneric(floor))
}
