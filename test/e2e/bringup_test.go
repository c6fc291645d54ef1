package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// nodeOutcome is what prepare, init and join print with -o json.
type nodeOutcome struct {
	Changed, Joined, Verified bool
	Command                   string
	Findings                  []struct{ Check, Message, Fix string }
	// log is the progress.
	log string
}

func (o nodeOutcome) has(check string) bool {
	return slices.ContainsFunc(o.Findings, func(f struct{ Check, Message, Fix string }) bool { return f.Check == check })
}

// runOnNode runs kubeadm-vsphere, which must end with that status.
func runOnNode(t testing.TB, machine *lab.Machine, status int, args ...string) nodeOutcome {
	t.Helper()
	result := machine.Try(t, slices.Concat([]string{"kubeadm-vsphere", "-o", "json"}, args)...)
	outcome := nodeOutcome{log: result.Stderr}
	if err := json.Unmarshal([]byte(result.Stdout), &outcome); err != nil || result.ExitCode != status {
		t.Fatalf("on %s, %v: want status %d and JSON, got %s", machine.Name, args, status, result)
	}
	return outcome
}

// expectOwnIdentity does not wait: when init or join has returned, the Node is as planned.
// Its addresses are those given, or else the second NIC's IPv4 address.
func expectOwnIdentity(t testing.TB, l *lab.Lab, node *lab.Node, ips ...string) *corev1.Node {
	t.Helper()
	if len(ips) == 0 {
		ips = []string{node.IP}
	}
	object, err := l.Client(t).CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var internal []string
	for _, address := range object.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			internal = append(internal, address.Address)
		}
	}
	if object.Spec.ProviderID != node.ProviderID() || !slices.Equal(internal, ips) {
		t.Errorf("%s has %s and %v, want %s and the second NIC's %s", node.Name, object.Spec.ProviderID, internal, node.ProviderID(), ips)
	}
	if slices.ContainsFunc(object.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == lab.UninitializedTaint }) {
		t.Errorf("%s is not initialised", node.Name)
	}
	return object
}

func TestEveryNodeIsItsOwnVMAndNotANamesake(t *testing.T) {
	l := sharedCluster(t)
	var discovered struct {
		Nodes []struct{ Name, Region, Zone string }
	}
	printed := l.Workstation.Run(t, "kubeadm-vsphere", "discover", "-o", "json")
	if err := json.Unmarshal([]byte(printed), &discovered); err != nil || len(discovered.Nodes) != 3 {
		t.Fatalf("discover lists %v: %v", discovered, err)
	}
	for _, predicted := range discovered.Nodes {
		node := l.Node(t, predicted.Name)
		if len(node.Namesakes) != 2 {
			t.Fatalf("%s has the namesakes %v, want one in another folder and one in another datacenter", node.Name, node.Namesakes)
		}
		labels := expectOwnIdentity(t, l, node).Labels
		got := labels[corev1.LabelTopologyRegion] + "/" + labels[corev1.LabelTopologyZone]
		if got != predicted.Region+"/"+predicted.Zone || got != lab.Region+"/"+node.Zone {
			t.Errorf("%s is labelled %s; discover predicted %v, and its host is in %s", node.Name, got, predicted, node.Zone)
		}
	}
}

func TestJoiningByTokenAloneGivesTheBundlesFiles(t *testing.T) {
	l := sharedCluster(t)
	const sums = "find . -type f ! -name 70-rollout.conf ! -name 90-local.conf | sort | xargs sha256sum"
	got, want := l.Node(t, "w-2").Sh(t, "cd /etc/kubernetes/vsphere; "+sums), l.Workstation.Sh(t, "cd bundle/nodes/w-2; "+sums)
	if got != want {
		t.Errorf("w-2 has\n%s\nand the bundle\n%s", got, want)
	}
}

func TestCoreDNSToleratesTheTaintAndAnswers(t *testing.T) {
	l := sharedCluster(t)
	keys := l.Kubectl(t, "-n", "kube-system", "get", "deployment", "coredns", "-o", "jsonpath={..tolerations[*].key}")
	if !strings.Contains(keys, lab.UninitializedTaint) {
		t.Errorf("CoreDNS tolerates only %s", keys)
	}
	l.RunPod(t, "dns-client", "w-2")
	lab.Eventually(t, "a pod resolves a Service", func() error {
		answer := l.Workstation.Try(t, "kubectl", "exec", "dns-client", "--", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local")
		if !strings.Contains(answer.Stdout, "10.96.0.1\n") {
			return errors.New(answer.String())
		}
		return nil
	})
}

func TestTheProviderHasEnoughRightsAndNoMore(t *testing.T) {
	l := sharedCluster(t)
	config := l.Kubectl(t, "-n", "kube-system", "get", "configmap", "vsphere-cloud-config", "-o", "yaml")
	if !strings.Contains(config, lab.VCenterName) {
		t.Errorf("the provider does not know vCenter by its name:\n%s", config)
	}
	if log := l.ProviderLog(t); log == "" || strings.Contains(strings.ToLower(log), "forbidden") {
		t.Errorf("the provider's log:\n%s", log)
	}
	const account = "--as=system:serviceaccount:kube-system:cloud-controller-manager"
	l.Kubectl(t, account, "-n", "kubeadm-vsphere", "get", "secrets")
	for _, names := range [][]string{nil, {"any"}} {
		read := l.Workstation.Try(t, append([]string{"kubectl", account, "-n", "kube-system", "get", "secrets"}, names...)...)
		if !strings.Contains(read.Stderr, "Forbidden") {
			t.Errorf("reading Secrets %v in kube-system: %s", names, read)
		}
	}
}

func TestARerunChangesNothingAndNeedsNoSecret(t *testing.T) {
	l := sharedCluster(t)
	for name, args := range map[string][]string{
		"cp-1": {"init", "--bundle", "bundle"},
		"w-1":  {"join", "--bundle", "bundle"},
		"w-2":  {"join", lab.Endpoint},
	} {
		node := l.Node(t, name)
		const state = `systemctl show -p MainPID kubelet; find /etc/kubernetes -type f -printf '%p %i %T@\n' | sort`
		before := node.Sh(t, state)
		if outcome := runOnNode(t, node.Machine, 0, args...); outcome.Changed || !outcome.Verified {
			t.Errorf("%s: %+v", name, outcome)
		}
		if after := node.Sh(t, state); after != before {
			t.Errorf("%s had\n%s\nand now has\n%s", name, before, after)
		}
	}
}

func TestEveryNodeRunsTheKubeletAgent(t *testing.T) {
	for _, node := range sharedCluster(t).Nodes() {
		node.Sh(t, "systemctl is-enabled kubeadm-vsphere-agent && systemctl is-active kubeadm-vsphere-agent")
	}
}
