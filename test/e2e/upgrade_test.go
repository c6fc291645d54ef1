package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	oldRelease, newRelease = "1.33.4", "1.34.3"

	// installFromLab serves nodes whose programs are links. It spares a scenario the time that apt takes.
	installFromLab = `lab-install "$PACKAGE" "$VERSION"`
	upgradePools   = `
dynamicKubeletConfig: true
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"], kubelet: {maxPods: 66}}
  - {name: workers, vms: ["w-*"], kubelet: {maxPods: 77}}`
	// 1.34 has neither this gate nor this flag, and does not start with them.
	removedGate = "clusterConfiguration: {apiServer: {extraArgs: [{name: feature-gates, value: ElasticIndexedJob=true}]}}"
	removedFlag = "KUBELET_EXTRA_ARGS=--register-schedulable=true --v=1\n"
)

// upgradeOutcome is what the upgrade commands print with -o json.
type upgradeOutcome struct {
	Changed, Verified bool
	Backup            string
	Nodes             []struct{ Name, Command string }
	Findings          []struct{ Check, Severity, Subject, Message, Fix string }
}

// raised lists the check and subject of each error and warning.
func (o upgradeOutcome) raised() string {
	var raised []string
	for _, f := range o.Findings {
		if f.Severity != "info" {
			raised = append(raised, f.Check+" "+f.Subject)
		}
	}
	slices.Sort(raised)
	return strings.Join(raised, "; ")
}

func runUpgrade(t testing.TB, machine *lab.Machine, status int, args ...string) (outcome upgradeOutcome) {
	t.Helper()
	result := machine.Try(t, slices.Concat([]string{"kubeadm-vsphere", "-o", "json", "upgrade"}, args)...)
	if err := json.Unmarshal([]byte(result.Stdout), &outcome); err != nil || result.ExitCode != status {
		t.Fatalf("on %s, upgrade %v: want status %d and JSON, got %s", machine.Name, args, status, result)
	}
	t.Logf("%s$ upgrade %s\n%s", machine.Name, strings.Join(args, " "), result.Stderr)
	return outcome
}

func turnArgs(command string, more ...string) []string {
	return append([]string{command, "--bundle", "bundle", "--install-command", installFromLab, "--yes"}, more...)
}

// expectHeldAt checks what dpkg has of the packages that an upgrade installs.
func expectHeldAt(t testing.TB, node *lab.Node, release string) {
	t.Helper()
	got := node.Run(t, "dpkg-query", "--show", "--showformat=${Package} ${Version} ${Status}\n", "kubeadm", "kubectl", "kubelet")
	held := release + "-1.1 hold ok installed"
	if want := fmt.Sprintf("kubeadm %s\nkubectl %[1]s\nkubelet %[1]s\n", held); got != want {
		t.Errorf("dpkg on %s has\n%swant\n%s", node.Name, got, want)
	}
}

// renderOnto gives every node a new bundle.
func renderOnto(t testing.TB, l *lab.Lab, release string, changes ...string) {
	t.Helper()
	l.Workstation.WriteFile(t, "cluster.yaml", l.ClusterYAML(t, release, changes...))
	l.Workstation.Run(t, "kubeadm-vsphere", "render", "--out", "bundle")
	for _, node := range l.Nodes() {
		l.Workstation.CopyTo(t, node.Machine, "bundle")
	}
}

// oldCluster makes a cluster at 1.33.4. The first node is its first control plane.
func oldCluster(t testing.TB, names ...string) *lab.Lab {
	t.Helper()
	l := lab.New(t)
	for _, name := range names {
		l.Boot(t, name, oldRelease)
	}
	joinOldCluster(t, l, names)
	return l
}

func joinOldCluster(t testing.TB, l *lab.Lab, names []string) {
	t.Helper()
	renderOnto(t, l, oldRelease, upgradePools, removedGate)
	first := l.Node(t, names[0])
	first.WithEnv(lab.Credentials()...).Run(t, "kubeadm-vsphere", "init", "--bundle", "bundle")
	l.Connect(t, first)
	for _, name := range names[1:] {
		token := []string{"kubeadm-vsphere", "token"}
		if strings.HasPrefix(name, "cp-") {
			token = append(token, "--control-plane")
		}
		l.Node(t, name).Sh(t, strings.TrimSpace(first.Run(t, token...))+" --bundle bundle")
	}
	for _, name := range names {
		l.WaitUntilReady(t, name)
	}
}

func expectField(t testing.TB, l *lab.Lab, object, path, want string) {
	t.Helper()
	if got := l.Kubectl(t, "-n", "kube-system", "get", object, "-o", "jsonpath="+path); got != want {
		t.Errorf("%s of %s is %q, want %q", path, object, got, want)
	}
}

// expectUpgradeLease checks which control plane has its turn, if any.
func expectUpgradeLease(t testing.TB, l *lab.Lab, want string) {
	t.Helper()
	got := l.Kubectl(t, "-n", "kube-system", "get", "lease", "kubeadm-vsphere-upgrade", "--ignore-not-found",
		"-o", "jsonpath={.spec.holderIdentity}")
	if got != want {
		t.Errorf("%q holds the upgrade's Lease, want %q", got, want)
	}
}

func providerTag(t testing.TB, l *lab.Lab) string {
	t.Helper()
	image := l.Kubectl(t, "-n", "kube-system", "get", "daemonset", "vsphere-cloud-controller-manager", "-o", "jsonpath={..image}")
	return image[strings.LastIndex(image, ":")+1:]
}
