package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// fleet is a lab whose cluster is made and changed by `up` alone.
type fleet struct {
	ward
	// release and settings are what cluster.yaml is made from.
	release  string
	settings []string
}

func newFleet(t *testing.T, release string, names ...string) *fleet {
	t.Helper()
	f := &fleet{ward: ward{Lab: lab.New(t)}, release: release}
	for _, name := range names {
		f.BootSpec(t, lab.NodeSpec{Name: name, Bare: true})
	}
	f.edit(t)
	return f
}

// edit adds changes to cluster.yaml.
func (f *fleet) edit(t *testing.T, changes ...string) {
	t.Helper()
	f.settings = append(f.settings, changes...)
	f.Workstation.WriteFile(t, "cluster.yaml", f.ClusterYAML(t, f.release, f.settings...))
}

// converged is what plan or up has printed.
type converged struct {
	verdict
	Changes           []struct{ Area, Action, Subject, Diff string }
	Changed, Verified bool
}

func (f *fleet) converge(t *testing.T, args ...string) converged {
	t.Helper()
	c := converged{verdict: f.ask(t, args...)}
	fatalIf(t, json.Unmarshal([]byte(c.Stdout), &c))
	t.Logf("%s ended with status %d:\n%s", strings.Join(args, " "), c.ExitCode, c.Stderr)
	return c
}

// up must succeed, with exactly these changes to hosts, nodes and kubelets.
func (f *fleet) up(t *testing.T, changes ...string) converged {
	t.Helper()
	c := f.converge(t, "up", "--yes")
	fatalIf(t, c.is(nil))
	errorIf(t, c.lists(changes...))
	if !c.Verified || c.Changed != (len(c.Changes) > 0) {
		t.Errorf("verified is %t and changed is %t, with %d changes", c.Verified, c.Changed, len(c.Changes))
	}
	return c
}

// lists wants exactly these changes outside the addons, each as "AREA ACTION SUBJECT".
func (c converged) lists(wanted ...string) error {
	var got []string
	for _, change := range c.Changes {
		if change.Area != "addon" {
			got = append(got, change.Area+" "+change.Action+" "+change.Subject)
		}
	}
	if !slices.Equal(got, wanted) {
		return fmt.Errorf("the changes are %q, not %q: %s", got, wanted, c.Stdout)
	}
	return nil
}

func (f *fleet) expectNothingToDo(t *testing.T) {
	t.Helper()
	if c := f.converge(t, "plan", "--exit-code"); c.ExitCode != 0 || len(c.Changes) > 0 {
		t.Errorf("plan still finds something: %s", c.Result)
	}
}

// killUpAt starts up, and ends it and its ssh with SIGKILL once it has printed some text.
func (f *fleet) killUpAt(t *testing.T, text string) {
	t.Helper()
	run := f.Workstation.Start(t, "kubeadm-vsphere", "up", "--yes")
	run.WaitForOutput(t, text)
	run.Kill()
	t.Logf("up was killed after:\n%s", run.Output())
}

// expectReady wants exactly these Nodes: Ready, schedulable, at the release, and on their own VMs.
func (f *fleet) expectReady(t *testing.T, names ...string) {
	t.Helper()
	var want string
	for _, name := range names {
		node := f.Node(t, name)
		want += fmt.Sprintf("%s True v%s %s %s \n", name, f.release, node.ProviderID(), node.IP)
	}
	const columns = `{range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.status.nodeInfo.kubeletVersion} ` +
		`{.spec.providerID} {.status.addresses[?(@.type=="InternalIP")].address} {.spec.unschedulable}{"\n"}{end}`
	if got := f.Kubectl(t, "get", "nodes", "-o", "jsonpath="+columns); got != want {
		t.Errorf("the Nodes are\n%swant\n%s", got, want)
	}
}

// useKubeconfig gives the workstation's kubectl what the kubeconfig command prints.
func (f *fleet) useKubeconfig(t *testing.T) {
	t.Helper()
	f.Workstation.Sh(t, "kubeadm-vsphere kubeconfig --ttl 4h >admin.conf && mkdir -p .kube && mv admin.conf .kube/config")
}

// fingerprint changes with any file that a node's set-up writes, and with any restart of its kubelet or runtime.
func fingerprint(t *testing.T, node *lab.Node) string {
	t.Helper()
	return node.Sh(t, `find /etc /usr/local /var/tmp /var/lib -maxdepth 4 -type f ! -name '*lock' \
  \( ! -path '/var/lib/*' -o -path /var/lib/dpkg/status -o -path '/var/lib/kubeadm-vsphere/*' \) -printf '%p %T@\n' | sort
systemctl show --property MainPID kubelet containerd`)
}

func exists(t *testing.T, node *lab.Node, file string) error {
	t.Helper()
	if !node.Exists(t, file) {
		return fmt.Errorf("%s has no %s", node.Name, file)
	}
	return nil
}
