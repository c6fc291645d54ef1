package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestMigrateAClusterWithNoProvider(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	ws, cp, worker := l.Workstation, l.Boot(t, "cp-1", "1.34.3"), l.Boot(t, "w-1", "1.34.3")
	l.PlainInit(t, cp)
	l.PlainJoin(t, cp, worker)
	expectUndisturbed := watchOver(t, l)

	// Such a cluster knows nothing of vCenter, so its owner names the server, and adds the zones.
	named := ws.WithEnv("VSPHERE_SERVER="+lab.VCenterName, "VSPHERE_THUMBPRINT="+l.VCenter.Thumbprint())
	imported := named.Run(t, "kubeadm-vsphere", "config", "import", "--from-cluster")
	t.Log(imported)
	ws.WriteFile(t, "cluster.yaml", imported+"zones: {regionCategory: k8s-region, zoneCategory: k8s-zone}\n")
	ws.Run(t, "kubeadm-vsphere", "render", "--out", "bundle")
	for _, node := range l.Nodes() {
		ws.CopyTo(t, node.Machine, "bundle")
	}

	early := worker.Try(t, "kubeadm-vsphere", "migrate", "node", "--bundle", "bundle", "--yes")
	if early.ExitCode != 1 || !strings.Contains(early.Stdout, "migrate-unsafe") || worker.Exists(t, "/etc/kubernetes/vsphere") {
		t.Errorf("a node must wait for the cluster's part, but: %s", early)
	}
	ws.Run(t, "kubeadm-vsphere", "migrate", "--dry-run")
	if ids := l.Kubectl(t, "get", "nodes", "-o", "jsonpath={..providerID}"); ids != "" {
		t.Errorf("a dry run set the provider IDs %s", ids)
	}

	migrateTwice(t, l, "--bundle", "bundle")
	expectMigrated(t, l, cp, cp.IP)
	expectMigrated(t, l, worker, worker.IP)
	expectUndisturbed()
	got := l.Kubectl(t, "get", "deployment", "coredns", "-n", "kube-system", "-o", "jsonpath={..tolerations}")
	if !strings.Contains(got, lab.UninitializedTaint) {
		t.Errorf("CoreDNS has the tolerations %s", got)
	}
	got = worker.ReadFile(t, "/var/lib/kubelet/kubeadm-flags.env")
	if !strings.Contains(got, "--config-dir=/etc/kubernetes/vsphere/kubelet.conf.d") {
		t.Errorf("the kubelet reads no drop-ins: %s", got)
	}

	worker.Run(t, "kubeadm-vsphere", "upgrade", "restore", "--yes")
	flags := worker.Run(t, "ps", "-ww", "-o", "args", "-C", "kubelet")
	if strings.Contains(flags, "--cloud-provider") || worker.Exists(t, "/etc/kubernetes/vsphere") {
		t.Errorf("going back left the bundle's files, or these flags: %s", flags)
	}
	expectUndisturbed()
}

// migrateTwice runs both parts, and expects a second run of each to change nothing.
func migrateTwice(t *testing.T, l *lab.Lab, source ...string) {
	t.Helper()
	for _, changed := range []string{`"changed": true`, `"changed": false`} {
		run := func(machine *lab.Machine, command ...string) {
			result := machine.Try(t, append(command, "--yes", "-o", "json")...)
			t.Logf("%s$ %s\n%s", machine.Name, strings.Join(command, " "), result.Stderr)
			if result.ExitCode != 0 || !strings.Contains(result.Stdout, changed) {
				t.Fatalf("want exit status 0 and %s, got %d and %s", changed, result.ExitCode, result.Stdout)
			}
		}
		run(l.Workstation, "kubeadm-vsphere", "migrate")
		for _, node := range l.Nodes() {
			run(node.Machine, append([]string{"kubeadm-vsphere", "migrate", "node"}, source...)...)
		}
	}
}

// watchOver starts a pod on w-1, and returns a check that it and every Node are still the same ones.
func watchOver(t *testing.T, l *lab.Lab) func() {
	t.Helper()
	l.WaitUntilReady(t, "cp-1")
	l.WaitUntilReady(t, "w-1")
	uids := func() string { return l.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].metadata.uid}") }
	nodes, before := uids(), l.RunPod(t, "witness", "w-1")
	return func() {
		t.Helper()
		if now := uids(); now != nodes {
			t.Errorf("the Nodes were %s and are %s", nodes, now)
		}
		after, err := l.Client(t).CoreV1().Pods(before.Namespace).Get(t.Context(), before.Name, metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		was, is := before.Status.ContainerStatuses[0], after.Status.ContainerStatuses[0]
		if is.ContainerID != was.ContainerID || is.State.Running == nil {
			t.Errorf("the pod's container was %v and is %v", was, is)
		}
		l.Kubectl(t, "exec", before.Name, "--", "true")
	}
}

func expectMigrated(t *testing.T, l *lab.Lab, node *lab.Node, ip string) {
	t.Helper()
	expectIdentity(t, l.WaitUntilReady(t, node.Name), node, ip)
	flags := strings.Fields(node.Run(t, "ps", "-ww", "-o", "args", "-C", "kubelet"))
	for _, want := range []string{"--cloud-provider=external", "--node-ip=" + ip, "--provider-id=" + node.ProviderID()} {
		if !slices.Contains(flags, want) {
			t.Errorf("the kubelet of %s runs without %s: %s", node.Name, want, flags)
		}
	}
}

func expectIdentity(t *testing.T, object *corev1.Node, node *lab.Node, ip string) {
	t.Helper()
	first := slices.IndexFunc(object.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	address := object.Status.Addresses[max(first, 0)].Address
	got := fmt.Sprint(object.Spec.ProviderID, " ", address, " ", object.Labels[corev1.LabelTopologyZone])
	if want := node.ProviderID() + " " + ip + " " + node.Zone; got != want {
		t.Errorf("Node %s has %s, want %s", node.Name, got, want)
	}
}
