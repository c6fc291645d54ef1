package importer

import (
	"fmt"
	"testing"
)

func configMap(namespace, name, key, text string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {%s: %q}}\n",
		namespace, name, key, text)
}

// mounting is an addon that mounts the ConfigMap of that name at /etc/cloud.
func mounting(kind, container, name string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {namespace: kube-system, name: addon}, spec: {template: {spec: {
  volumes: [{name: c, configMap: {name: %s}}], containers: [{%s, volumeMounts: [{name: c, mountPath: /etc/cloud}]}]}}}}
`, kind, name, container)
}

const providerContainer = "name: cpi, image: cloud-provider-vsphere, args: [--cloud-config=/etc/cloud/csi-vsphere.conf]"

func TestOtherProgramsFilesInADumpArePassedOver(t *testing.T) {
	o := imported(t, "dump.yaml", configMap("monitoring", "prometheus", "prometheus.yml", "global:\n  scrape_interval: 15s\n")+
		configMap("rook", "ceph", "config", "[global]\nmon host = 192.0.2.9\n")+
		configMap("tenant", "kubeadm-config", "ClusterConfiguration", clusterHead+"clusterName: tenant"))
	o.has(`name: ""`)
	o.reports("key-not-in-effect")
	o.reports("not-imported", "dump.yaml")
}

func TestOnlyTheLatestKubeletConfigMapCounts(t *testing.T) {
	old := configMap("kube-system", "kubelet-config-1.22", "kubelet", kubeletHead+"maxPods: 22\npodPidsLimit: 22") +
		configMap("kube-system", "kubelet-config-1.23", "kubelet", kubeletHead+"maxPods: 23")
	imported(t, "dump.yaml", old).has(`kubelet: {maxPods: 23}`)
	imported(t, "dump.yaml", old+configMap("kube-system", "kubelet-config", "kubelet", kubeletHead+"failSwapOn: false")).
		has(`kubelet: {failSwapOn: false}`)
}

func TestALeftoverConfigMapDoesNotComeBeforeTheMountedOne(t *testing.T) {
	o := imported(t, "dump.yaml", configMap("kube-system", "backup", "vsphere.conf", "global: {server: old.example}")+
		configMap("kube-system", "live", "csi-vsphere.conf", "global: {server: vc.example}")+mounting("DaemonSet", providerContainer, "live"))
	o.has(`vcenters: [{server: vc.example, folders: []}]`)
	o.reports("key-not-in-effect", "vsphere.conf")
}

func TestAFileThatBothAddonsMountIsReadForBoth(t *testing.T) {
	imported(t, "dump.yaml", configMap("kube-system", "shared", "csi-vsphere.conf",
		"[Global]\ncluster-id = c\n[Nodes]\ninternal-vm-network-name = k8s\n")+
		mounting("DaemonSet", providerContainer, "shared")+mounting("Deployment", "name: vsphere-csi-controller", "shared"),
	).has(`{csi: {clusterID: c}, network: {nodeNetwork: k8s}}`)
}

func TestProviderOptionsThatTheBundleCannotServeAreReported(t *testing.T) {
	o := imported(t, "cpi.yaml", mounting("DaemonSet", `name: cpi, image: cloud-provider-vsphere, envFrom: [{secretRef: {name: s}}],
  args: [--kubeconfig=/etc/kubernetes/controller-manager.conf, --use-service-account-credentials],
  env: [{name: SSL_CERT_DIR, value: /certs}, {name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: s, key: proxy}}}]`, "none"))
	o.has(`patches: null`)
	o.reports("not-imported", "DaemonSet kube-system/addon", "--kubeconfig",
		"--use-service-account-credentials", "SSL_CERT_DIR", "HTTPS_PROXY", "envFrom")
}

func TestTheOlderMarkOfADefaultClassCounts(t *testing.T) {
	imported(t, "class.yaml", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: csi.vsphere.vmware.com,
  metadata: {name: a, annotations: {storageclass.beta.kubernetes.io/is-default-class: "true"}}}`,
	).has(`csi: {storageClasses: [{name: a, default: true, reclaimPolicy: Delete, volumeBindingMode: Immediate}]}`)
}
