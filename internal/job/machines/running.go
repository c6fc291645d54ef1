package machines

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// What the running cluster has to say about the work.

// NodeOn returns the Node that is bound to a VM, or whose kubelet ran there. It is nil if there is none, or no cluster.
func NodeOn(objects *kube.Snapshot, vm *bootstrap.VM) *corev1.Node {
	if objects == nil {
		return nil
	}
	for i := range objects.Nodes {
		if node := &objects.Nodes[i]; identity.IsVM(node, vm.UUID) || identity.KubeletRunsOn(node, vm.UUID) {
			return node
		}
	}
	return nil
}

// PowerOnKinds is what a snapshot must hold for [CheckPowerOn].
func PowerOnKinds() []kube.Kind { return []kube.Kind{kube.Nodes, kube.VolumeAttachments} }

// CheckPowerOn refuses a VM that has left the cluster, or whose volumes the cluster may have given to another node.
// volumes are the first-class disks on it, and objects is nil if the cluster cannot be read.
func CheckPowerOn(vm *bootstrap.VM, volumes []bootstrap.Disk, objects *kube.Snapshot) bootstrap.Findings {
	held := lists.Map(volumes, func(disk bootstrap.Disk) string { return disk.File })
	node := NodeOn(objects, vm)
	if node != nil && len(held) == 0 {
		held = lists.Map(objects.AttachmentsOf(node.Name), kube.VolumeName)
	}
	refuse := func(why, fix string) bootstrap.Findings {
		return bootstrap.Findings{checks.PowerOnUnsafe.Finding(vm.Name,
			fmt.Sprintf("stays powered off, since %s and it still has volumes attached: %s", why, term.List(held)), fix)}
	}
	switch outOfService := fencing.OutOfService(node) != nil; {
	case outOfService && len(held) > 0:
		return refuse("its Node is out of service", "run `kubeadm-vsphere recover "+node.Name+"`, which waits until they are free")
	case outOfService:
		return bootstrap.Findings{checks.NodeOutOfService.Finding(node.Name, "is out of service, and takes no pods when its VM is back",
			"then run `kubeadm-vsphere recover --undo "+node.Name+"`")}
	case len(held) > 0 && objects == nil:
		return refuse("the cluster cannot be asked whether its Node is out of service",
			"if you know that no other node has taken them over, power it on in vCenter")
	case node == nil && objects != nil:
		return bootstrap.Findings{checks.PowerOnUnsafe.Finding(vm.Name,
			"stays powered off, since it has no Node: if it was removed, its kubelet would register again",
			"run `kubeadm-vsphere remove "+vm.Name+" --destroy`, and it is made anew; if it has never joined, power it on in vCenter")}
	}
	return nil
}

// CheckCluster holds the work against the cluster's Nodes. objects is nil if a new cluster is about to be started.
func (w *Work) CheckCluster(objects *kube.Snapshot) (findings bootstrap.Findings) {
	for _, vm := range w.New {
		if vm.Cloned != nil && NodeOn(objects, vm.Cloned) != nil {
			findings = append(findings, checks.HostKeyUnknown.Finding(vm.Name,
				"has joined the cluster before its host key was taken, and any of its pods could now publish another",
				"run `kubeadm-vsphere remove "+vm.Name+" --destroy`, and it is made anew"))
		}
	}
	if unasked := w.unasked(); objects == nil && len(unasked) > 0 {
		findings = append(findings, checks.ClusterExists.Finding(w.facts.Cluster.Name,
			"has VMs that cluster.yaml no longer covers, and on which the cluster may be, so no new one is started: "+term.List(unasked),
			"put the folders, pools and counts back; to start over and lose what is on those VMs, then run `kubeadm-vsphere down`"))
	}
	return findings
}

