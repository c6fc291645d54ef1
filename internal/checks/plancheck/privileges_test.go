package plancheck

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestPrivilegesAreNeededOnlyWhereTheDriverWorks(t *testing.T) {
	const shared, boot, isos, bastion = "/dc1/datastore/shared", "/dc1/datastore/boot", "/dc1/datastore/isos", "/dc1/vm/bastion"
	// deny adds one host's boot disk and a second shared datastore, and takes a privilege away on some objects.
	deny := func(classOn string, objects ...string) func(site) {
		return func(s site) {
			s.found.Datastores = append(s.found.Datastores,
				bootstrap.Datastore{Name: "boot", Path: boot, URL: "ds:///boot/"}, bootstrap.Datastore{Name: "isos", Path: isos, URL: "ds:///isos/"})
			s.found.Hosts[0].Datastores = append(s.found.Hosts[0].Datastores, "ds:///boot/", "ds:///isos/")
			s.found.Hosts[1].Datastores = append(s.found.Hosts[1].Datastores, "ds:///isos/")
			s.CSI.StorageClasses[0].Datastore = classOn
			for _, object := range objects {
				s.found.MissingPrivileges = append(s.found.MissingPrivileges,
					bootstrap.MissingPrivileges{Object: object, Privileges: []string{"Some.Privilege"}})
			}
		}
	}
	const finding = " privilege-missing k8s-addons@vsphere.local"
	runScenarios(t, "air-gapped", []scenario{
		{"a boot disk", deny("", boot), "", ""},
		{"a shared datastore beside another", deny("", boot, isos), "warning" + finding, "on " + isos + ", so"},
		{"every shared datastore", deny("", isos, shared), "error" + finding, isos + ", " + shared},
		{"the datastore of a class", deny("isos", isos), "error" + finding, isos},
		{"a node", func(s site) { deny("", s.vm("w-1").Path)(s) }, "error" + finding, "/w-1"},
		{"a VM of no pool", func(s site) {
			s.found.VMs = append(s.found.VMs, bootstrap.VM{Name: "bastion", Path: bastion})
			deny("", bastion)(s)
		}, "info vm-skipped bastion", ""},
	})
}
