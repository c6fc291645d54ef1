package importer

import (
	"strings"
	"testing"
)

const inTreeFile = `[Global]
user = "k8s@sso.example"
password = "` + password + `"
insecure-flag = 1
[VirtualCenter "VC.example.com"]
datacenters = "east, west"
port = 8443
[Workspace]
server = "VC.example.com"
datacenter = east
folder = "k8s/prod"
default-datastore = shared
[Labels]
zone = k8s-zone
`

func TestAnInTreeFileGivesTheScopeAndAsksForAClusterID(t *testing.T) {
	o := imported(t, "vsphere.conf", inTreeFile)
	o.has(`{vcenters: [{server: vc.example.com, port: 8443, insecure: true, datacenters: [east, west], folders: [/east/vm/k8s/prod]}],
  zones: null, csi: null}`)
	o.reports("in-tree-provider", "vsphere.conf")
	o.reports("key-not-in-effect", "labels")
	o.reports("not-imported", "the login for vc.example.com", "[Workspace] default-datastore")
	o.reports("value-needed", "name", "kubernetesVersion", "controlPlane.endpoint", "pools[0].vms", "pools[1].vms", "csi.clusterID")
	if !strings.Contains(o.text, "# NEEDED: is not in these sources; add it, for example name: prod\nname: \"\"") {
		t.Errorf("the missing name is not marked:\n%s", o.text)
	}
}

func TestTheProvidersRulesBecomeTheNetwork(t *testing.T) {
	o := imported(t, "vsphere.conf", `
global: {thumbprint: "`+strings.Repeat("ab", 20)+`", insecure-flag: true, soapRoundtripCount: 5}
vcenter: {a: {server: 192.0.2.5, ipFamily: [ipv6, ipv4]}}
labels: {region: r, zone: z}
nodes:
  internalNetworkSubnetCidr: 192.0.2.7/24
  internalVmNetworkName: k8s
  externalNetworkSubnetCidr: 203.0.113.0/24
  excludeInternalNetworkSubnetCidr: 192.0.2.100/32
  excludeExternalNetworkSubnetCidr: 203.0.113.9/32
`)
	o.has(`
vcenters: [{server: 192.0.2.5, folders: [], thumbprint: "AB` + strings.Repeat(":AB", 19) + `"}]
zones: {regionCategory: r, zoneCategory: z}
network: {nodeSubnets: [192.0.2.0/24], externalSubnets: [203.0.113.0/24], excludeSubnets: [192.0.2.100/32]}`)
	o.reports("key-not-in-effect", "global.insecure-flag")
	o.reports("not-imported", "internalVmNetworkName", "excludeExternalNetworkSubnetCidr", "global.soapRoundtripCount")
	o.reports("value-needed", "name", "kubernetesVersion", "controlPlane.endpoint", "pools[0].vms", "pools[1].vms",
		"vcenters[0].folders", "network.serviceSubnets")
}

const csiFile = `[Global]
cluster-id = " Prod\t007 "
cluster-distribution = kubeadm
[VirtualCenter "vc.example.com"]
user = "csi@sso.example"
password = "` + password + `"
migration-datastore-url = "ds:///vmfs/volumes/1/"
[netpermissions "A"]
ips = "192.0.2.0/24"
rootsquash
`

func TestTheClusterIDIsKeptByteForByte(t *testing.T) {
	for written, want := range map[string]string{
		`" Prod\t007 "`: " Prod\t007 ", "007": "007", "no": "no", "”x”": "”x”",
		"a\u202eb": "a\u202eb", `"1e3"`: "1e3", "\u00a0x": "\u00a0x",
	} {
		o := imported(t, "csi-vsphere.conf", "[Global]\ncluster-id = "+written+"\n")
		o.has(`{"csi": {"clusterID": ` + string(encode(want)) + `}}`)
		if strings.Contains(o.text, "\u202e") || strings.Contains(o.text, "clusterID: \u00a0") {
			t.Errorf("%q is printed bare", written)
		}
	}
}

