package doctor

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestAHealthyClusterHasNothingToReport(t *testing.T) {
	diagnose(t, []fault{
		{name: "with cluster.yaml", stage: func(*site) {}},
		{name: "without cluster.yaml or an account", stage: func(s *site) { s.clusterYAML = ""; s.t.Setenv("VSPHERE_PASSWORD", "") }},
		{name: "with a systemUUID in vCenter's byte order and upper case", stage: func(s *site) {
			s.worker.Status.NodeInfo.SystemUUID = strings.ToUpper(workerUUID)
		}},
		{name: "with a template of the same UUID", stage: func(s *site) {
			s.must(s.sim.AddVM(vcsim.VM{Path: "/dc1/vm/prod/golden", UUID: workerUUID, Template: true}))
		}},
		{name: "with a copy in a datacenter that the provider does not search", stage: func(s *site) {
			s.clusterYAML = ""
			s.must(s.sim.AddVM(vcsim.VM{Path: "/North, Hall 2/vm/w-1", UUID: workerUUID, PoweredOff: true}))
		}},
		{name: "with a guest that reports its long name", stage: func(s *site) {
			s.clusterYAML += "nodeNames: vm\n"
			s.editWorkerVM(func(vm *vcsim.VM) { vm.Hostname = "w-1.example.com" })
		}},
	})
}

