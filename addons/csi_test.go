package addons_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const (
	zones       = "zones: {regionCategory: k8s-region, zoneCategory: k8s-zone}\n"
	twoVCenters = zones + `
vcenters:
  - {server: east.example.com, folders: [/east/vm/prod], insecure: true}
  - {server: west.example.com, folders: [/west/vm/prod], thumbprint: "` + thumbprint + `"}
`
)

func csiFile(t *testing.T, keys string) string {
	t.Helper()
	cluster := load(t, keys)
	secrets, err := addons.Secrets(cluster, slices.Repeat([]bootstrap.Account{{User: `LAB\svc`, Password: "pw"}}, len(cluster.VCenters)))
	must(t, err)
	return string(secrets[1].Data["csi-vsphere.conf"])
}

func TestControllerReplicasFitTheControlPlanes(t *testing.T) {
	controlPlanes := []string{"cp-1", "cp-2", "cp-3", "cp-4", "cp-5"}
	for count, want := range map[int]int32{1: 1, 2: 2, 3: 3, 5: 3} {
		equal(t, *buildPlan(t, planOf(t, load(t, "csi: {}"), controlPlanes[:count]...)).controller().Replicas, want)
	}
}

func TestDriverFileForOneVCenter(t *testing.T) {
	equal(t, csiFile(t, zones+`
csi:
  clusterID: prod-7f3a
  sections:
    Snapshot: {global-max-snapshots-per-block-volume: "5"}
    NetPermissions "nodes": {ips: 192.0.2.0/24, permissions: READ_ONLY}
    VirtualCenter "vc.example.com": {targetvSANFileShareClusters: domain-c8}`), `[Global]
cluster-id = "prod-7f3a"
thumbprint = "`+thumbprint+`"

[Labels]
topology-categories = "k8s-region,k8s-zone"

[NetPermissions "nodes"]
ips = "192.0.2.0/24"
permissions = "READ_ONLY"

[Snapshot]
global-max-snapshots-per-block-volume = "5"

[VirtualCenter "vc.example.com"]
datacenters = "/dc1"
password = "pw"
port = "443"
targetvSANFileShareClusters = "domain-c8"
thumbprint = "`+thumbprint+`"
user = "LAB\\svc"
`)
}

func TestDriverFileKeepsTrustApartForSeveralVCenters(t *testing.T) {
	file := readINI(t, csiFile(t, twoVCenters+"csi: {}"))

	equal(t, file.Global.Thumbprint, "")
	equal(t, *file.VirtualCenter["east.example.com"],
		driverVCenter{User: `LAB\svc`, Password: "pw", Port: "443", Datacenters: "/east", Insecure: true})
	equal(t, *file.VirtualCenter["west.example.com"],
		driverVCenter{User: `LAB\svc`, Password: "pw", Port: "443", Datacenters: "/west", Thumbprint: thumbprint})
}

func TestTheSyncerTrustsEachOfSeveralVCentersOrIsWarnedOf(t *testing.T) {
	withCA := strings.Replace(twoVCenters, `thumbprint: "`+thumbprint+`"`, "caFile: ca.pem", 1)
	for keys, want := range map[string]struct {
		folder   string
		warnings []string
	}{
		withCA + "csi: {}":      {folder: "/etc/vsphere-ca"},
		twoVCenters + "csi: {}": {warnings: []string{"thumbprint-unused west.example.com"}},
		"csi: {}\nvcenters: [{server: vc, folders: [/dc1/vm/prod], caFile: ca.pem}]": {},
	} {
		b := build(t, keys, "ca.pem", certificate(t))
		syncer := b.controller().Template.Spec.Containers[1]
		equal(t, []string{syncer.Name, env(syncer)["SSL_CERT_DIR"]}, []string{"vsphere-syncer", want.folder})
		equal(t, b.checks(), want.warnings)
	}
	equal(t, build(t, twoVCenters).checks(), nil)
}

func TestEveryLeaderInTheControllerIsReplacedWithinSeconds(t *testing.T) {
	var electing []string
	for _, container := range build(t, "csi: {}").controller().Template.Spec.Containers {
		if i := slices.Index(container.Args, "--leader-election"); i >= 0 {
			electing = append(electing, container.Name)
			equal(t, container.Args[i+1:i+4],
				[]string{"--leader-election-lease-duration=15s", "--leader-election-renew-deadline=10s", "--leader-election-retry-period=2s"})
		}
	}
	equal(t, electing, []string{"vsphere-syncer", "csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter"})
}

