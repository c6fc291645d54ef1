package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	apiServerManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	// No check before the trial knows a flag's values.
	badValue  = "clusterConfiguration: {apiServer: {extraArgs: [{name: event-ttl, value: 2 hours}]}}"
	goodValue = "clusterConfiguration: {apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}}"
	noValue   = "clusterConfiguration: {apiServer: {extraArgs: null}}"
	// undoLimit is from the start of up until it has ended, with the old API server back.
	undoLimit = 90 * time.Second
)

func TestTheOnlyControlPlaneIsChangedOrPutBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1")
	s := steps{t}
	up := s.run("the cluster starts", func(t *testing.T) {
		f.up(t, "host prepare cp-1", "node init cp-1")
		f.useKubeconfig(t)
	})
	s.run("a bad value is undone, and its error shown", f.undoBadValue, up)
	s.run("a change that is killed in the middle is undone by the node", f.killChange, up)
	s.run("the corrected value, a new name and a kube-proxy setting take effect", f.changeOnlyControlPlane, up)
}

func (f *fleet) kubeadmConfig(t *testing.T) string {
	t.Helper()
	return f.Kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "yaml")
}

// controlPlaneState changes with any file of a control plane, and with kubeadm-config.
func (f *fleet) controlPlaneState(t *testing.T) string {
	t.Helper()
	state := f.kubeadmConfig(t)
	for _, node := range f.Nodes() {
		state += node.Sh(t, "find /etc/kubernetes -type f | sort | xargs sha256sum")
	}
	return state
}

// commandLine is that of a node's running process.
func commandLine(t *testing.T, node *lab.Node, program string) string {
	t.Helper()
	const all = `for file in /proc/[0-9]*/cmdline; do tr '\0' ' ' <$file && echo || true; done 2>/dev/null`
	return node.Sh(t, all+` | grep '^[a-z/]*`+program+` '`)
}

func (f *fleet) expectUnlocked(t *testing.T) {
	t.Helper()
	if got := f.Kubectl(t, "-n", "kube-system", "get", "lease", "kubeadm-vsphere-upgrade", "--ignore-not-found"); got != "" {
		t.Errorf("the cluster's lock is held: %s", got)
	}
}

func (f *fleet) undoBadValue(t *testing.T) {
	before := f.controlPlaneState(t)
	f.edit(t, badValue)
	began := time.Now()
	c := f.converge(t, "up", "--yes")
	took := time.Since(began).Round(time.Second)
	t.Logf("the bad value was undone in %s", took)
	if c.ExitCode != 3 || !strings.Contains(c.Stdout, `invalid argument \"2 hours\" for \"--event-ttl\"`) || took > undoLimit {
		t.Errorf("after %s: %s", took, c.Result)
	}
	if !strings.Contains(c.Stdout, "the change is undone") || f.controlPlaneState(t) != before {
		t.Errorf("something is left of it: %s", c.Result)
	}
	f.expectUnlocked(t)
}

// startChange starts up, and returns once cp-1 has its API server's new manifest.
func (f *fleet) startChange(t *testing.T, flag string) *lab.Process {
	t.Helper()
	run := f.Workstation.Start(t, "kubeadm-vsphere", "up", "--yes")
	lab.Eventually(t, "the manifest is written", func() error {
		if !strings.Contains(f.Node(t, "cp-1").ReadFile(t, apiServerManifest), flag) {
			return fmt.Errorf("it lacks %s; up has printed:\n%s", flag, run.Output())
		}
		return nil
	})
	return run
}

func (f *fleet) expectUndoneByTheNode(t *testing.T, before string) {
	t.Helper()
	node := f.Node(t, "cp-1")
	lab.Eventually(t, "the guard has ended", func() error {
		if node.Exists(t, "/var/lib/kubeadm-vsphere/static-pods.json") {
			return fmt.Errorf("it says: %s", node.Sh(t, "journalctl -u kubeadm-vsphere-control-plane-guard | tail"))
		}
		return nil
	})
	if f.controlPlaneState(t) != before || strings.Contains(commandLine(t, node, "kube-apiserver"), "--event-ttl") {
		t.Error("something is left of the change")
	}
	f.expectUnlocked(t)
}

func (f *fleet) killChange(t *testing.T) {
	before := f.controlPlaneState(t)
	f.edit(t, badValue)
	run := f.startChange(t, "--event-ttl")
	node := f.Node(t, "cp-1")
	lab.Eventually(t, "the API server is down", func() error {
		if f.Workstation.Try(t, "kubectl", "get", "--raw", "/readyz").ExitCode == 0 {
			return fmt.Errorf("it answers; up has printed:\n%s", run.Output())
		}
		return nil
	})
	run.Kill()
	node.Sh(t, `kill -KILL "$(sed -n 's/^control-plane apply (process \(.*\))/\1/p' /var/lib/kubeadm-vsphere/lock)"`)
	f.expectUndoneByTheNode(t, before)
}

func (f *fleet) changeOnlyControlPlane(t *testing.T) {
	f.edit(t, goodValue, "clusterConfiguration: {apiServer: {certSANs: [k8s.example.test]}}",
		"kubeProxy: {metricsBindAddress: '0.0.0.0:10349'}")
	node := f.Node(t, "cp-1")
	verified := func() bool {
		return f.Workstation.Try(t, "kubectl", "--tls-server-name", "k8s.example.test", "get", "--raw", "/readyz").ExitCode == 0
	}
	if verified() {
		t.Fatal("a TLS client takes the certificate for the new name before it has that")
	}
	for _, command := range []string{"apply --dry-run", "doctor", "status"} {
		var pending []string
		for _, finding := range f.ask(t, strings.Fields(command)...).Findings {
			if finding.Check == "change-pending" {
				pending = append(pending, finding.Subject)
			}
		}
		slices.Sort(pending)
		if fmt.Sprint(pending) != "[certSANs kube-apiserver kube-proxy]" {
			t.Errorf("%s says that these are pending: %s", command, pending)
		}
	}

	f.up(t, "control-plane update kube-apiserver", "control-plane update certSANs")
	if got := commandLine(t, node, "kube-apiserver"); !strings.Contains(got, "--event-ttl=2h") {
		t.Errorf("the API server runs as %s", got)
	}
	if !verified() {
		t.Error("a TLS client does not take the certificate for the new name")
	}
	// Until the change, kube-proxy answered on another port, and on loopback alone.
	probe := fmt.Sprintf(`exec 3<>/dev/tcp/%s/10349; printf 'GET /proxyMode HTTP/1.0\r\n\r\n' >&3; cat <&3`, node.IP)
	if got := f.Workstation.Sh(t, probe); !strings.HasSuffix(got, "iptables") {
		t.Errorf("kube-proxy answers %q", got)
	}
	if got := f.kubeadmConfig(t); !strings.Contains(got, "event-ttl") {
		t.Errorf("kubeadm-config is %s", got)
	}
	f.expectNothingToDo(t)
	if v := f.ask(t, "doctor"); strings.Contains(v.Stdout, "change-pending") || strings.Contains(v.Stdout, `"drift"`) {
		t.Error(v.Result)
	}
}
