package plancheck

import (
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestAStorageClassIsJudgedByItsParameters(t *testing.T) {
	const shared, fsType = "ds:///vmfs/volumes/dc1-shared/", "csi.storage.k8s.io/fstype"
	type parameters = map[string]string
	ofType := func(kind string) func(site) { return func(s site) { s.found.Datastores[0].Type = kind } }
	for _, c := range []struct {
		name       string
		parameters parameters
		change     func(site)
		want, says string
	}{
		{name: "a shared datastore", parameters: parameters{"datastoreurl": shared + " "}},
		{name: "a datastore of one zone", parameters: parameters{"datastoreurl": "ds:///b/"},
			change: func(s site) { s.found.Hosts[1].Datastores = []string{"ds:///b/"} }},
		{name: "a URL without its last slash", parameters: parameters{"DatastoreURL": strings.TrimSuffix(shared, "/")},
			want: "error datastore-not-shared", says: "use one of: " + shared + " (shared)"},

		{name: "a policy", parameters: parameters{"storagepolicyname": "k8s-standard"}},
		{name: "a policy in other letters", parameters: parameters{"storagePolicyName": "K8s-Standard"},
			want: "error storage-policy-not-found", says: `write "k8s-standard"`},
		{name: "a policy that only the second vCenter has", parameters: parameters{"storagepolicyname": "Gold"}, change: func(s site) {
			s.topology.VCenters = append(s.topology.VCenters, bootstrap.Inventory{Server: "second", StoragePolicies: []string{"Gold"}})
		}},
		{name: "policies that were not read", parameters: parameters{"storagepolicyname": "Gold"},
			change: func(s site) { s.found.StoragePolicies = nil }, want: "info not-checked", says: "StorageProfile.View"},

		{name: "files on vSAN", parameters: parameters{fsType: "nfs4", "datastoreurl": shared}, change: ofType("vsan")},
		{name: "files on VMFS", parameters: parameters{fsType: "nfs4", "datastoreurl": shared}, change: ofType("VMFS"),
			want: "warning file-volumes-without-vsan", says: `"shared" is of the type VMFS`},
		{name: "files with no vSAN at all", parameters: parameters{fsType: "nfs"}, change: ofType("NFS"),
			want: "warning file-volumes-without-vsan", says: "no datastore of the nodes' hosts"},
		{name: "files in a topology without types", parameters: parameters{fsType: "nfs4", "datastoreurl": shared}},
		{name: "files on another cluster's vSAN", parameters: parameters{fsType: "nfs4", "datastoreurl": "ds:///vmfs/volumes/vsan:52a1/"},
			want: "info not-checked"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := loadSite(t, "highly-available")
			if c.change != nil {
				c.change(s)
			}
			plan, _ := bootstrap.NewPlan(s.Cluster, s.topology)
			ours := storagev1.StorageClass{Provisioner: "csi.vsphere.vmware.com", Parameters: c.parameters}
			foreign := storagev1.StorageClass{Provisioner: "example.com/other", Parameters: c.parameters}
			var got, text string
			for _, f := range StorageClasses(plan, ours, foreign) {
				got, text = got+string(f.Severity)+" "+f.Check, f.Message+"\n"+f.Fix
			}
			if got != c.want || !strings.Contains(text, c.says) {
				t.Errorf("got %q, want %q that says %q:\n%s", got, c.want, c.says, text)
			}
		})
	}
}
