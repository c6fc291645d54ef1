//go:build realbin

package apply_test

import (
	"path/filepath"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestNodesFollowThePlan(t *testing.T) {
	s := newSite(t)
	workers := func(settings string) {
		s.configure(`pools: [{name: cp, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"], ` + settings + `}]`)
	}
	marks := func(node string) string {
		return s.get("Node "+node, "{.metadata.labels} {range .spec.taints[*]}{.key}={.value} {end}")
	}
	ids := func() kube.NodeIDs {
		ids, err := s.client.NodeIDs(s.Context())
		s.must(err)
		return ids
	}
	cp1, w1, w2 := s.providerID("cp-1"), s.providerID("w-1"), s.providerID("w-2")

	s.step("a pool's labels and taints join those of others", func(s *site) {
		s.kubectl("", "label", "node", "w-1", "team=blue")
		workers(`labels: {node-role.kubernetes.io/worker: "", tier: gold}, taints: [{key: dedicated, value: batch, effect: NoSchedule}]`)
		equal(s, s.apply().diff("Node w-1"), "+label node-role.kubernetes.io/worker=\n+label tier=gold\n+taint dedicated=batch:NoSchedule\n")
		equal(s, marks("w-1"), `{"node-role.kubernetes.io/worker":"","team":"blue","tier":"gold"} node.kubernetes.io/not-ready= dedicated=batch `)
		equal(s, ids(), kube.NodeIDs{"cp-1": cp1, "w-1": w1, "w-2": w2})
	})
	s.step("they go again, also from a Node that registered with them, but not once changed by hand", func(s *site) {
		s.create(`{apiVersion: v1, kind: Node, metadata: {name: w-2, labels: {tier: gold}},
  spec: {providerID: "` + w2 + `", taints: [{key: dedicated, value: batch, effect: NoSchedule}]}}`)
		s.kubectl("", "label", "--overwrite", "node", "w-1", "tier=silver")
		workers("")
		s.apply()
		equal(s, marks("w-1"), `{"team":"blue","tier":"silver"} node.kubernetes.io/not-ready= `)
		equal(s, marks("w-2"), ` node.kubernetes.io/not-ready= `)
	})
	s.step("a new VM may join, but a Node of its name on another VM is left alone", func(s *site) {
		const elsewhere = "vsphere://42000000-0000-0000-0000-000000000099"
		s.must(s.vcenter.AddVM(vcsim.VM{Path: folder + "/w-3", NICs: vcsim.On("k8s", "192.0.2.23/24")}))
		s.addNode("w-3", elsewhere)
		workers("labels: {tier: gold}")
		r := s.apply()
		s.wantText(r.finding("provider-id-wrong"), "w-3 is bound to "+elsewhere)
		s.wantText(r.diff("ConfigMap kubeadm-vsphere/join"), "+node w-3=", "192.0.2.23")
		equal(s, s.get("Node w-3", "{.metadata.labels}"), "")
		equal(s, ids()["w-3"], elsewhere)
		published, err := joinconfig.Fetch(s.Context(), s.client)
		s.must(err)
		equal(s, len(published.Members), 4)
	})
	s.step("an entry stays while a Node, an attachment or a VM is left", func(s *site) {
		stays := func(why string, args ...string) {
			s.Helper()
			s.apply(args...)
			if ids()["w-2"] != w2 {
				s.Fatalf("the entry is %q although %s", ids()["w-2"], why)
			}
		}
		s.must(s.vcenter.DeleteVM(folder + "/w-2"))
		stays("the Node exists")

		s.kubectl("", "delete", "node", "w-2")
		s.create(`{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: held},
  spec: {attacher: csi.vsphere.vmware.com, nodeName: w-2, source: {persistentVolumeName: data}}}`)
		stays("an attachment names it")
		s.must(s.vcenter.AddVM(vcsim.VM{Path: folder + "/w-2", UUID: "42000000-0000-0000-0000-000000000002",
			NICs: vcsim.On("k8s", "192.0.2.22/24")}))
		stays("the attachment is the old VM's")
		s.must(s.vcenter.DeleteVM(folder + "/w-2"))

		s.kubectl("", "delete", "volumeattachment", "held")
		s.must(s.vcenter.AddVM(vcsim.VM{Path: "/dc2/vm/attic/old", UUID: w2[len("vsphere://"):], PoweredOff: true}))
		stays("the VM is in another datacenter")

		s.must(s.vcenter.DeleteVM("/dc2/vm/attic/old"))
		topology := filepath.Join(s.dir, "topology.yaml")
		s.command("", "discover", "--save", topology)
		stays("vCenter was not asked", "--topology", topology)
		equal(s, s.apply().diff("ConfigMap kubeadm-vsphere/vsphere-nodes"), "-w-2="+w2+"\n")
		equal(s, len(ids()), 3)
	})
}
