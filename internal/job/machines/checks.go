package machines

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// checkPool holds a pool's machines against what vCenter has.
func checkPool(pool *bootstrap.Pool, site *vcenter.Site) bootstrap.Findings {
	findings := checkTemplate(pool.Machines, site)
	for _, placement := range pool.Machines.Placement {
		findings = append(findings, checkPlace(placement, site.Places[placement], pool.Machines)...)
	}
	return findings
}

func checkTemplate(machines *bootstrap.Machines, site *vcenter.Site) bootstrap.Findings {
	name := machines.Template
	switch template, found := site.Templates[name]; {
	case !found:
		return bootstrap.Findings{checks.TemplateNotFound.Finding(name, site.TemplateProblems[name],
			templateFix(machines, site))}
	case template.Running:
		return bootstrap.Findings{checks.TemplateUnusable.Finding(name, "is a VM that is not powered off, so a clone would get a disk in use",
			"shut it down, and convert it to a template")}
	case len(template.DisksMB) > 0 && machines.DiskMB() > 0 && machines.DiskMB() < template.DisksMB[0]:
		return bootstrap.Findings{checks.TemplateUnusable.Finding(name,
			fmt.Sprintf("has a disk of %s, which cannot shrink to %s", size(template.DisksMB[0]), machines.Disk),
			"raise machines.disk, or leave it out")}
	}
	return nil
}

func templateFix(machines *bootstrap.Machines, site *vcenter.Site) string {
	if _, _, inLibrary := machines.LibraryItem(); inLibrary {
		return "correct machines.template; `govc library.ls '*/'` lists the items"
	}
	return correct("machines.template", machines.Template, site.TemplateChoices)
}

// correct is the fix for a name that vCenter does not have. The likeliest choice comes first, since a long list is cut short.
func correct(key, written string, choices []string) string {
	if len(choices) == 0 {
		return "correct " + key + "; what this account may not see counts as absent"
	}
	if nearest := input.Nearest(written, choices); nearest != "" {
		choices = lists.Union([]string{nearest}, choices...)
	}
	return "correct " + key + "; this account sees " + term.List(choices)
}

func checkPlace(placement bootstrap.Placement, place vcenter.Place, machines *bootstrap.Machines) bootstrap.Findings {
	fix := correct("machines.placement", placement.Cluster, place.Choices)
	usable := lists.Filter(place.Hosts, func(host vcenter.PlaceHost) bool { return host.Usable })
	switch {
	case place.Problem != "":
		return bootstrap.Findings{checks.PlacementNotFound.Finding(placement.Cluster, place.Problem, fix)}
	case len(usable) == 0:
		return bootstrap.Findings{checks.PlacementNotFound.Finding(cmp.Or(placement.Host, placement.Cluster),
			"has no host that is connected, is out of maintenance, and mounts the datastore "+placement.Datastore, fix)}
	case len(fitHosts(place, machines)) > 0:
		return nil
	}
	var findings bootstrap.Findings
	for _, network := range machines.Networks {
		findings = append(findings, checkNetwork(network.Name, placement, usable)...)
	}
	if len(findings) == 0 {
		findings = append(findings, checks.NetworkNotFound.Finding(placement.Cluster, "has no one host with all the networks of machines",
			"add the port groups to its hosts, or correct machines.networks"))
	}
	return findings
}

func checkNetwork(name string, placement bootstrap.Placement, hosts []vcenter.PlaceHost) bootstrap.Findings {
	var paths, choices []string
	for _, host := range hosts {
		if len(host.Networks[name]) == 1 {
			return nil
		}
		choices = append(choices, host.NetworkChoices...)
		paths = append(paths, lists.Map(host.Networks[name], func(network vcenter.Network) string { return network.Path })...)
	}
	if len(paths) == 0 {
		return bootstrap.Findings{checks.NetworkNotFound.Finding(name,
			"is on no host of "+placement.Cluster+" that can take a VM, or is not visible to this account",
			correct("its name under machines.networks", name, lists.SortedSet(choices)))}
	}
	return bootstrap.Findings{checks.NetworkNotFound.Finding(name, "is the name of several port groups: "+term.List(lists.SortedSet(paths)),
		"write its inventory path under machines.networks")}
}

// checkSpace counts each disk at its full size, which a thin one may grow to, and the swap file that is as large as the memory.
func (w *Work) checkSpace() {
	neededMB, freeMB := map[string]int64{}, map[string]*int64{}
	for _, vm := range w.clones() {
		disksMB := slices.Clone(vm.Template.DisksMB)
		if len(disksMB) == 0 {
			disksMB = []int64{0}
			w.Findings = lists.Union(w.Findings,
				checks.NotChecked.Finding(vm.Mark.Template, "vCenter reports no disk of it, so its size was not compared with anything", ""))
		}
		disksMB[0] = max(disksMB[0], vm.Mark.DiskMB)
		datastore := vm.Place.Datastore.Path
		freeMB[datastore] = vm.Place.FreeMB
		for _, fileMB := range append(disksMB, cmp.Or(vm.Mark.MemoryMB, vm.Template.MemoryMB)) {
			neededMB[datastore] += fileMB
		}
	}
	for _, datastore := range slices.Sorted(maps.Keys(neededMB)) {
		switch free := freeMB[datastore]; {
		case free == nil:
			w.Findings = append(w.Findings, checks.NotChecked.Finding(datastore, "vCenter reports no free space for it", ""))
		case *free < neededMB[datastore]:
			w.Findings = append(w.Findings, checks.DatastoreFull.Finding(datastore,
				fmt.Sprintf("has %.1f GiB free, and the new VMs' disks and swap files may take %.1f GiB",
					float64(*free)/1024, float64(neededMB[datastore])/1024),
				"make room, or choose another datastore; for thin disks that will not fill, pass --ignore-checks "+checks.DatastoreFull.ID))
		}
	}
}

// size words mebibytes as cluster.yaml does.
func size(mebibytes int64) string {
	return resource.NewQuantity(mebibytes<<20, resource.BinarySI).String()
}

func (w *Work) checkPrivileges() {
	var purposes []vcenter.Purpose
	if len(w.New) > 0 {
		purposes = append(purposes, vcenter.ToCreate)
	}
	if len(w.New)+len(w.Stopped) > 0 {
		purposes = append(purposes, vcenter.ToPowerOn)
	}
	if w.facts.Prune && len(w.Surplus) > 0 || w.facts.Replace != nil {
		purposes = append(purposes, vcenter.ToDestroy)
	}
	w.Findings = append(w.Findings, CheckPrivileges(w.facts.Site, purposes...)...)
}

// CheckPrivileges has one finding for each kind of change that the account may not make.
func CheckPrivileges(site *vcenter.Site, purposes ...vcenter.Purpose) (findings bootstrap.Findings) {
	if len(purposes) > 0 && site.PrivilegesUnread != "" {
		return bootstrap.Findings{checks.NotChecked.Finding(site.User, "its privileges could not be read: "+site.PrivilegesUnread, "")}
	}
	for _, purpose := range purposes {
		lacks := lists.Map(site.Missing[purpose], func(missing bootstrap.MissingPrivileges) string {
			return strings.Join(missing.Privileges, ", ") + " on " + missing.Object
		})
		if len(lacks) > 0 {
			findings = append(findings, checks.MachinePrivilegeMissing.Finding(site.User,
				fmt.Sprintf("may not %s: it lacks %s", purpose, strings.Join(lacks, "; ")),
				"grant that; `kubeadm-vsphere check --print-roles` prints the commands"))
		}
	}
	return findings
}
