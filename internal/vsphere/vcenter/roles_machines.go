package vcenter

import (
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// The roles are the same for every cluster.yaml, since clusters share them. They are several because a VM also has the
// permissions of its resource pool: one role on a compute cluster would allow destroying every VM in it.
var (
	machinesRole = role{"kubeadm-vsphere-machines", lists.SortedSet(slices.Concat(
		cloneIntoFolder, importIntoFolder, configureVM, setCPUs, setMemory, extendDisk, upgradeHardware, removeVAppOptions,
		replaceClaim, powerOnVM, powerOffVM, destroyVM))}
	templateRole  = role{"kubeadm-vsphere-template", slices.Concat(cloneTemplate, cloneVM)}
	placementRole = role{"kubeadm-vsphere-placement", slices.Concat(assignToPool, importIntoPool, allocateSpace, assignNetwork)}
	rulesRole     = role{"kubeadm-vsphere-drs", slices.Concat(placementRole.privileges, editRules)}
	fencingRole   = role{"kubeadm-vsphere-fencing", powerOffVM}
)

// with returns a role that can replace both, since an account has one role on an object.
func (r role) with(other role) role {
	return role{r.name + strings.TrimPrefix(other.name, "kubeadm-vsphere"), lists.Union(slices.Clone(r.privileges), other.privileges...)}
}

func (s *roleScript) machines(cluster *bootstrap.Cluster) {
	server := cluster.VCenters[0]
	s.line("# Machines: make, start and destroy VMs in the cluster's folders.")
	principal := "ACCOUNT"
	switch {
	case server.MachineCredentialsFile != "":
		principal = "MACHINES"
		s.addAccount(principal, "of machineCredentialsFile", server)
	case server.AddonCredentialsFile != "":
		principal = "READER"
	default:
		s.line("# The addons keep this account's password in the cluster. Set machineCredentialsFile to give these roles to another.")
	}
	onFolder, onDatacenter, onDatastore := machinesRole, machinesRole, placementRole
	if principal == "ACCOUNT" && cluster.CSI != nil {
		onFolder, onDatacenter, onDatastore = onFolder.with(vmRole), onDatacenter.with(datacenterRole), onDatastore.with(datastoreRole)
	}
	created := map[string]bool{}
	grant := func(role role, objects []string) {
		if len(objects) > 0 && !created[role.name] {
			created[role.name] = true
			s.create(role)
		}
		s.grant(principal, role, true, objects...)
	}

	folders, datacenters := grantableFolders(server)
	objects := objectsOfMachines(cluster)
	grant(onFolder, folders)
	grant(onDatacenter, datacenters)
	grant(templateRole, objects.templates)
	if objects.inLibrary {
		if len(objects.templates) == 0 {
			s.create(templateRole)
		}
		s.line("# A content library inherits only global permissions, which govc cannot set. Add them in the vSphere Client:")
		s.line("# %s for $%s, and Read-only for this tool's own account if that is another.", templateRole.name, principal)
	}
	s.line("# Where cluster.yaml has a name, and the object lies in a folder or in another resource pool, correct its path here.")
	grant(placementRole, slices.Concat(objects.pools, objects.networks))
	grant(onDatastore, objects.datastores)

	if len(objects.controlPlaneClusters) == 0 {
		return
	}
	s.line("# Optional, with DRS_RULES=yes: a DRS rule that keeps the control planes apart. It takes the right to edit all of a cluster.")
	s.line(`if [ "${DRS_RULES:-}" = yes ]; then`)
	s.create(rulesRole)
	for _, computeCluster := range objects.controlPlaneClusters {
		s.grant(principal, rulesRole, slices.Contains(objects.pools, computeCluster), computeCluster)
	}
	s.line("fi")
}

// machineObjects holds the paths of what the pools' machines name, as far as cluster.yaml alone tells them.
type machineObjects struct {
	templates, datastores, networks []string
	// pools has a compute cluster in place of its own resource pool, which takes no permission.
	pools                []string
	controlPlaneClusters []string
	inLibrary            bool
}

func objectsOfMachines(cluster *bootstrap.Cluster) (objects machineObjects) {
	datacenter := datacenterOfFolder(cluster.MachineFolder())
	for _, pool := range cluster.Pools {
		if pool.Machines == nil {
			continue
		}
		if _, _, inLibrary := pool.Machines.LibraryItem(); inLibrary {
			objects.inLibrary = true
		} else {
			objects.templates = lists.Union(objects.templates, pool.Machines.Template)
		}
		for _, network := range pool.Machines.Networks {
			objects.networks = lists.Union(objects.networks, pathIn(datacenter+"/network", network.Name))
		}
		for _, place := range pool.Machines.Placement {
			objects.datastores = lists.Union(objects.datastores, pathIn(datacenter+"/datastore", place.Datastore))
			objects.pools = lists.Union(objects.pools, grantablePool(place))
			if pool.Role == bootstrap.RoleControlPlane {
				objects.controlPlaneClusters = lists.Union(objects.controlPlaneClusters, place.Cluster)
			}
		}
	}
	return objects
}

func grantablePool(place bootstrap.Placement) string {
	own := place.Cluster + "/Resources"
	if pool := pathIn(own, place.ResourcePool); place.ResourcePool != "" && place.ResourcePool != "Resources" && pool != own {
		return pool
	}
	return place.Cluster
}

// pathIn takes what is not a path at or below a parent for a name directly in it.
func pathIn(parent, written string) string {
	if clean := path.Clean("/" + written); strings.HasPrefix(clean+"/", parent+"/") {
		return clean
	}
	return parent + "/" + strings.ReplaceAll(written, "/", "%2f")
}

func (s *roleScript) fencing(server bootstrap.VCenter) {
	s.line("# Fencing: read, and power off the VMs in the cluster's folders.")
	s.addAccount("FENCER", "of fencingCredentialsFile", server)
	s.create(fencingRole)
	s.grant("FENCER", fencingRole, true, slices.Concat(grantableFolders(server))...)
}
