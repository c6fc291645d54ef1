package vcenter

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// RoleCommands returns a shell script of govc commands that gives an account the least roles that the cluster needs.
func RoleCommands(cluster *bootstrap.Cluster) string {
	var script roleScript
	script.WriteString(`# Run this as a vCenter administrator, with govc's login and trust variables set.
# ACCOUNT names the account of the cloud provider and the CSI driver.
# Give them one of their own: each role set here replaces the one that it has on that object.
: "${ACCOUNT:?set it to NAME@DOMAIN}"
`)
	for i, server := range cluster.VCenters {
		script.readers(server)
		if cluster.CSI != nil {
			script.volumes(server)
		}
		if i == 0 && cluster.HasMachines() {
			script.machines(cluster)
		}
		if cluster.Fencing {
			script.fencing(server)
		}
	}
	return script.String()
}

// roleScript is the script so far. A principal is the name of the shell variable that holds an account.
type roleScript struct{ strings.Builder }

func (s *roleScript) line(format string, args ...any) { _, _ = fmt.Fprintf(s, format+"\n", args...) }

func (s *roleScript) create(roles ...role) {
	for _, role := range roles {
		s.line("govc role.ls %[1]s >/dev/null 2>&1 || govc role.create %[1]s %s", role.name, strings.Join(role.privileges, " "))
	}
}

func (s *roleScript) grant(principal string, role role, propagate bool, objects ...string) {
	for _, object := range objects {
		s.line(`govc permissions.set -principal "$%s" -role %s -propagate=%t %s`,
			principal, role.name, propagate, quote(globEscapes.Replace(object)))
	}
}

// addAccount asks for a further account, and lets it read.
func (s *roleScript) addAccount(principal, whose string, server bootstrap.VCenter) {
	s.line("# %s names the account %s.", principal, whose)
	s.line(`: "${%s:?set it to NAME@DOMAIN}"`, principal)
	s.grantReading(principal, server)
}

func (s *roleScript) grantReading(principal string, server bootstrap.VCenter) {
	datacenters, above := datacenterPaths(server)
	s.grant(principal, readOnly, false, above...)
	s.grant(principal, readOnly, true, datacenters...)
}

func (s *roleScript) readers(server bootstrap.VCenter) {
	s.line("\nexport GOVC_URL=%s", quote("https://"+server.HostPort()+"/sdk"))
	s.line("# Read hosts, tags and VMs, including those that could be taken for a node.")
	s.grantReading("ACCOUNT", server)
	if server.AddonCredentialsFile != "" {
		s.addAccount("READER", "of kubeadm-vsphere itself", server)
	}
}

func (s *roleScript) volumes(server bootstrap.VCenter) {
	s.line("# Volumes. Each of these roles includes Read-only, which it replaces where it is set.")
	s.create(rootRole, vmRole, datastoreRole)
	s.grant("ACCOUNT", rootRole, false, "/")
	if server.AddonCredentialsFile != "" {
		s.create(policyRole)
		s.grant("READER", policyRole, false, "/")
	}

	folders, whole := grantableFolders(server)
	s.grant("ACCOUNT", vmRole, true, folders...)
	s.line("# To keep volumes off some datastores, set %s on each of the others instead of their datacenter.", datastoreRole.name)
	datacenters, _ := datacenterPaths(server)
	for _, datacenter := range datacenters {
		if slices.Contains(whole, datacenter) {
			s.line("# The datacenter then needs %s, since its top VM folder takes no permission.", vmRole.name)
			s.create(datacenterRole)
			s.grant("ACCOUNT", datacenterRole, true, datacenter)
		} else {
			s.grant("ACCOUNT", datastoreRole, true, datacenter)
		}
	}
}

// grantableFolders puts its datacenter in place of a top VM folder: vCenter takes no permission on a datacenter's own folders.
func grantableFolders(server bootstrap.VCenter) (folders, datacenters []string) {
	for _, folder := range server.Folders {
		if datacenter := datacenterOfFolder(folder); path.Clean("/"+folder) == datacenter+"/vm" {
			datacenters = append(datacenters, datacenter)
		} else {
			folders = append(folders, folder)
		}
	}
	return folders, datacenters
}

func datacenterOfFolder(folder string) string {
	datacenter, _, _ := strings.Cut(strings.TrimPrefix(folder, "/")+"/", "/vm/")
	return path.Clean("/" + datacenter)
}

// datacenterPaths derives a vCenter's datacenters from cluster.yaml alone, and the folders above them.
func datacenterPaths(server bootstrap.VCenter) (datacenters, above []string) {
	for _, folder := range server.Folders {
		datacenters = append(datacenters, datacenterOfFolder(folder))
	}
	for _, written := range server.Datacenters {
		switch {
		case slices.ContainsFunc(datacenters, func(known string) bool { return path.Base(known) == written }):
		case strings.HasPrefix(written, "Datacenter:"):
			datacenters = append(datacenters, written)
		default:
			datacenters = append(datacenters, path.Clean("/"+written))
		}
	}
	for _, folder := range datacenters {
		for path.IsAbs(folder) && folder != "/" {
			folder = path.Dir(folder)
			above = append(above, folder)
		}
	}
	return sortedSet(datacenters), sortedSet(above)
}

// globEscapes keeps govc from taking a name for a pattern.
var globEscapes = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, `\`, "%5c")

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
