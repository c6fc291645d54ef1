package lab

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// PlainInit makes a cluster with kubeadm alone, as one that kubeadm-vsphere has never seen, and connects to it.
// It has no cloud provider and no --node-ip: a kubelet takes the address that DNS has for its name.
// Changes are merged into its ClusterConfiguration, which is v1beta3 before 1.31 and v1beta4 from then on.
func (l *Lab) PlainInit(t T, node *Node, changes ...string) {
	t.Helper()
	release := strings.TrimSpace(node.Run(t, "kubeadm", "version", "-o", "short"))
	api := "kubeadm.k8s.io/v1beta4"
	if version.MustParseGeneric(release).LessThan(version.MajorMinor(1, 31)) {
		api = "kubeadm.k8s.io/v1beta3"
	}
	cluster := fmt.Sprintf("{apiVersion: %s, kind: ClusterConfiguration, kubernetesVersion: %s, "+
		"controlPlaneEndpoint: %q, networking: {podSubnet: %s}}",
		api, release, Endpoint, PodSubnet)
	node.WriteFile(t, "kubeadm.yaml", strings.Join([]string{
		fmt.Sprintf("apiVersion: %s\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: %s}\n", api, node.IP),
		MergeYAML(t, cluster, changes...),
		plainComponents,
	}, "---\n"))
	node.Run(t, "kubeadm", "init", "--config", "kubeadm.yaml")
	l.Connect(t, node)
}

// plainComponents repeats what cluster.yaml says for nodes that share one machine.
const plainComponents = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 1Mi, imagefs.available: 1Mi}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
`

// PlainJoin adds a worker with kubeadm alone.
func (l *Lab) PlainJoin(t T, controlPlane, worker *Node) {
	t.Helper()
	worker.Run(t, strings.Fields(controlPlane.Run(t, "kubeadm", "token", "create", "--print-join-command"))...)
}