// unasked lists the cluster's VMs that are not in the plan, and are not known to be workers.
func (w *Work) unasked() []string {
	cluster, paths := w.facts.Cluster, strays(w.facts.Topology, w.facts.Site)
	for _, vm := range w.Surplus {
		isWorker := cluster.PoolOf(vm.Name) != nil && !w.isControlPlane(vm)
		if !isWorker && !cluster.Unfinished(vm) && !slices.Contains(w.staying, vm) {
			paths = append(paths, vm.Path)
		}
	}
	return paths
}

// CheckReplace refuses a VM that cannot be made anew.
func CheckReplace(cluster *bootstrap.Cluster, topology *bootstrap.Topology, vm *bootstrap.VM) bootstrap.Findings {
	if !cluster.Made(vm) {
		return bootstrap.Findings{NotOurs(cluster, vm, "replaced",
			"run `kubeadm-vsphere remove` for its node and take the VM out of the cluster's folders; `up` then makes one in its place")}
	}
	census := takeCensus(cluster, topology, nil)
	wanted := slices.ContainsFunc(census.pools, func(pool members) bool { return pool.Machines != nil && slices.Contains(pool.wanted(), vm) })
	switch {
	case !wanted:
		return bootstrap.Findings{checks.ChangeUnsupported.Finding(vm.Name,
			"is beyond its pool's count, or in no pool with machines, so nothing would take its place",
			"run `kubeadm-vsphere remove "+vm.Name+" --destroy`")}
	case census.isOnlyControlPlane(cluster, vm):
		return bootstrap.Findings{checks.EtcdQuorum.Finding(vm.Name, "is the only control plane, so the cluster would go with it",
			"raise its pool's count to 3 and run `kubeadm-vsphere up` first")}
	}
	return nil
}

// CheckDestroy refuses a VM with a disk that it was not made with, and that no drain would free.
func CheckDestroy(vm *bootstrap.VM, foreign []bootstrap.Disk, objects *kube.Snapshot) bootstrap.Findings {
	var files []string
	for _, disk := range foreign {
		if objects.VolumeOn(disk) == "" {
			files = append(files, disk.File)
		}
	}
	if len(files) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.RemoveUnsafe.Finding(vm.Name,
		fmt.Sprintf("destroying %s would delete disks that it was not made with, and that no PersistentVolume names: %s",
			vm.Path, term.List(files)),
		"detach them in vCenter, and keep their files (govc device.remove -vm PATH -keep DISK)")}
}

// CheckEndpoint refuses to destroy the one VM to which the endpoint's name leads. resolved holds that name's addresses.
func CheckEndpoint(cluster *bootstrap.Cluster, vm *bootstrap.VM, resolved []netip.Addr) bootstrap.Findings {
	own := lists.Map(vm.Mark.NICs, func(nic bootstrap.MarkedNIC) netip.Addr { return nic.Address.Addr() })
	for _, held := range vm.NetworkAddresses() {
		own = append(own, held.IP)
	}
	elsewhere := func(ip netip.Addr) bool { return !slices.Contains(own, ip) }
	// A virtual address moves by itself, and remove judges an endpoint that is the node's own address.
	if cluster.ControlPlane.Address().IsValid() || len(resolved) == 0 || slices.ContainsFunc(resolved, elsewhere) {
		return nil
	}
	return bootstrap.Findings{checks.RemoveUnsafe.Finding(vm.Name,
		fmt.Sprintf("the API server is reached at %s, which resolves to this VM alone", cluster.ControlPlane.Host()),
		"point that name at a load balancer or another control plane first")}
}

// Unpruned has a warning for each VM that is kept because nobody has asked for its removal.
func (w *Work) Unpruned() bootstrap.Findings {
	return lists.Map(w.Surplus, func(vm *bootstrap.VM) bootstrap.Finding {
		return checks.Drift.Finding(vm.Name, "is a VM beyond its pool's count or in no pool, and it stays",
			"`kubeadm-vsphere up --prune` removes its node and destroys it")
	})
}