func TestTheDriversOtherSectionsPassThrough(t *testing.T) {
	imported(t, "csi-vsphere.conf", csiFile).has(`
csi:
  clusterID: " Prod\t007 "
  sections:
    Global: {cluster-distribution: kubeadm}
    VirtualCenter "vc.example.com": {migration-datastore-url: "ds:///vmfs/volumes/1/"}
    NetPermissions "A": {ips: 192.0.2.0/24, rootsquash: "true"}`)
}

func TestTheDriversTopologyKeysStayAsTheyAre(t *testing.T) {
	const provider = "global: {server: vc.example.com}\nlabels: {region: r, zone: z}\n"
	for labels, want := range map[string]string{
		"": `{zones: {regionCategory: r, zoneCategory: z}, csi: {clusterID: c, topology: {disabled: true}}}`,
		"[Labels]\ntopology-categories = z,row": `{zones: {regionCategory: r, zoneCategory: z},
			csi: {clusterID: c, topology: {categories: [z, row]}}}`,
		"[Labels]\nregion = r2\nzone = z2\n[TopologyCategory \"z2\"]\nlabel = topology.kubernetes.io/zone": `{
			zones: {regionCategory: r2, zoneCategory: z2},
			csi: {clusterID: c, topology: {regionLabel: failure-domain.beta.kubernetes.io/region, zoneLabel: topology.kubernetes.io/zone}}}`,
	} {
		imported(t, "vsphere.conf", provider, "csi-vsphere.conf", "[Global]\ncluster-id = c\n"+labels+"\n").has(want)
	}
}

func TestAClusterIDInTheConfigMapStaysThere(t *testing.T) {
	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: vsphere-csi-cluster-id}\ndata: {clusterID: made-up}\n"
	imported(t, "id.yaml", configMap, "csi-vsphere.conf", "[Global]\nport = 443\n").
		has(`csi: {clusterID: made-up, clusterIDInConfigMap: true}`)

	both := imported(t, "id.yaml", configMap, "csi-vsphere.conf", "[Global]\ncluster-id = written\n")
	both.has(`csi: {clusterID: written}`)
	if !strings.Contains(both.text, "the driver stops when it finds both") {
		t.Errorf("two IDs are not reported:\n%s", both.text)
	}
}

func TestSettingsThatWorkTodayAreNotCalledIneffective(t *testing.T) {
	for subject, text := range map[string][]string{
		"NSX": {
			"vcenter: {a: {server: vc}}\nnsxt: {host: nsx, password: " + password + "}\nloadBalancer: {size: SMALL}",
			"[VirtualCenter \"vc\"]\n[NSXT]\npassword = " + password + "\n[Route]\nrouter-path = /t1",
		},
		`[VirtualCenter "vc"] targetvSANFileShareDatastoreURLs`: {"[VirtualCenter \"vc\"]\n" +
			"targetvSANFileShareDatastoreURLs = ds:///vmfs/volumes/vsan:1/"},
	} {
		for _, file := range text {
			o := imported(t, "vsphere.conf", file)
			o.reports("key-not-in-effect")
			o.reports("not-imported", subject)
		}
	}
}

func TestSingleQuotesAreKeptAndPointedOut(t *testing.T) {
	o := imported(t, "vsphere.conf", "[VirtualCenter \"vc\"]\ndatacenters = 'east'")
	o.has(`vcenters: [{server: vc, folders: [], datacenters: ["'east'"]}]`)
	if !strings.Contains(o.text, "takes for part of the name") {
		t.Errorf("the quotes are not pointed out:\n%s", o.text)
	}
}

func TestAnUnderscoreInAKeyIsNotBlamedOnTheValue(t *testing.T) {
	err := New().AddFile("vsphere.conf", []byte("[Global]\ninsecure_flag = 1"))
	if err == nil || !strings.Contains(err.Error(), "keys with letters, digits and hyphens") {
		t.Errorf("got %v, want advice on keys", err)
	}
}
