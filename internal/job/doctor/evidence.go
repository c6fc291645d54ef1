package doctor

import (
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// evidenceIndex gives each dead node only its own objects and VMs. A judgement searches
// all that it is given, which for every node of a lost site would take quadratic time.
type evidenceIndex struct {
	recorded kube.NodeIDs
	leases   map[string][]coordinationv1.Lease
	// vms holds, by BIOS UUID, an inventory of one VM and its host for each VM that has it.
	vms map[string][]bootstrap.Inventory
	now time.Time
}

func (d *diagnosis) indexEvidence() evidenceIndex {
	index := evidenceIndex{
		recorded: d.recordedIDs(), leases: map[string][]coordinationv1.Lease{}, vms: map[string][]bootstrap.Inventory{}, now: d.now,
	}
	for i, lease := range d.objects.Leases {
		if lease.Namespace == corev1.NamespaceNodeLease {
			index.leases[lease.Name] = d.objects.Leases[i : i+1]
		}
	}
	for _, inventory := range d.topology.VCenters {
		hosts := map[string][]bootstrap.Host{}
		for i, host := range inventory.Hosts {
			hosts[host.Path] = inventory.Hosts[i : i+1]
		}
		vms := slices.Concat(inventory.VMs, inventory.Others)
		for i, vm := range vms {
			uuid := strings.ToLower(vm.UUID)
			index.vms[uuid] = append(index.vms[uuid], bootstrap.Inventory{Server: inventory.Server, VMs: vms[i : i+1], Hosts: hosts[vm.Host]})
		}
	}
	return index
}

// of returns enough to tell whether recover would refuse. node is nil if the Node is gone.
func (index evidenceIndex) of(name string, node *corev1.Node, attachments []*storagev1.VolumeAttachment) *fencing.Evidence {
	objects, topology := &kube.Snapshot{Leases: index.leases[name]}, &bootstrap.Topology{}
	for _, attachment := range attachments {
		objects.VolumeAttachments = append(objects.VolumeAttachments, *attachment)
	}
	uuid, _ := bootstrap.ParseProviderID(index.recorded[name])
	if node != nil {
		objects.Nodes, uuid = []corev1.Node{*node}, identity.BoundUUID(node)
	}
	for _, spelling := range identity.Spellings(uuid) {
		topology.VCenters = append(topology.VCenters, index.vms[spelling]...)
	}
	return &fencing.Evidence{Name: name, Cluster: objects, Recorded: index.recorded[name], Topology: topology, Now: index.now}
}
