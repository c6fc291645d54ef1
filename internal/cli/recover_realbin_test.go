//go:build realbin

package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func TestCommandsOnALostWorkerWithAnAPIServer(t *testing.T) {
	kubeconfig, program := testbin.APIServer(t), testbin.Path(t, testbin.Latest, "kubectl")
	t.Setenv("KUBECONFIG", kubeconfig)
	sim := atSite(t, twoRacks(), "")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kubectl := func(args ...string) string {
		t.Helper()
		output, err := exec.CommandContext(t.Context(), program, append([]string{"--cache-dir=cache"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	expectTainted := func(want bool) {
		t.Helper()
		if taints := kubectl("get", "node", "w-1", "-o", "jsonpath={.spec.taints}"); strings.Contains(taints, "out-of-service") != want {
			t.Fatalf("the taints are %s", taints)
		}
	}
	must(os.WriteFile("node.yaml", []byte(lostWorker), 0o600))
	kubectl("create", "--validate=false", "-f", "node.yaml")
	kubectl("-n", "kube-system", "create", "configmap", "kubeadm-config",
		"--from-literal=ClusterConfiguration=controlPlaneEndpoint: 192.0.2.100")

	// doctor goes on with an account that may read Nodes alone.
	kubectl("create", "clusterrole", "nodes", "--verb=list", "--resource=nodes")
	kubectl("create", "clusterrole", "settings", "--verb=get", "--resource=configmaps", "--resource-name=kubeadm-config")
	kubectl("create", "clusterrolebinding", "settings", "--clusterrole=settings", "--user=visitor")
	kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--user=visitor")
	limited, err := clientcmd.LoadFromFile(kubeconfig)
	must(err)
	limited.AuthInfos["admin"].Impersonate = "visitor"
	must(clientcmd.WriteToFile(*limited, "visitor.conf"))
	run(t, "doctor", "--kubeconfig", "visitor.conf").
		expect(t, 0, "node-not-ready  w-1", "may not list daemonsets", "may not list volumeattachments")
	run(t, "recover", "w-1", "--yes", "--kubeconfig", "visitor.conf").expect(t, 3, "may not list")

	// A plain recovery asks.
	must(sim.PowerOff("/dc1/vm/prod/w-1"))
	run(t, "recover", "w-1").expect(t, 2, "pass --yes")
	runWithInput(t, "n\n", "recover", "w-1").expect(t, 3, "taint", "nothing was changed")
	expectTainted(false)

	// A fenced host must be typed.
	must(sim.PowerOn("/dc1/vm/prod/w-1"))
	must(sim.SetHostConnected("/dc1/host/b/esx-2", false))
	fenced := []string{"recover", "w-1", "--host-fenced", "esx-2", "--yes"}
	run(t, fenced...).expect(t, 2, "needs esx-2 typed")
	runWithInput(t, "y\n", fenced...).expect(t, 3, "that was not esx-2")
	expectTainted(false)
	runWithInput(t, "esx-2\n", fenced...).expect(t, 0, "recover --undo w-1")
	expectTainted(true)

	must(sim.SetHostConnected("/dc1/host/b/esx-2", true))
	run(t, "recover", "--undo", "w-1").expect(t, 0, "in service")
	expectTainted(false)

	// So must a deleted VM.
	must(sim.DeleteVM("/dc1/vm/prod/w-1"))
	run(t, "recover", "w-1", "--yes").expect(t, 1, "--vm-deleted")
	run(t, "recover", "w-1", "--vm-deleted", "--yes").expect(t, 2, "needs w-1 typed")
	expectTainted(false)
	runWithInput(t, "w-1\n", "recover", "w-1", "--vm-deleted").expect(t, 0)
	expectTainted(true)
	run(t, "recover", "w-1", "--vm-deleted", "--yes").expect(t, 2, "needs w-1 typed") // also with nothing left to do

	// An upgrade's lock keeps out a removal, unless it is that of the node that is gone. It never keeps out a recovery.
	const lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, " +
		"metadata: {name: kubeadm-vsphere-upgrade, namespace: kube-system}, spec: {holderIdentity: cp-2}}"
	must(os.WriteFile("lease.yaml", []byte(lease), 0o600))
	kubectl("create", "--validate=false", "-f", "lease.yaml")
	run(t, "remove", "w-1", "--vm-deleted", "--dry-run").expect(t, 1, "upgrade-under-way  cp-2")
	runWithInput(t, "w-1\n", "recover", "w-1", "--vm-deleted").expect(t, 0)
	kubectl("-n", "kube-system", "patch", "lease", "kubeadm-vsphere-upgrade", "-p", `{"spec":{"holderIdentity":"w-1"}}`)
	runWithInput(t, "w-1\n", "remove", "w-1", "--vm-deleted").expect(t, 0, "Node w-1 is out of the cluster.")
	if leases := kubectl("-n", "kube-system", "get", "leases"); strings.Contains(leases, "kubeadm-vsphere-upgrade") {
		t.Errorf("the lock is still held: %s", leases)
	}
	if nodes := kubectl("get", "nodes"); strings.Contains(nodes, "w-1") {
		t.Errorf("the Node is still there: %s", nodes)
	}
}
