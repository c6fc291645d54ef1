package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const lostWorker = `apiVersion: v1
kind: Node
metadata: {name: w-1}
spec: {providerID: "vsphere://42000000-0000-0000-0000-000000000002"}
status:
  conditions: [{type: Ready, status: Unknown}]
  nodeInfo: {systemUUID: 42000000-0000-0000-0000-000000000002}
`

const lostAttachment = `---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: csi-1}
spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, source: {persistentVolumeName: pv-db}}
`

// withLostWorker makes a site whose objects.yaml has a silent w-1 that holds a volume. Its VM still runs.
func withLostWorker(t *testing.T) *vcsim.Server {
	t.Helper()
	sim := atSite(t, twoRacks(), "")
	if err := os.WriteFile("objects.yaml", []byte(lostWorker+lostAttachment), 0o600); err != nil {
		t.Fatal(err)
	}
	return sim
}

func TestRecoverPlansOnADump(t *testing.T) {
	sim := withLostWorker(t)
	args := []string{"recover", "w-1", "--objects", "objects.yaml", "--dry-run", "-o", "json"}
	run(t, args...).expect(t, 1, `"vm": "running"`, `"actions": []`, `"check": "recover-unsafe"`)

	if err := sim.PowerOff("/dc1/vm/prod/w-1"); err != nil {
		t.Fatal(err)
	}
	run(t, args...).expect(t, 0, `"vm": "powered-off"`, `"action": "taint"`, `"subject": "pv-db"`, "the dump holds no Lease")
	run(t, "remove", "w-1", "--objects", "objects.yaml", "--dry-run", "-o", "json").
		expect(t, 1, "remove-unsafe", "recover w-1", `"safeToDestroy": false`)
	if open := sim.Usage().OpenSessions; open != 0 {
		t.Errorf("%d sessions are left open", open)
	}
}

func TestRecoverAndRemoveRefuseAnotherClustersNode(t *testing.T) {
	if err := withLostWorker(t).PowerOff("/dc1/vm/prod/w-1"); err != nil {
		t.Fatal(err)
	}
	for settings, says := range map[string]string{
		"clusterName: staging": "serves the cluster staging",
		"{clusterName: kubernetes, controlPlaneEndpoint: 192.0.2.200}": "whose endpoint is 192.0.2.200",
		"{clusterName: kubernetes, controlPlaneEndpoint: 192.0.2.100}": "",
	} {
		objects := lostWorker + "---\n{kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, " +
			"data: {ClusterConfiguration: '" + settings + "'}}"
		if err := os.WriteFile("objects.yaml", []byte(objects), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, command := range []string{"recover", "remove"} {
			if outcome := run(t, command, "w-1", "--objects", "objects.yaml", "--dry-run"); says == "" {
				outcome.expect(t, 0)
			} else {
				outcome.expect(t, 1, "wrong-cluster", says)
			}
		}
	}
}

func TestRecoverAndRemoveRefuseWrongUsage(t *testing.T) {
	withLostWorker(t)
	for args, says := range map[string]string{
		"recover":                            "name one Node, not 0",
		"remove w-1 w-2":                     "name one Node, not 2",
		"recover ../w-1":                     "cannot be a Node's name",
		"recover w-1 --objects objects.yaml": "needs --dry-run",
		"recover w-9 --objects objects.yaml --dry-run": `has the name "w-9"`,
		"recover w-1 --vm-deleted --host-fenced esx-2": "none of the others can be",
		"recover w-1 --skip-phases prove":              "cannot be skipped",
		"recover w-1 --grace 1s":                       "no effect without --watch",
		"recover --watch w-1":                          "accepts 0 arg",
		"recover --watch --max-down 0":                 "no percentage",
		"recover --watch --login-interval 1ms":         "at least 1s",
		"recover --watch --metrics-address 10290":      "no IP address with a port",
		"recover w-1 --from-cluster":                   "no effect without --watch",
		"remove w-1 --ignore-checks etcd-quorum":       "cannot be ignored",
	} {
		t.Run(args, func(t *testing.T) { run(t, strings.Fields(args)...).expect(t, 2, says) })
	}
}

func TestDoctorsExitStatus(t *testing.T) {
	sim := withLostWorker(t)
	args := []string{"doctor", "--objects", "objects.yaml"}
	run(t, args...).expect(t, 1, "w-1    false   /dc1/vm/prod/w-1   NO", "Examined 1 Node: 1 error", "error  volume-stuck  w-1")

	args = append(args, "--ignore-checks", "volume-stuck")
	run(t, args...).expect(t, 0, "0 errors", "warning  volume-stuck  w-1")

	sim.SetPassword(vcsim.User, "rotated")
	run(t, args...).expect(t, 3, "warning  volume-stuck  w-1", "rejected the login", "not shown to be healthy")
	run(t, "doctor", "--objects", "cluster.yml").expect(t, 2, "cannot be read")
}
