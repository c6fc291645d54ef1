//go:build realbin

package apply_test

import "testing"

func TestThePodNetworkChangesOnlyOnRequest(t *testing.T) {
	const (
		flannel = "DaemonSet flannel-system/flannel"
		plugin  = "network: {plugin: flannel}"
		accept  = "--ignore-checks=pod-network-changed"
		other   = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-flannel-ds, namespace: kube-system}, spec: {
  selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {hostNetwork: true, containers: [{name: a, image: a, args: [--kube-subnet-mgr]}]}}}}`
	)
	s := newSite(t)
	s.step("not on a cluster without podCIDRs", func(s *site) {
		s.configure(plugin)
		s.refused("pod-network-mismatch", "made without a pod subnet")
	})
	s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{clusterName: prod, controlPlaneEndpoint: 192.0.2.100, networking: {podSubnet: 10.244.0.0/16}}"}}`)
	s.step("not beside another network", func(s *site) {
		s.create(other)
		s.refused("pod-network-conflict", "DaemonSet kube-system/kube-flannel-ds (Flannel)")
		s.kubectl("", "-n", "kube-system", "delete", "daemonset", "kube-flannel-ds")
	})
	s.step("not under pods that have addresses", func(s *site) {
		s.create("{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: kube-system}, spec: {containers: [{name: a, image: a}]}}")
		s.kubectl("", "-n", "kube-system", "patch", "pod", "web", "--subresource=status", "-p",
			`{"status": {"phase": "Running", "podIP": "10.88.0.2"}}`)
		s.refused("pod-network-changed", "serves 1 pod, such as kube-system/web")
	})
	s.step("in the place of one under manifests only on request", func(s *site) {
		s.write("cni.yaml", other)
		s.configure("{manifests: [cni.yaml], network: {podSubnets: [10.244.0.0/16]}}")
		s.apply()
		s.configure(plugin)
		s.refused("pod-network-changed", "in the place of DaemonSet kube-system/kube-flannel-ds")
		s.apply(accept)
		equal(s, []bool{s.has(flannel), s.has("DaemonSet kube-system/kube-flannel-ds")}, []bool{true, false})
		equal(s, s.apply().Changed, false)
	})
	s.step("never to other subnets", func(s *site) {
		s.configure("network: {plugin: flannel, podSubnets: [10.200.0.0/16]}")
		s.refused("pod-network-mismatch", "to [10.244.0.0/16]")
	})
	s.step("to another backend only on request", func(s *site) {
		s.configure("network: {plugin: flannel, flannel: {backend: host-gw}}")
		s.refused("pod-network-changed", "from vxlan on port 4799 to host-gw")
		s.wantText(s.apply(accept).diff(flannel), "config-sha256")
	})
	s.step("away only on request", func(s *site) {
		s.configure("network: {podSubnets: [10.244.0.0/16]}")
		s.refused("pod-network-changed", "would be removed")
		s.apply(accept)
		equal(s, s.has(flannel), false)
	})
}
