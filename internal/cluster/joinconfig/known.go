package joinconfig

import (
	"context"
	"errors"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

const providerConfigMap, providerConfigKey = "vsphere-cloud-config", "vsphere.conf"

// KnownNodes returns the nodes that a cluster knows, by their VM's UUID: those of
// its join configuration, and its other Nodes. What the account may not read is passed over.
func KnownNodes(ctx context.Context, client *kube.Client) (map[string]bootstrap.KnownNode, error) {
	published, err := Fetch(ctx, client)
	if errors.Is(err, ErrUnpublished) || errors.Is(err, errDamaged) {
		published = &Config{}
	} else if err != nil {
		return nil, err
	}
	rules, err := providerSubnets(ctx, client)
	if err != nil {
		return nil, err
	}
	objects, err := client.Read(ctx, kube.Nodes)
	if err != nil {
		return nil, err
	}
	return knownNodes(objects, published, rules), nil
}

// KnownToDump is KnownNodes for the Nodes of a dump.
func KnownToDump(objects *kube.Snapshot) map[string]bootstrap.KnownNode {
	return knownNodes(objects, &Config{}, nil)
}

func knownNodes(objects *kube.Snapshot, published *Config, rules []netip.Prefix) map[string]bootstrap.KnownNode {
	known := map[string]bootstrap.KnownNode{}
	add := func(uuid, name string, ips []netip.Addr) {
		for _, spelling := range identity.Spellings(uuid) {
			if spelling != "" {
				known[spelling] = bootstrap.KnownNode{Name: name, IPs: ips, Subnets: published.Network.NodeSubnets, Rules: rules}
			}
		}
	}
	for i := range objects.Nodes {
		node := &objects.Nodes[i]
		ips := append(kube.ProvidedIPs(node), kube.InternalIPs(node)...)
		switch {
		case node.Spec.ProviderID == "":
			add(identity.KubeletUUID(node), node.Name, ips)
		case !identity.Misbound(node):
			add(identity.BoundUUID(node), node.Name, ips)
		}
	}
	for _, member := range published.Members {
		add(member.UUID, member.Name, member.IPs)
	}
	return known
}

// providerSubnets returns the internal subnets of the cloud provider's address rules.
func providerSubnets(ctx context.Context, client *kube.Client) ([]netip.Prefix, error) {
	configMap, found, err := client.GetConfigMap(ctx, metav1.NamespaceSystem, providerConfigMap)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil || !found {
		return nil, err
	}
	config, err := cloudconfig.Parse(cloudconfig.Provider, providerConfigKey, []byte(configMap.Data[providerConfigKey]))
	if err != nil {
		return nil, nil // a file that the provider cannot read puts no rule in effect
	}
	return config.Rules.InternalSubnets, nil
}