func TestDatacentersFollowFromClusterYAMLAlone(t *testing.T) {
	for fields, want := range map[string]string{
		"folders: [/emea/dc1/vm/a, /emea/dc1/vm/b, /dc2/vm]":   "/dc2,/emea/dc1",
		"folders: [/dc1/vm/vm/prod]":                           "/dc1",
		"folders: [/dc1/vm/prod], datacenters: [dc1, spare]":   "/dc1,spare",
		"folders: [/sites/vm/dc1/vm/prod], datacenters: [dc1]": "/sites/vm/dc1",
	} {
		file := readINI(t, csiFile(t, "csi: {}\nvcenters: [{server: vc, "+fields+"}]"))
		equal(t, file.VirtualCenter["vc"].Datacenters, want)
	}
}

func TestTopologyInBothForms(t *testing.T) {
	const older = zones + "csi: {topology: {regionLabel: topology.kubernetes.io/region, zoneLabel: topology.kubernetes.io/zone}}"
	for keys, want := range map[string]driverLabels{
		"csi: {}": {},
		zones + "csi: {topology: {disabled: true}}": {},
		zones + "csi: {}":                       {Categories: "k8s-region,k8s-zone"},
		"csi: {topology: {categories: [rack]}}": {Categories: "rack"},
		older:                                   {Region: "k8s-region", Zone: "k8s-zone"},
	} {
		equal(t, readINI(t, csiFile(t, keys)).Labels, want)
		provisioner := build(t, keys).controller().Template.Spec.Containers[2]
		equal(t, provisioner.Name, "csi-provisioner")
		equal(t, slices.Contains(provisioner.Args, "--strict-topology"), want != driverLabels{})
	}
	equal(t, readINI(t, csiFile(t, older)).TopologyCategory["k8s-zone"].Label, "topology.kubernetes.io/zone")
}

func TestClusterIDIsInOnePlaceOnly(t *testing.T) {
	const configMap = "ConfigMap vmware-system-csi/vsphere-csi-cluster-id"
	const inFile, inConfigMap = "csi: {clusterID: prod}", "csi: {clusterID: prod, clusterIDInConfigMap: true}"

	equal(t, readINI(t, csiFile(t, inFile)).Global.ClusterID, "prod")
	equal(t, build(t, inFile).find(configMap) == nil, true)
	equal(t, readINI(t, csiFile(t, inConfigMap)).Global.ClusterID, "")
	equal(t, get[corev1.ConfigMap](build(t, inConfigMap), configMap).Data, map[string]string{"clusterID": "prod"})
}

func TestStorageClasses(t *testing.T) {
	b := build(t, `
csi:
  storageClasses:
    - {name: gold, default: true, storagePolicy: Gold policy, reclaimPolicy: Retain}
    - {name: fast, datastore: fast, fsType: xfs}`)

	gold, fast := get[storagev1.StorageClass](b, "StorageClass gold"), get[storagev1.StorageClass](b, "StorageClass fast")
	equal(t, gold.Parameters, map[string]string{"storagepolicyname": "Gold policy"})
	equal(t, gold.Annotations, map[string]string{"storageclass.kubernetes.io/is-default-class": "true"})
	equal(t, *gold.ReclaimPolicy, "Retain")
	equal(t, fast.Parameters, map[string]string{"datastoreurl": "ds:///vmfs/volumes/dc1-fast/", "csi.storage.k8s.io/fstype": "xfs"})
	equal(t, *fast.VolumeBindingMode, "WaitForFirstConsumer")
}

func TestWhatTheDriverWouldIgnoreOrStopAtIsRefused(t *testing.T) {
	for keys, want := range map[string]string{

		"csi: {storageClasses: [{name: a, datastore: fsat}]}": `no host of a node mounts a datastore "fsat"`,

		twoVCenters + "csi: {storageClasses: [{name: a, datastore: fast}]}": "/east/datastore/fast, /west/datastore/fast",

		`csi: {sections: {Global: {query-limt: "5"}}}`:             "query-limit",
		`csi: {sections: {Global: {query-limit: many}}}`:           "must be a whole number",
		`csi: {sections: {NetPermissions "a": {permissions: rw}}}`: "must be READ_WRITE, READ_ONLY or NO_ACCESS",

		zones + "csi: {topology: {regionLabel: a.example/r, " +
			"zoneLabel: topology.kubernetes.io/zone}}": "does not start with the label a.example/r",
	} {
		_, err := addons.Build(planOf(t, load(t, keys)))
		wantWrongInput(t, err, want)
	}
}
