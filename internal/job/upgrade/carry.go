package upgrade

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// carrySettings brings cluster.yaml's changes, removals included, into what kubeadm-config is to be.
func (p *planner) carrySettings() error {
	if p.Templates == nil || p.next == nil {
		return nil
	}
	before, err := p.lastApplied()
	if err != nil {
		return err
	}
	update, err := p.next.Update(before, p.wanted)
	p.Repairs.carries = err == nil && len(update.Changes()) > 0
	if err != nil {
		return err
	}
	return p.keepEncryption()
}

// keepEncryption is for API servers that have a key file of which kubeadm-config does not know. kubeadm would start them without it.
func (p *planner) keepEncryption() error {
	args := p.next.Args(controlplane.APIServer)
	servers := lists.Filter(p.staticPods(), func(pod staticPod) bool { return pod.Component == controlplane.APIServer })
	encrypting := lists.Filter(servers, func(pod staticPod) bool { return slices.Contains(pod.Args(), controlplane.Encryption) })
	switch {
	case len(encrypting) == 0 || args.Has(wellknown.EncryptionFlag):
		return nil
	case len(encrypting) == len(servers):
		p.Repairs.carries = true
		return p.next.SetArgs(controlplane.APIServer, append(args, controlplane.Encryption))
	}
	p.add(checks.EncryptionUnsafe.Finding("--"+wellknown.EncryptionFlag,
		"is in "+encrypting[0].place+" and not on every control plane, so the upgrade could neither keep nor drop it",
		"put kubernetesVersion back, let `kubeadm-vsphere up` finish turning encryption on, and then upgrade"))
	return nil
}

// lastApplied says which of kubeadm-config's settings are cluster.yaml's: by the cluster's record, or else by a control plane's.
func (p *planner) lastApplied() (*controlplane.Config, error) {
	record, found, err := applied.ReadCluster(p.objects)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(p.Files, func(f *Files) bool { return f.record.ControlPlane.ClusterConfiguration != "" }); !found && at >= 0 {
		record.Config = p.Files[at].record.ControlPlane
	}
	return record.Config.Config()
}
