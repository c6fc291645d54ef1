package importer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const oldDriver = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: disks, namespace: kube-system}
spec:
  template:
    spec:
      containers:
      - name: csi-attacher
        image: quay.io/k8scsi/csi-attacher:v1.1.1
        args: [--v=4, --timeout=900s, --csi-address=$(ADDRESS), --leader-election-type=leases, --leader-election-lease-duration=9s]
        env: [{name: ADDRESS, value: /csi/csi.sock}]
      - name: driver
        image: gcr.io/cloud-provider-vsphere/csi/release/driver:v1.0.2
        env:
        - {name: X_CSI_MODE, value: controller}
        - {name: LOGGER_LEVEL, value: DEVELOPMENT}
        - {name: VSPHERE_PASSWORD, value: ` + password + `}
      - {name: csi-provisioner, args: [--default-fstype, xfs, --timeout=300s]}
      - {name: log-shipper}
`

func renderedAddons(t *testing.T, cluster *bootstrap.Cluster) []byte {
	t.Helper()
	plan, _ := bootstrap.NewPlan(cluster, &bootstrap.Topology{VCenters: []bootstrap.Inventory{{Server: "vc"}}})
	built, err := addons.Build(plan)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(built.YAML, []byte("\n---\n"), built.KubeVIP)
}

func TestTheDriversFlagsAndVariablesReachTheBundleOrAreNamed(t *testing.T) {
	o := imported(t, "all.yaml", oldDriver+"---\n"+kubeadmConfigMap, "csi-vsphere.conf", "[Global]\ncluster-id = a")
	o.reports("image-registry-gone", "disks")
	o.reports("not-imported", "StatefulSet kube-system/disks", "VSPHERE_PASSWORD", "container log-shipper",
		"csi-attacher: --leader-election-type", "csi-attacher: --leader-election-lease-duration")

	rendered, err := kube.ParseDump("addons.yaml", renderedAddons(t, o.completed()))
	if err != nil {
		t.Fatal(err)
	}
	driver := rendered.CSIController()
	got := map[string]string{}
	got["LOGGER_LEVEL"], _ = driver.Env("LOGGER_LEVEL")
	for name, flag := range map[string]string{"csi-attacher": "timeout", "csi-resizer": "timeout", "csi-provisioner": "default-fstype"} {
		i := slices.IndexFunc(driver.Pod.Containers, func(c corev1.Container) bool { return c.Name == name })
		got[name] = flagValues(&driver.Pod.Containers[i])[flag]
	}
	want := map[string]string{"LOGGER_LEVEL": "DEVELOPMENT", "csi-attacher": "900s", "csi-resizer": "300s", "csi-provisioner": "xfs"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheBundlesOwnAddonsNeedNoPatch(t *testing.T) {
	cluster, err := bootstrap.Parse("cluster.yaml", fmt.Appendf(nil, referenceCluster, 33))
	if err != nil {
		t.Fatal(err)
	}
	o := imported(t, "kubeadm.yaml", clusterHead+"kubernetesVersion: v1.33.4", "addons.yaml", string(renderedAddons(t, cluster)))
	o.has(`controlPlane: {endpoint: "192.0.2.100:6443", kubeVIP: true}`)
	if strings.Contains(o.text, "name: vsphere-csi") || strings.Contains(o.text, "KUBERNETES_SERVICE") {
		t.Errorf("a patch repeats what the bundle sets:\n%s", o.text)
	}
}

const kubeVIPMirror = `apiVersion: v1
kind: Pod
metadata: {name: kube-vip-cp-1, namespace: kube-system, ownerReferences: [{kind: Node, name: cp-1, controller: true}]}
spec:
  containers:
  - name: vip
    image: mirror.example/kube-vip:v0.8.0
    env:
    - {name: address, value: 192.0.2.100}
    - {name: vip_interface, value: ens192}
    - {name: cp_enable, value: "true"}
    - {name: vip_arp, value: "true"}
    - {name: vip_leaderelection, value: "true"}
    - {name: vip_leasename, value: plndr-cp-lock}
`

func TestKubeVIPIsTakenOverWhereTheBundlesDoesTheSame(t *testing.T) {
	o := imported(t, "kubeadm.yaml", clusterHead+"controlPlaneEndpoint: 192.0.2.100",
		"pods.yaml", kubeVIPMirror+nodeObject("cp-1", 100, "", ""))
	o.has(`{controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}, patches: null}`)
	o.says("not-imported", "kube-vip", "not carried: vip_interface", "/etc/kubernetes/manifests/kube-vip.yaml")
	o.says("value-needed", "nodes[0].ips", "virtual address", "own address")
}

func TestAnyOtherKubeVIPStaysAndIsNamed(t *testing.T) {
	for _, c := range []struct{ old, new, says string }{
		{"kind: Node", "kind: DaemonSet", "no static pod"},
		{"192.0.2.100", "192.0.2.101", "controlPlane.endpoint"},
		{"vip_arp", "bgp_enable", "it has bgp_enable"},
		{"vip_interface, value: ens192", `svc_enable, value: "true"`, "it has svc_enable"},
		{"plndr-cp-lock", "other", "lease"},
	} {
		o := imported(t, "kubeadm.yaml", clusterHead+"controlPlaneEndpoint: 192.0.2.100",
			"pod.yaml", strings.Replace(kubeVIPMirror, c.old, c.new, 1))
		o.has(`controlPlane: {endpoint: 192.0.2.100}`)
		o.says("not-imported", "kube-vip", c.says, "each new control plane")
	}
}

func TestTheBuiltInFlannelIsKept(t *testing.T) {
	cluster := imported(t, "all.yaml", kubeadmConfigMap, "csi-vsphere.conf", "[Global]\ncluster-id = a").completed()
	cluster.Network.Plugin, cluster.Network.Flannel.Backend = bootstrap.PluginFlannel, bootstrap.FlannelHostGW
	network := imported(t, "all.yaml", kubeadmConfigMap, "addons.yaml", string(renderedAddons(t, cluster))).completed().Network
	if network.Plugin != "flannel" || network.Flannel.Backend != "host-gw" {
		t.Errorf("got %+v", network)
	}
}
