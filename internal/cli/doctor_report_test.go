package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// planted matches every name of plantedSite: zq is in no word, and "quorum" is one that the vocabulary has.
var planted = regexp.MustCompile(`(?i)zq|quorum|203\.0\.113|2a00|4299aaaa|([0-9a-f]{2}:){5}`)

const plantedCluster = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: zq-cluster
kubernetesVersion: v1.34.3
controlPlane: {endpoint: api.zq.test}
pools:
  - {name: zq-first, role: control-plane, vms: ["zq-cp*"]}
  - {name: zq-second, vms: ["zq-w*", quorum], labels: {zq: zq}}
zones: {regionCategory: zq-region, zoneCategory: zq-zone}
csi: {storageClasses: [{name: zq-class, storagePolicy: zq gold}]}
vcenters: [{server: %q, thumbprint: %q, folders: [/zq-dc/vm/zq folder, /zq-dc/vm/zq-absent]}]
`

const plantedObjects = `
apiVersion: v1
kind: Node
metadata: {name: zq-cp1, labels: {node-role.kubernetes.io/control-plane: ""}}
spec: {providerID: "vsphere://4299aaaa-0000-0000-0000-000000000001"}
status:
  addresses: [{type: InternalIP, address: 203.0.113.11}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3-zq, systemUUID: 4299aaaa-0000-0000-0000-000000000001, osImage: zqOS 9.4, kernelVersion: 6.1.0-zq}