func TestTheReportListsEachNodeBesideItsOwnVM(t *testing.T) {
	s := newSite(t)
	s.addTwin()
	s.worker.Spec.ProviderID = "vsphere://" + twinUUID
	want := []ExaminedNode{
		{Name: "cp-1", Ready: true, VM: "/dc1/vm/prod/cp-1", Hostname: "cp-1", Power: bootstrap.PoweredOn},
		{Name: "w-1", Ready: true, VM: workerVM, Hostname: "w-1", Power: bootstrap.PoweredOn},
	}
	if diff := cmp.Diff(want, s.examine().Nodes); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestIdentityFaults(t *testing.T) {
	diagnose(t, []fault{
		{"bound to a namesake", func(s *site) { s.addTwin(); s.worker.Spec.ProviderID = "vsphere://" + twinUUID },
			all("error provider-id-wrong w-1"), all("is bound to VM "+twinVM, "runs on VM "+workerVM, "--provider-id=vsphere://"+workerUUID)},
		{"bound to the VM that it replaced", func(s *site) { s.worker.Spec.ProviderID = "vsphere://" + twinUUID },
			all("error provider-id-wrong w-1"), all("a VM that was not found (BIOS UUID " + twinUUID)},
		{"a bare prefix", func(s *site) {
			s.worker.Spec.ProviderID = "vsphere://"
		}, all("error provider-id-wrong w-1"), all("names no vSphere VM")},
		{"a swapped provider ID", func(s *site) {
			s.worker.Spec.ProviderID = "vsphere://02000142-0504-0706-0809-0a0b0c0d0e0f"
			taint(wellknown.TaintUninitialized, s.worker)
		}, all("error provider-id-wrong w-1"), all("guest's order")},
		{"joined without the external provider", func(s *site) {
			s.worker.Spec.ProviderID = ""
		}, all("error provider-id-missing w-1"), all("--cloud-provider=external")},
		{"a host name that differs from the Node's", func(s *site) {
			s.addTwin()
			s.worker.Spec.ProviderID = ""
			taint(wellknown.TaintUninitialized, s.worker)
			s.editWorkerVM(func(vm *vcsim.VM) { vm.Hostname = "w-1.example.com" })
		}, all("error node-uninitialized w-1"), all(`reports "w-1.example.com"`, "would take "+twinVM)},
		{"waiting for no known reason", func(s *site) {
			taint(wellknown.TaintUninitialized, s.worker)
		}, all("error node-uninitialized w-1"), all("kubectl annotate")},
		{"a VM of another folder", func(s *site) {
			s.must(s.sim.DeleteVM(workerVM))
			s.addTwin()
			s.worker = newNode("w-1", twinUUID, "203.0.113.21")
		}, all("error node-outside-scope w-1"), all(twinVM)},
		{"a datacenter that the provider does not search", func(s *site) {
			s.clusterYAML = ""
			s.must(s.sim.AddVM(vcsim.VM{Path: "/dc2/vm/w-2", UUID: twinUUID, NICs: vcsim.On("k8s", "192.0.2.22/24")}))
			s.moreNodes, s.csi = append(s.moreNodes, newNode("w-2", twinUUID, "192.0.2.22")), nil
		}, all("error node-outside-scope w-2"), all("add /dc2 to the datacenters in ConfigMap infra/cloud-config")},
		{"a live VM that the account cannot see", func(s *site) {
			s.must(s.sim.DeleteVM(workerVM))
		}, all("error node-outside-scope w-1"), all("not visible to this account")},
		{"a deleted VM", func(s *site) { s.must(s.sim.DeleteVM(workerVM)); setReady(s.worker, corev1.ConditionUnknown, "") },
			all("error provider-id-wrong w-1"), all("remove w-1 --vm-deleted")},
		{"a missing folder is one finding", func(s *site) {
			s.replace(&s.clusterYAML, "/dc1/vm/prod", "/dc1/vm/prd")
		}, all("error folder-not-found /dc1/vm/prd"), nil},
		{"a copy with the same UUID", func(s *site) { s.must(s.sim.AddVM(vcsim.VM{Path: "/dc1/vm/copy", UUID: workerUUID, PoweredOff: true})) },
			all("error uuid-duplicate w-1"), all("/dc1/vm/copy")},
		{"a namesake of a Node that has its provider ID", (*site).addTwin, nil, nil},
	})
}

func TestGuestFaults(t *testing.T) {
	diagnose(t, []fault{
		{"powered off", func(s *site) {
			s.must(s.sim.PowerOff(workerVM))
			setReady(s.worker, corev1.ConditionUnknown, "")
		}, all("error vm-powered-off w-1"), nil},
		{"host cut off", func(s *site) { s.must(s.sim.SetHostConnected("/dc1/host/a/esx-2", false)) }, all("error vm-unreachable w-1"), nil},
		{"no Tools", func(s *site) {
			taint(wellknown.TaintUninitialized, s.worker)
			s.editWorkerVM(func(vm *vcsim.VM) { vm.NoTools = true })
		}, all("error tools-not-running w-1"), nil},
		{"a stopped kubelet", func(s *site) { setReady(s.worker, corev1.ConditionUnknown, "Kubelet stopped posting node status.") },
			all("warning node-not-ready w-1"), all("stopped posting", "reset the VM")},
		{"a forgotten taint", func(s *site) {
			taint(corev1.TaintNodeOutOfService, s.worker)
		}, all("warning node-out-of-service w-1"), all("recover --undo w-1")},
	})
}

func TestAddressFaults(t *testing.T) {
	diagnose(t, []fault{
		{"the provider has no rule and takes the first NIC", func(s *site) {
			taint(wellknown.TaintUninitialized, s.worker)
			s.replace(&s.providerFile, "nodes: {internalNetworkSubnetCidr: 192.0.2.0/24}", "")
		}, all("error address-disagrees w-1"), all("--node-ip is 192.0.2.21", "chooses 198.51.100.21", "192.0.2.21/32")},
		{"an exclusion in the wrong dialect lets the virtual address win", func(s *site) {
			s.replace(&s.providerFile, "nodes: {", "nodes: {exclude-internal-network-subnet-cidr: 192.0.2.100/32, ")
			s.must(s.sim.UpdateVM("/dc1/vm/prod/cp-1", func(vm *vcsim.VM) { vm.NICs = vcsim.On("k8s", "192.0.2.100/32", "192.0.2.11/24") }))
		}, all("warning key-not-in-effect nodes.exclude-internal-network-subnet-cidr", "error address-disagrees cp-1"),
			all("chooses 192.0.2.100", "excludeInternalNetworkSubnetCidr")},
		{"only cluster.yaml has the rules", func(s *site) {
			s.omit = []kube.Kind{kube.ConfigMaps}
			s.worker.Annotations[kube.AnnotationNodeIP] = "198.51.100.21"
			taint(wellknown.TaintUninitialized, s.worker)
		}, all("error address-disagrees w-1"), all("by cluster.yaml the cloud provider chooses 192.0.2.21")},
		{"a control plane's lease has changed", func(s *site) {
			s.must(s.sim.UpdateVM("/dc1/vm/prod/cp-1", func(vm *vcsim.VM) { vm.NICs = vcsim.On("k8s", "192.0.2.57/24") }))
		}, all("error address-disagrees cp-1"), all("192.0.2.11, which VM", "reports 192.0.2.57", "etcd")},
		{"container interfaces hide the NIC", func(s *site) { s.editWorkerVM(func(vm *vcsim.VM) { vm.NICs = vcsim.On("", "10.244.1.1/24") }) },
			all("error address-missing w-1"), all("exclude-nics")},
		{"the provider wants IPv6", func(s *site) { s.replace(&s.providerFile, "datacenters:", "ipFamily: [ipv6], datacenters:") },
			all("error address-missing cp-1", "error address-missing w-1"), all("no ipv6 address")},
		{"two NICs and no node-ip", func(s *site) { s.worker.Annotations, s.cp.Annotations = nil, nil }, all("warning node-ip-unset w-1"), nil},
		{"cluster.yaml could not choose again", func(s *site) {
			s.replace(&s.clusterYAML, "network: {nodeSubnets: [192.0.2.0/24]}", "")
		}, all("warning address-ambiguous w-1"), nil},
	})
}

func TestEarlierChecksNeedNoClusterYAML(t *testing.T) {
	diagnose(t, []fault{
		{"disk.EnableUUID", func(s *site) {
			s.clusterYAML, s.worker.Name = "", "edge"
			s.editWorkerVM(func(vm *vcsim.VM) { vm.NoDiskUUID = true })
		}, all("error disk-uuid-off edge"), nil},
		{"the driver's own privileges, on nodes only", func(s *site) {
			s.clusterYAML = ""
			s.must(s.sim.AddVM(vcsim.VM{Path: "/dc1/vm/locked/w-1", NICs: vcsim.On("k8s", "203.0.113.21/24")}))
			s.must(s.sim.AddVM(vcsim.VM{Path: "/dc1/vm/locked/w-2", UUID: twinUUID, NICs: vcsim.On("k8s", "192.0.2.22/24")}))
			s.moreNodes = append(s.moreNodes, newNode("w-2", twinUUID, "192.0.2.22"))
		}, all("error privilege-missing " + csiUser), all("AddExistingDisk on /dc1/vm/locked/w-2 grant")},
		{"a zone that the provider cannot find", func(s *site) {
			s.clusterYAML, s.worker = "", nil
			s.providerFile += "labels: {region: region, zone: rack}"
			taint(wellknown.TaintUninitialized, s.cp)
		}, all("error zone-missing cp-1"), all("rack")},
	})
}

func TestVolumeFaults(t *testing.T) {
	dead := func(s *site) {
		s.attachments = all("{attached: true}")
		setReady(s.worker, corev1.ConditionUnknown, "")
	}
	const record = `{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere},
  data: {w-1: "vsphere://` + workerUUID + `"}}`
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-db},
  spec: {csi: {driver: csi.vsphere.vmware.com, volumeHandle: disk-1}}}`
	stuck := all("error volume-stuck w-1")
	diagnose(t, []fault{
		{"on a live node", func(s *site) {
			s.attachments, s.extra = all("{attached: true}"), all(volume)
			s.must(s.sim.AttachDisk(workerVM, "disk-1"))
		}, nil, nil},
		{"the VM is off", func(s *site) {
			dead(s)
			s.must(s.sim.PowerOff(workerVM))
		}, stuck, all("pv-db", "is powered off run `kubeadm-vsphere recover w-1`")},
		{"the VM still runs", dead, stuck, all("is running and may be writing", "power the VM off")},
		{"the VM is not found", func(s *site) { dead(s); s.must(s.sim.DeleteVM(workerVM)) }, stuck, all("--vm-deleted")},
		{"the host is lost", func(s *site) {
			dead(s)
			s.must(s.sim.SetHostConnected("/dc1/host/a/esx-2", false))
		}, stuck, all("--host-fenced esx-2")},
		{"the Node is gone", func(s *site) {
			dead(s)
			s.clusterYAML, s.worker, s.extra = "", nil, all(record)
			s.must(s.sim.PowerOff(workerVM))
		}, stuck, all("its Node is gone, and its VM " + workerVM + " is powered off")},
		{"the Node is gone, and cluster.yaml has its VM", func(s *site) {
			dead(s)
			s.worker, s.extra = nil, all(record)
			s.must(s.sim.PowerOff(workerVM))
		}, stuck, all("recover w-1")},
		{"a kubelet that reports a fault is not silent, also where vCenter is not read", func(s *site) {
			s.clusterYAML, s.omit, s.attachments = "", []kube.Kind{kube.ConfigMaps, kube.Secrets}, all("{attached: true}")
			setReady(s.worker, corev1.ConditionFalse, "PLEG is not healthy")
		}, all("warning not-checked vCenter", "warning node-not-ready w-1"), nil},
		{"the driver cannot detach", func(s *site) {
			s.attachments = all("{attached: true, detachError: {message: snapshot in the way}}")
		}, stuck, all("snapshot in the way")},
		{"a disk without an attachment", func(s *site) { s.extra = all(volume); s.must(s.sim.AttachDisk(workerVM, "disk-1")) },
			all("warning volume-stuck w-1"), all("has the disk of pv-db")},
	})
}

func TestDrift(t *testing.T) {
	diagnose(t, []fault{
		{"kubelet version", func(s *site) {
			s.worker.Status.NodeInfo.KubeletVersion = "v1.33.4"
		}, all("warning drift kubernetesVersion"), all("w-1 (v1.33.4)")},
		{"provider release", func(s *site) {
			s.replace(&s.providerPod().Containers[0].Image, "v1.34.0", "v1.33.1")
		}, all("warning drift infra/cloud"), all("runs v1.33.1")},
		{"pool labels and taints", func(s *site) {
			s.replace(&s.clusterYAML, "name: workers,", "name: workers, labels: {tier: gold}, taints: [{key: dedicated, effect: NoSchedule}],")
		}, all("warning drift w-1"), all("the label tier=gold, the taint dedicated")},
		{"a VM that never joined", func(s *site) { s.worker = nil }, all("warning drift pools"), all("have no Node: w-1")},
		{"cluster ID", func(s *site) { s.replace(&s.clusterYAML, "prod-1", "prod-2") }, all("warning drift csi.clusterID"), nil},
		{"zones turned on after the nodes joined", func(s *site) {
			s.providerFile += "labels: {region: region, zone: zone}"
			s.cp.Labels[corev1.LabelTopologyRegion], s.cp.Labels[corev1.LabelTopologyZone] = "eu", "eu-a"
		}, all("warning drift w-1", "warning drift zones"), all(`has no zone labels, and vCenter's tags say "eu" and "eu-a"`)},
		{"a VM that has moved to another zone", func(s *site) {
			s.providerFile += "labels: {region: region, zone: zone}"
			s.cp.Labels[corev1.LabelTopologyRegion], s.cp.Labels[corev1.LabelTopologyZone] = "eu", "eu-a"
			s.worker.Labels[corev1.LabelTopologyRegion], s.worker.Labels[corev1.LabelTopologyZone] = "eu", "eu-b"
		}, all("warning drift w-1", "warning drift zones"), all("move the VM back")},
		{"a Node without --node-ip on the other NIC", func(s *site) {
			s.worker.Annotations, s.worker.Status.Addresses[0].Address = nil, "198.51.100.21"
		}, all("warning node-ip-unset w-1", "warning drift w-1"), all("ips: [198.51.100.21]", "with the address 192.0.2.21")},
		{"the record of a replaced VM", func(s *site) {
			s.extra = all(`{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere},
  data: {w-1: "vsphere://` + twinUUID + `"}}`)
		}, all("warning drift w-1"), all("recover refuses")},
	})
}

func TestTheCallsToVCenterDoNotGrowWithTheNodes(t *testing.T) {
	for _, withFile := range []bool{true, false} {
		s := newSite(t)
		if !withFile {
			s.clusterYAML = ""
		}
		s.examine()
		few := s.sim.Usage().Calls
		for i, vm := range vcsim.Fleet("/dc1/vm/prod/w-x", 150, netip.MustParsePrefix("192.0.2.0/24")) {
			ip := fmt.Sprintf("192.0.2.%d", 101+i)
			vm.NICs = vcsim.On("k8s", ip+"/24")
			s.must(s.sim.AddVM(vm))
			s.moreNodes = append(s.moreNodes, newNode(fmt.Sprintf("w-x%d", i+1), s.sim.UUID(vm.Path), ip))
		}
		s.expect(s.examine(), nil)
		// The simulator answers in pages, so a few more calls fetch the next ones.
		if many := s.sim.Usage().Calls; many > few+5 {
			t.Errorf("with cluster.yaml: %t; %d calls for 2 nodes and %d for 152", withFile, few, many)
		}
	}
}
