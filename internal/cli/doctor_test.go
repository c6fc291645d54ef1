package cli

import (
	"fmt"
	"os"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func TestDoctorShowsVCenterWhileTheAPIServerIsDown(t *testing.T) {
	sim := atSite(t, twoRacks(), "")
	kubeconfig := fmt.Sprintf("{clusters: [{name: a, cluster: {server: 'https://%s'}}], users: [{name: a, user: {token: unused}}], "+
		"contexts: [{name: a, context: {cluster: a, user: a}}], current-context: a}", testport.Reserve(t))
	if err := os.WriteFile("down.conf", []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	const down = "is down: nothing listens there"
	run(t, "doctor", "--kubeconfig", "down.conf").expect(t, 3, down, "crictl ps", "/dc1/vm/prod/cp-1", "only what vCenter shows")
	run(t, "token", "--kubeconfig", "down.conf").expect(t, 3, down, "crictl ps")

	if err := sim.PowerOff("/dc1/vm/prod/cp-1"); err != nil {
		t.Fatal(err)
	}
	run(t, "doctor", "--kubeconfig", "down.conf", "-o", "json").
		expect(t, 1, down, `"fix": "power it on"`, `"role": "control-plane"`, `"power": "poweredOff"`)
}

func TestDoctorReadsTheLockAndTheAgentsOfALiveCluster(t *testing.T) {
	atSite(t, twoRacks(), "")
	server := apistandin.Start(t, `
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: kubeadm-vsphere-upgrade, namespace: kube-system}
spec: {holderIdentity: cp-1}
---
apiVersion: v1
kind: Node
metadata:
  name: w-1
  annotations:
    kubeadm-vsphere.dev/kubelet-status: '{"version": 1, "state": "failed", "message": "the kubelet exited"}'
---
apiVersion: v1
kind: Node
metadata:
  name: w-2
  annotations:
    kubeadm-vsphere.dev/kubelet-status: >-
      {"version": 1, "state": "applied", "hidden": [{"name": "maxPods", "wanted": "150", "value": "20", "flag": "--max-pods"}]}
`)
	run(t, "doctor", "--kubeconfig", server.Kubeconfig).
		expect(t, 1, "error  upgrade-under-way  cp-1", "warning  kubelet-revision-failed  w-1",
			"error  kubelet-setting-hidden  w-2", "--max-pods hides the rolled-out maxPods")
	if writes := server.Writes(); len(writes) > 0 {
		t.Errorf("doctor has written: %v", writes)
	}
}
