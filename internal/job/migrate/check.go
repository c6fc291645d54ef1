// Package migrate moves a running cluster from the in-tree vSphere provider, or from none, to the external one.
//
// The order is what keeps every Node. The provider deletes a NotReady Node whose VM it cannot find, and
// without a provider ID it searches by name. So each Node gets its ID before the provider is installed, and
// a kubelet is switched only once the provider has shown that it finds that Node's VM.
package migrate

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const oldestMinor = 29

// CheckRelease refuses a cluster.yaml for a release that cannot be migrated.
func CheckRelease(cluster *bootstrap.Cluster) bootstrap.Findings {
	if cluster.Minor() >= oldestMinor {
		return nil
	}
	return bootstrap.Findings{checks.VersionSkew.Finding("kubernetesVersion",
		fmt.Sprintf("is %s, and a migration needs 1.%d or later", cluster.KubernetesVersion, oldestMinor),
		"upgrade with kubeadm first; `kubeadm-vsphere upgrade plan --to 1.29` says what that needs")}
}

// Check finds what would cost the cluster a Node, an address or a volume.
func Check(plan *bootstrap.Plan, objects *kube.Snapshot) (bootstrap.Findings, error) {
	for _, kind := range []kube.Kind{kube.Nodes, kube.Pods, kube.Volumes, kube.StorageClasses} {
		if err := objects.Unread(kind); err != nil {
			return nil, diag.WithFix(fmt.Errorf("%w, so it is not known that a migration is safe", err), "use an administrator's kubeconfig")
		}
	}
	config, err := controlplane.ReadConfig(objects)
	if err != nil {
		return nil, err
	}
	var findings bootstrap.Findings
	if running := config.Version(); running != nil && int(running.Minor()) != plan.Cluster.Minor() {
		findings = append(findings, checks.VersionSkew.Finding("kubernetesVersion",
			fmt.Sprintf("is %s in cluster.yaml, but the cluster is at v%s, and the provider's release must match the cluster's",
				plan.Cluster.KubernetesVersion, running),
			fmt.Sprintf("set it to v%s; migrate first, and upgrade afterwards", running)))
	}
	for _, component := range components {
		findings = append(findings, foreignProvider(config.Args(component).Value(flagProvider), controlplane.ConfigName)...)
	}
	choose := plan.Rules.Chooser()
	for i := range objects.Nodes {
		findings = append(findings, checkNode(plan, choose, &objects.Nodes[i])...)
	}
	return append(slices.Compact(findings), checkVolumes(plan.Cluster, objects)...), nil
}

func checkNode(plan *bootstrap.Plan, choose func(*bootstrap.VM) (internal, external []netip.Addr), node *corev1.Node) bootstrap.Findings {
	planned, ok := plan.Node(node.Name)
	if !ok {
		return bootstrap.Findings{checks.NodeOutsideScope.Finding(node.Name,
			"is a Node that cluster.yaml gives no VM, and the cloud provider deletes a Node whose VM it cannot find as soon as it is not Ready",
			"move its VM into the cluster's folders and a pool, or name it under nodes; if the VM is gone, delete the Node")}
	}
	if findings := identity.Mismatches(node, planned); len(findings) > 0 || HandedOver(node) {
		return findings
	}

	var findings bootstrap.Findings
	if !kube.Ready(node) {
		findings = append(findings, checks.NodeUnready.Finding(node.Name,
			"is not Ready, so the cloud provider would delete it at once if the addons' account could not see its VM",
			"make it Ready first, or check that account's rights and pass --ignore-checks "+checks.NodeUnready.ID))
	}
	for _, label := range [][2]string{{corev1.LabelTopologyRegion, planned.Zone.Region}, {corev1.LabelTopologyZone, planned.Zone.Zone}} {
		if have, tag := node.Labels[label[0]], label[1]; have != "" && tag != "" && have != tag {
			findings = append(findings, checks.ZoneDisagrees.Finding(node.Name,
				fmt.Sprintf("has the label %s=%s, which the cloud provider would change to the tag %s, and volumes and pods may depend on it",
					label[0], have, tag),
				"make the tag in vCenter agree with the label, or leave zones out of cluster.yaml"))
		}
	}
	_, kept := choose(planned.VM)
	if lost := lostExternalIPs(node, kept); len(lost) > 0 {
		findings = append(findings, checks.AddressDisagrees.As(bootstrap.SeverityWarning).Finding(node.Name,
			fmt.Sprintf("will lose the ExternalIP %v", lost), "if anything reads it, set network.externalSubnets in cluster.yaml"))
	}
	return findings
}

func lostExternalIPs(node *corev1.Node, kept []netip.Addr) (lost []netip.Addr) {
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeExternalIP && !slices.Contains(kept, ip) {
			lost = append(lost, ip)
		}
	}
	return lost
}

func foreignProvider(provider, place string) bootstrap.Findings {
	if slices.Contains([]string{"", inTree, external}, provider) {
		return nil
	}
	return bootstrap.Findings{checks.MigrateUnsafe.Finding("--"+flagProvider,
		fmt.Sprintf("is %s in %s, which is another cloud's provider", provider, place), "check that this is the cluster that you meant")}
}
