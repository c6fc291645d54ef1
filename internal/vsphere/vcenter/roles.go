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
	var script strings.Builder
	script.WriteString(`# Run this as a vCenter administrator, with govc's login and trust variables set.
# ACCOUNT names the account of the cloud provider and the CSI driver.
# Give them one of their own: each role set here replaces the one that it has on that object.
: "${ACCOUNT:?set it to NAME@DOMAIN}"
`)
	for _, server := range cluster.VCenters {
		writeRoles(&script, cluster, server)
	}
	return script.String()
}

func writeRoles(script *strings.Builder, cluster *bootstrap.Cluster, server bootstrap.VCenter) {
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(script, format+"\n", args...) }
	grant := func(principal string, role role, propagate bool, objects ...string) {
		for _, object := range objects {
			line(`govc permissions.set -principal "$%s" -role %s -propagate=%t %s`,
				principal, role.name, propagate, quote(globEscapes.Replace(object)))
		}
	}
	datacenters, above := datacenterPaths(server)

	line("\nexport GOVC_URL=%s", quote("https://"+server.HostPort()+"/sdk"))
	line("# Read hosts, tags and VMs, including those that could be taken for a node.")
	grant("ACCOUNT", readOnly, false, above...)
	grant("ACCOUNT", readOnly, true, datacenters...)
	if server.AddonCredentialsFile != "" {
		line("# READER names the account of kubeadm-vsphere itself.")
		line(`: "${READER:?set it to NAME@DOMAIN}"`)
		grant("READER", readOnly, false, above...)
		grant("READER", readOnly, true, datacenters...)
	}
	if cluster.CSI == nil {
		return
	}

	line("# Volumes. Each of these roles includes Read-only, which it replaces where it is set.")
	create := func(roles ...role) {
		for _, role := range roles {
			line("govc role.ls %[1]s >/dev/null 2>&1 || govc role.create %[1]s %s", role.name, strings.Join(role.privileges, " "))
		}
	}
	create(rootRole, vmRole, datastoreRole)
	grant("ACCOUNT", rootRole, false, "/")
	if server.AddonCredentialsFile != "" {
		create(policyRole)
		grant("READER", policyRole, false, "/")
	}

	// vCenter takes no permission on a datacenter's own folders, such as vm and datastore.
	var whole []string
	for _, folder := range server.Folders {
		if datacenter := datacenterOfFolder(folder); path.Clean("/"+folder) == datacenter+"/vm" {
			whole = append(whole, datacenter)
		} else {
			grant("ACCOUNT", vmRole, true, folder)
		}
	}
	line("# To keep volumes off some datastores, set %s on each of the others instead of their datacenter.", datastoreRole.name)
	for _, datacenter := range datacenters {
		if slices.Contains(whole, datacenter) {
			line("# The datacenter then needs %s, since its top VM folder takes no permission.", vmRole.name)
			create(datacenterRole)
			grant("ACCOUNT", datacenterRole, true, datacenter)
		} else {
			grant("ACCOUNT", datastoreRole, true, datacenter)
		}
	}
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
