package importer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

const providerManifests = `apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {vc.example.com.username: k8s, vc.example.com.password: ` + password + `}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cloud}
data: {vsphere.conf: "vcenter: {site: {server: vc.example.com, datacenters: [dc]}}"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cpi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cpi}
spec:
  template:
    spec:
      hostAliases: [{ip: 192.0.2.5, hostnames: [vc.example.com]}]
      containers:
      - name: cpi
        image: gcr.io/cloud-provider-vsphere/cpi/release/manager:v1.28.0
        args: [--cloud-provider=vsphere, --v=4, --node-monitor-period, 9s]
        env:
        - {name: SKIP_NODE_DELETION, value: "true"}
        - {name: VSPHERE_PASSWORD, value: ` + password + `}
        - {name: https_proxy, value: "http://proxy.example:3128"}
        - {name: NO_PROXY, value: ".corp, 10.0.0.0/8"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast.ssd, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: csi.vsphere.vmware.com
mountOptions: [noatime]
parameters: {storagepolicyname: Gold, datastoreurl: "ds:///vmfs/volumes/1/"}
`

const kubeadmConfigMap = `apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.33.4,
    controlPlaneEndpoint: 'api.example:6443'}"
`

func TestManifestsGiveSettingsAndPatchesThatRender(t *testing.T) {
	o := imported(t, "all.yaml", providerManifests+"---\n"+kubeadmConfigMap)
	o.has(`
vcenters: [{server: vc.example.com, address: 192.0.2.5, datacenters: [dc], folders: []}]
httpProxy: {url: "http://proxy.example:3128", noProxy: [.corp, 10.0.0.0/8]}
csi: {storageClasses: [{name: fast.ssd, default: true, storagePolicy: Gold, reclaimPolicy: Delete, volumeBindingMode: Immediate}]}`)
	o.reports("image-registry-gone", "cpi")
	o.reports("not-imported", "Secret login", "DaemonSet /cpi", "VSPHERE_PASSWORD", "all.yaml")

	cluster := o.completed()
	plan, _ := bootstrap.NewPlan(cluster, &bootstrap.Topology{VCenters: []bootstrap.Inventory{{Server: "vc.example.com"}}})
	built, err := bundle.Build(plan)
	if err != nil {
		t.Fatalf("%v\n%s", err, o.text)
	}
	for _, want := range []string{
		"--node-monitor-period=9s", "name: SKIP_NODE_DELETION",
		"datastoreurl: ds:///vmfs/volumes/1/", "- noatime", "allowVolumeExpansion: false",
	} {
		if !strings.Contains(string(built.Files["addons.yaml"]), want) {
			t.Errorf("addons.yaml lacks %q", want)
		}
	}
}

func uuid(n int) string { return fmt.Sprintf("4210aabb-ccdd-eeff-0011-%012d", n) }

func nodeObject(name string, n int, labels, taints string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Node
metadata: {name: %s, labels: {kubernetes.io/os: linux, %s}}
spec: {taints: [%s]}
status:
  nodeInfo: {systemUUID: %s}
  addresses: [{type: InternalIP, address: "2001:db8::%d"}, {type: InternalIP, address: 192.0.2.%[5]d}]
`, name, labels, taints, strings.ToUpper(bootstrap.SwapUUID(uuid(n))), n)
}

func liveCluster(t *testing.T, find Finder) outcome {
	t.Helper()
	objects, err := kube.ParseDump("dump", []byte(kubeadmConfigMap+
		nodeObject("cp.corp", 1, `node-role.kubernetes.io/control-plane: ""`, "{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}")+
		nodeObject("w1", 2, "team: a, rack: '1'", "{key: node.kubernetes.io/unschedulable, effect: NoSchedule}")+
		nodeObject("w2", 3, "team: a, rack: '2'", "")+
		nodeObject("w3", 4, "", "{key: gpu, effect: NoSchedule}")))
	if err != nil {
		t.Fatal(err)
	}
	m := New()
	if err := m.AddCluster(t.Context(), objects); err != nil {
		t.Fatal(err)
	}
	m.AddVCenter(bootstrap.VCenter{Server: "vc.example.com", Port: 443})
	if err := m.FindVMs(t.Context(), find); err != nil {
		t.Fatal(err)
	}
	return finish(t, m)
}

func TestLiveNodesArePinnedAndPooled(t *testing.T) {
	o := liveCluster(t, func(context.Context, bootstrap.VCenter, []byte, []string) (vms []bootstrap.VM, _ error) {
		for i, path := range []string{"/dc/vm/k8s/CP [1]", "/dc/vm/k8s/a/worker", "/dc/vm/k8s/b/worker", "/dc/vm/gpu/g"} {
			address := bootstrap.Address{IP: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), Bits: 24}
			vms = append(vms, bootstrap.VM{Path: path, Name: path[strings.LastIndex(path, "/")+1:], UUID: uuid(i + 1),
				NICs: []bootstrap.NIC{{Virtual: true, Addresses: []bootstrap.Address{address}}}})
		}
		return vms, nil
	})
	o.has(`
vcenters: [{server: vc.example.com, folders: [/dc/vm/gpu, /dc/vm/k8s]}]
network: {nodeSubnets: [192.0.2.0/24]}
pools:
- {name: control-plane, role: control-plane, vms: ['CP \[1]']}
- {name: workers, role: worker, vms: [worker], labels: {team: a}}
- {name: workers-2, role: worker, vms: [g], taints: [{key: gpu, effect: NoSchedule}]}
nodes:
- {vm: "CP [1]", name: cp.corp, ips: [192.0.2.1]}
- {vm: /dc/vm/k8s/a/worker, name: w1, ips: [192.0.2.2]}
- {vm: /dc/vm/k8s/b/worker, name: w2, ips: [192.0.2.3]}
- {vm: g, name: w3, ips: [192.0.2.4]}`)
	o.reports("value-needed")
	o.reports("not-imported", "Node labels")
	o.reports("not-checked", "DaemonSet", "Deployment", "StorageClass", "kube-vip", "kubelet-config")
	o.says("not-checked", "StorageClass", "the dump holds no StorageClass", "add it to the dump")
}

func TestWithoutVCenterTheVMsNamesAreAskedFor(t *testing.T) {
	o := liveCluster(t, func(context.Context, bootstrap.VCenter, []byte, []string) ([]bootstrap.VM, error) {
		return nil, errors.New("no route")
	})
	o.reports("value-needed", "nodes", "vcenters[0].folders")
	o.says("not-checked", "vc.example.com", "no route", "import again once vCenter answers")
	if !strings.Contains(o.text, "vc.example.com could not be read;") || !strings.Contains(o.text, "vm: cp.corp") {
		t.Errorf("want the unread vCenter, and the Node's name for its VM:\n%s", o.text)
	}
}
