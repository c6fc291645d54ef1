package apply

import (
	"context"
	"errors"
	"maps"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// compareNodeIDs keeps vsphere-nodes, through which recover finds the VM of a Node that is gone.
func (c *comparison) compareNodeIDs(ctx context.Context) error {
	if !c.Nodes {
		return nil
	}
	stored, err := c.live.NodeIDs()
	if err != nil {
		return err
	}
	set := kube.NodeIDs{}
	for _, planned := range c.Plan.Nodes {
		// A new VM under an old name must not hide the VM that still holds the volumes.
		if stored[planned.Name] == "" || !c.hasAttachments(planned.Name) {
			set[planned.Name] = planned.ProviderID
		}
	}
	for _, node := range c.live.Nodes {
		if uuid := identity.BoundUUID(&node); uuid != "" {
			set[node.Name] = bootstrap.ProviderID(uuid)
		}
	}
	drop, err := c.staleNodeIDs(ctx, stored, set)
	if err != nil {
		return err
	}

	wanted := maps.Clone(stored)
	wanted.Update(set, drop)
	if maps.Equal(stored, wanted) {
		return nil
	}
	action := Update
	if _, err := c.live.ConfigMap(kube.Namespace, kube.NodeIDsName); errors.Is(err, kube.ErrNotFound) {
		action = Create
	}
	c.add(Change{Action: action, Subject: "ConfigMap " + kube.Namespace + "/" + kube.NodeIDsName, Diff: valueDiff("", stored, wanted),
		Bookkeeping: true, do: func(ctx context.Context, gate *change.Gate) error {
			return c.client.UpdateNodeIDs(ctx, gate, set, drop...)
		}})
	return nil
}

func (c *comparison) hasAttachments(node string) bool {
	return slices.ContainsFunc(c.live.VolumeAttachments, func(a storagev1.VolumeAttachment) bool { return a.Spec.NodeName == node })
}

// staleNodeIDs lists the entries that neither a Node nor an attachment names, and whose VM no vCenter has.
func (c *comparison) staleNodeIDs(ctx context.Context, stored, set kube.NodeIDs) ([]string, error) {
	var names, uuids []string
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if uuid, ok := bootstrap.ParseProviderID(stored[name]); ok && set[name] == "" && c.live.Node(name) == nil && !c.hasAttachments(name) {
			names, uuids = append(names, name), append(uuids, uuid)
		}
	}
	if len(names) == 0 || c.FindVMs == nil {
		return nil, nil
	}
	found, err := c.FindVMs(ctx, uuids...)
	if err != nil {
		return nil, err
	}
	var vms []bootstrap.VM
	for _, inventory := range found.VCenters {
		vms = slices.Concat(vms, inventory.VMs, inventory.Others)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		uuid, _ := bootstrap.ParseProviderID(stored[name])
		return slices.ContainsFunc(vms, func(vm bootstrap.VM) bool { return bootstrap.SameUUID(vm.UUID, uuid) })
	}), nil
}
