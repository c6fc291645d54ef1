package controlplane

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
)

// DefaultProxyMode is what no mode means. kubeadm writes it out from 1.37 on.
const DefaultProxyMode = "iptables"

// UpdateProxy is Update for kube-proxy's configuration. It also returns the live text with those changes, and no other.
func (c *Config) UpdateProxy(before, wanted, live string) (update Update, text string, err error) {
	for side, text := range map[**kyaml.Node]string{&update.Stock: "", &update.Before: before, &update.Wanted: wanted, &update.Live: live} {
		if *side, err = c.proxySettings(text); err != nil {
			return update, "", err
		}
	}
	// A field that cluster.yaml names is ours, also where it names the default.
	if named, err := parse("kubeProxy", []byte(wanted)); err == nil { // otherwise it is empty
		for _, d := range threeway.Diff(nil, named.YNode()) {
			remove(lookup(kyaml.NewRNode(update.Stock), d.Path[:len(d.Path)-1]...), d.Path[len(d.Path)-1])
		}
	}
	update.Merged = update.Merge()

	// The typed form is only for comparing: it has fields that an older kube-proxy does not know.
	document, err := parse("ConfigMap kube-system/kube-proxy", []byte(live))
	if err != nil {
		return update, "", err
	}
	for _, change := range update.Changes() {
		if last := len(change.Path) - 1; change.To == nil {
			remove(lookup(document, change.Path[:last]...), change.Path[last])
		} else if err := setOrNull(document, change.To, change.Path); err != nil {
			return update, "", err
		}
	}
	encoded, err := encode(document)
	return update, string(encoded), err
}

// setOrNull is set for a value that may be null, which means the default, as no key does.
func setOrNull(document *kyaml.RNode, value *kyaml.Node, path []string) error {
	if last := len(path) - 1; value.ShortTag() == kyaml.NodeTagNull {
		remove(lookup(document, path[:last]...), path[last])
		return nil
	}
	return set(document, kyaml.NewRNode(value).Copy(), path...)
}

// proxySettings returns a KubeProxyConfiguration as kubeadm would store it in this cluster.
func (c *Config) proxySettings(text string) (*kyaml.Node, error) {
	var typed kubeproxy.KubeProxyConfiguration
	if err := yaml.Unmarshal([]byte(text), &typed); err != nil {
		return nil, fmt.Errorf("kube-proxy's configuration cannot be read: %w", err)
	}
	typed.APIVersion, typed.Kind = "", ""
	anyAddress := netip.IPv4Unspecified()
	if first, _, _ := strings.Cut(c.Text("networking", "serviceSubnet"), ","); strings.Contains(first, ":") {
		anyAddress = netip.IPv6Unspecified()
	}
	typed.BindAddress = cmp.Or(typed.BindAddress, anyAddress.String())
	typed.ClusterCIDR = cmp.Or(typed.ClusterCIDR, c.Text("networking", "podSubnet"))
	typed.ClientConnection.Kubeconfig = cmp.Or(typed.ClientConnection.Kubeconfig, "/var/lib/kube-proxy/kubeconfig.conf")
	typed.Mode = cmp.Or(typed.Mode, DefaultProxyMode)
	tree, err := treeOf(typed)
	return tree.YNode(), err
}