---
apiVersion: v1
kind: Node
metadata: {name: zq-stranger}
spec: {providerID: "vsphere://4299aaaa-0000-0000-0000-000000000009"}
status: {conditions: [{type: Ready, status: "False", message: "zq-agent cannot reach 2a00:1450::9"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: kube-apiserver-zq-cp1, namespace: kube-system, labels: {component: kube-apiserver, tier: control-plane}}
spec: {nodeName: zq-cp1, containers: [{name: kube-apiserver, image: "zq.test/kube-apiserver:v1.34.3"}]}
status:
  phase: Pending
  containerStatuses: [{name: kube-apiserver, state: {waiting: {reason: ErrImagePull, message: "https://zq:zq@zq.test/zq-team denied"}}}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: zq-attachment}
spec: {attacher: csi.vsphere.vmware.com, nodeName: zq-cp1, source: {persistentVolumeName: zq-volume}}
status: {attached: false, attachError: {message: "Failed to lock the file [zq-store] zq-payroll/zq.vmdk"}}
`

func plantedSite(t *testing.T) *vcsim.Server {
	const host = "/zq-dc/host/zq-rack/zq-esx.zq.test"
	sim := vcsim.Run(t, vcsim.Config{
		VMs: []vcsim.VM{
			{Path: "/zq-dc/vm/zq folder/zq-cp1", UUID: "4299aaaa-0000-0000-0000-000000000001", Hostname: "zq-cp1.zq.test", Host: host,
				Datastore: "zq-store", Disks: []string{"zq-disk"}, NICs: vcsim.On("zq net", "203.0.113.11/24", "2a00:1450::11/64")},
			{Path: "/zq-dc/vm/zq folder/zq-w1", Host: host, NICs: vcsim.On("zq net", "203.0.113.21/24", "203.0.113.22/24")},
			{Path: "/zq-dc/vm/zq folder/quorum", Host: host, PoweredOff: true},
			{Path: "/zq-dc/vm/zq-other/zq-w1", Host: host},
		},
		Datastores: []vcsim.Datastore{{Path: "/zq-dc/datastore/zq-store"}},
		Tags:       map[string]map[string]string{"/zq-dc": {"zq-region": "zq-north"}, "/zq-dc/host/zq-rack": {"zq-zone": "zq-a"}},
		Accounts:   []vcsim.Account{{User: "zq-user@zq.test", Password: "the pool of zq"}},
	})
	t.Setenv("VSPHERE_USER", "zq-user@zq.test")
	t.Setenv("VSPHERE_PASSWORD", "the pool of zq")
	inFolder(t, map[string]string{"cluster.yaml": fmt.Sprintf(plantedCluster, sim.Address(), sim.Thumbprint())})
	return sim
}

// expectReport checks that report.yaml has these texts, and nothing that was planted.
func expectReport(t *testing.T, texts ...string) {
	t.Helper()
	report, err := os.ReadFile("report.yaml")
	must(t, err)
	for line := range strings.Lines(string(report)) {
		if planted.MatchString(line) {
			t.Errorf("not replaced: %s", line)
		}
	}
	for _, text := range texts {
		if !strings.Contains(string(report), text) {
			t.Errorf("the report lacks %q", text)
		}
	}
	t.Logf("%s", report)
}

func reportWithoutCluster(t *testing.T, more ...string) outcome {
	return run(t, append([]string{"doctor", "--kubeconfig", os.DevNull, "--report", "report.yaml"}, more...)...)
}

func TestDoctorReportsARunningClusterWithoutItsNames(t *testing.T) {
	sim := plantedSite(t)
	server := apistandin.Start(t, plantedObjects)
	plain := run(t, "doctor", "--kubeconfig", server.Kubeconfig)
	plain.expect(t, 1, "zq-stranger", "zq-payroll", "zq-team")

	reported := run(t, "doctor", "--kubeconfig", server.Kubeconfig, "--report", "report.yaml")
	reported.expectStdout(t, 1, plain.stdout)
	reported.expect(t, 1, "Wrote the report to report.yaml")
	expectReport(t, "kubelet: v1.34.3\n", `version: "8.0.3"`, "Failed to lock the file [datastore-", "is in ErrImagePull", "type: VMFS")
	if writes := len(server.Writes()) + len(sim.Writes()); writes > 0 {
		t.Errorf("doctor has made %d writes", writes)
	}
}

func TestDoctorReportsVCenterBeforeThereIsACluster(t *testing.T) {
	plantedSite(t)
	reportWithoutCluster(t).expect(t, 1, "error  vm-powered-off  quorum", "zq-absent")
	expectReport(t, "check: vm-powered-off", "check: address-ambiguous", "power: poweredOff", "- zones.zoneCategory")

	atSite(t, twoRacks(), "")
	reportWithoutCluster(t).expect(t, 2, "no kubeconfig names a cluster", "/dc1/vm/prod/cp-1")
	expectReport(t, "no kubeconfig names a cluster", "path: /dc-1/vm/folder-1/vm-1")
}

func TestDoctorReportsWhyVCenterCouldNotBeRead(t *testing.T) {
	const fault = `<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body><Fault><faultcode>ServerFaultCode</faultcode>` +
		`<faultstring>zq-sso has refused the pool of zq</faultstring></Fault></Body></Envelope>`
	failAt := func(method string) func(*testing.T, *vcsim.Server) {
		return func(_ *testing.T, sim *vcsim.Server) {
			sim.Inject(vcsim.Faults{Method: method, Reply: &vcsim.Reply{Status: http.StatusInternalServerError, Body: fault}})
		}
	}
	write := func(t *testing.T, cluster string) { must(t, os.WriteFile("cluster.yaml", []byte(cluster), 0o600)) }
	for says, spoil := range map[string]func(*testing.T, *vcsim.Server){
		"rejected the login of user-1@domain-1.domain-2":         func(t *testing.T, _ *vcsim.Server) { t.Setenv("VSPHERE_PASSWORD", "zq") },
		"log in: ServerFaultCode: word-1 has refused [redacted]": failAt("Login"),
		"ServerFaultCode: word-1 has refused [redacted]":         failAt("RetrievePropertiesEx"),
		"is not the one that thumbprint pins": func(t *testing.T, sim *vcsim.Server) {
			write(t, fmt.Sprintf(plantedCluster, sim.Address(), strings.Repeat("AB:", 31)+"AB"))
		},
		"connection refused": func(t *testing.T, sim *vcsim.Server) {
			write(t, fmt.Sprintf(plantedCluster, testport.Reserve(t), sim.Thumbprint()))
		},
		"is not a known key": func(t *testing.T, sim *vcsim.Server) {
			write(t, fmt.Sprintf(plantedCluster, sim.Address(), sim.Thumbprint())+"zq: zq\n")
		},
		"no kubeconfig names a cluster": func(t *testing.T, _ *vcsim.Server) { must(t, os.Remove("cluster.yaml")) },
	} {
		t.Run(says, func(t *testing.T) {
			spoil(t, plantedSite(t))
			reportWithoutCluster(t).expect(t, 2)
			expectReport(t, says)
		})
	}
}

func TestDoctorReportsATimeout(t *testing.T) {
	plantedSite(t).Inject(vcsim.Faults{Hang: true})
	reportWithoutCluster(t, "--timeout", "1s").expect(t, 3)
	expectReport(t, "did not answer in time")
}

func TestAReportReplacesOnlyAReport(t *testing.T) {
	plantedSite(t)
	reportWithoutCluster(t, "--dry-run").expect(t, 1, "would write report.yaml", "kind: Report")
	if _, err := os.Stat("report.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a dry run has written the report: %v", err)
	}
	reportWithoutCluster(t).expect(t, 1, "Wrote")
	reportWithoutCluster(t).expect(t, 1, "Wrote")
	for _, file := range []string{"cluster.yaml", "."} {
		reportWithoutCluster(t, "--report", file).expect(t, 2, "is not a report")
	}
	run(t, "discover", "--save", "report.yaml").expect(t, 2, "is not a saved topology")

	// A folder has the name under which the file is staged.
	must(t, os.MkdirAll(".blocked.yaml.staged/in-the-way", 0o700))
	reportWithoutCluster(t, "--report", "blocked.yaml").expect(t, 3, "vm-powered-off", "write blocked.yaml")
}

// The page gives this file to those for whom `config init` fails.
func TestTheSmallestClusterOfTheFirstVCenterPageGivesAReport(t *testing.T) {
	page, err := os.ReadFile("../../docs/first-vcenter.md")
	must(t, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	cluster, _, _ := strings.Cut(rest, "```")
	sim := atSite(t, twoRacks(), "")
	server := fmt.Sprintf("%s\n    thumbprint: %s", sim.Address(), sim.Thumbprint())
	cluster = strings.NewReplacer("vc.example.com", server, "/dc1/vm/k8s/trial", "/dc1/vm/prod").Replace(cluster)
	must(t, os.WriteFile("cluster.yaml", []byte(cluster), 0o600))
	reportWithoutCluster(t).expect(t, 2, "no kubeconfig names a cluster")
	expectReport(t, "name: vm-2")
}
