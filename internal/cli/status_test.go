package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func statusVM(name string, number int) vcsim.VM {
	return vcsim.VM{
		Path: "/dc1/vm/prod/" + name, UUID: fmt.Sprintf("42000000-0000-0000-0000-%012d", number),
		NICs: vcsim.On("k8s", fmt.Sprintf("10.0.%d.%d/16", number/200, number%200+1)),
	}
}

func statusNode(name string, number int, ready, version string) string {
	labels := "kubeadm-vsphere.dev/pool: general"
	if strings.HasPrefix(name, "cp") {
		labels = `node-role.kubernetes.io/control-plane: ""`
	}
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, spec: {providerID: "vsphere://42000000-0000-0000-0000-%012[3]d"},
  status: {addresses: [{type: InternalIP, address: 10.0.%d.%d}], conditions: [{type: Ready, status: %q}],
    nodeInfo: {kubeletVersion: %s, systemUUID: 42000000-0000-0000-0000-%012[3]d}}}
`, name, labels, number, number/200, number%200+1, ready, version)
}

// statusNodes returns the nodes of -o json in short.
func (o outcome) statusNodes(t *testing.T, exit int) string {
	t.Helper()
	o.expectObject(t, exit)
	var result phases.StatusResult
	must(t, json.Unmarshal([]byte(o.stdout), &result))
	if result.Healthy {
		t.Error("it is called healthy")
	}
	var rows []string
	for _, node := range result.Nodes {
		rows = append(rows, fmt.Sprintf("%s %s %s", node.Name, nodeState(node), node.Power))
	}
	return strings.Join(rows, "; ")
}

func TestStatusShowsEachNodeBesideItsVM(t *testing.T) {
	off := statusVM("w-1", 2)
	off.PoweredOff = true
	atSite(t, vcsim.Config{VMs: []vcsim.VM{statusVM("cp-1", 1), off, statusVM("w-2", 3)}}, "")
	dump := statusNode("cp-1", 1, "True", "v1.34.3") + statusNode("w-1", 2, "Unknown", "v1.33.4") + statusNode("w-9", 9, "Unknown", "v1.34.3")
	must(t, os.WriteFile("objects.yaml", []byte(dump), 0o600))
	run(t, "status", "--objects", "objects.yaml").expect(t, exitFindings, `Cluster prod (v1.34.3) is not healthy.

NODE   POOL            STATUS       VERSION   ADDRESSES   POWER         VM
cp-1   control-plane   Ready        v1.34.3   10.0.0.2    running       /dc1/vm/prod/cp-1
w-1    general         NotReady     v1.33.4   10.0.0.3    powered-off   /dc1/vm/prod/w-1
w-2    general         not joined   -         10.0.0.4    running       /dc1/vm/prod/w-2
w-9    general         NotReady     v1.34.3   10.0.0.10   unknown       -

Pending:     not joined: w-2
Pending:     behind v1.34.3: w-1
Pending:     no VM in a pool: w-9
Not checked: `, "`kubeadm-vsphere plan`", "provider-id-wrong  w-9")
}

func TestStatusOfAThousandNodesFitsOneScreen(t *testing.T) {
	vms, dump := []vcsim.VM{statusVM("cp-1", 1)}, statusNode("cp-1", 1, "True", "v1.34.3")
	for i := 2; i <= 1000; i++ {
		vm, ready, version := statusVM(fmt.Sprint("w-", i), i), "True", "v1.34.3"
		if i%20 == 0 {
			vm.PoweredOff, ready, version = true, "Unknown", "v1.33.4"
		}
		vms, dump = append(vms, vm), dump+statusNode(fmt.Sprint("w-", i), i, ready, version)
	}
	atSite(t, vcsim.Config{VMs: vms}, "")
	must(t, os.WriteFile("objects.yaml", []byte(dump), 0o600))
	result := run(t, "status", "--objects", "objects.yaml")
	result.expect(t, exitFindings, "general         999     949     949       v1.33.4 (50), v1.34.3 (949)", "and 44 more that need attention")
	if lines := strings.Count(result.stdout, "\n"); lines > 32 {
		t.Errorf("it takes %d lines:\n%s", lines, result.stdout)
	}
	if rows := run(t, "status", "--objects", "objects.yaml", "-o", "json").statusNodes(t, exitFindings); strings.Count(rows, ";") != 999 {
		t.Errorf("the JSON has %s", rows)
	}
}

// bareMachine is a stand-in for a host that kubeadm has not touched.
type bareMachine struct{ remote.Machine }

func (bareMachine) ReadFile(context.Context, string) ([]byte, error) { return nil, fs.ErrNotExist }

func TestStatusAnswersWithoutTheCluster(t *testing.T) {
	atSite(t, vcsim.Config{VMs: []vcsim.VM{statusVM("cp-1", 1), statusVM("w-1", 2)}}, "")
	t.Setenv("KUBECONFIG", "none.conf")
	closed := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}",
		"https://"+testport.Reserve(t).String())
	must(t, os.WriteFile("down.conf", []byte(closed), 0o600))
	const unread = "cp-1 unknown running; w-1 unknown running"
	for name, c := range map[string]struct {
		args        string
		ssh         error
		exit        int
		nodes, says string
	}{
		"the API server is down": {args: " --kubeconfig down.conf", exit: exitUnfinished, nodes: unread, says: "nothing listens there"},
		"SSH fails": {
			ssh:  bootstrap.Findings{checks.HostUnreachable.Finding("cp-1", "refuses the login", "add your key")}.Err(),
			exit: exitFindings, nodes: unread, says: "refuses the login",
		},
		"there is none yet": {exit: exitFindings, nodes: "cp-1 not joined running; w-1 not joined running", says: "does not exist yet"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := runctx.WithMachines(t.Context(), func(context.Context, bootstrap.Node) (remote.Machine, error) { return bareMachine{}, c.ssh })
			status := func(args string) outcome {
				var out, errs bytes.Buffer
				exit := Run(ctx, Streams{In: strings.NewReader(""), Out: &out, Err: &errs}, strings.Fields("status"+c.args+args))
				return outcome{exit, out.String(), errs.String()}
			}
			status("").expect(t, c.exit, c.says, "/dc1/vm/prod/w-1")
			if got := status(" -o json").statusNodes(t, c.exit); got != c.nodes {
				t.Errorf("got %s, want %s", got, c.nodes)
			}
		})
	}
}

func TestStatusAnswersWithoutVCenter(t *testing.T) {
	s := newScene(t, "prod")
	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	config = bytes.Replace(config, []byte(os.Getenv("VSPHERE_SERVER")), []byte(testport.Reserve(t).String()), 1)
	must(t, os.WriteFile("cluster.yaml", config, 0o600))
	const status = "status -o json --ignore-checks cloud-provider-missing,control-plane-unhealthy,kube-proxy-down,dns-down"
	if got := s.run(t, "", status).statusNodes(t, exitUnfinished); got != "cp-1 Ready unknown; w-1 NotReady unknown" {
		t.Errorf("got %s", got)
	}
	t.Setenv("KUBECONFIG", "none.conf")
	s.run(t, "", status).expect(t, exitUnfinished, `"nodes": []`, "pass --kubeconfig")
}

func TestStatusShowsNoNodeOfAnotherCluster(t *testing.T) {
	s := newScene(t, "prod")
	result := s.run(t, "", "status -o json --kubeconfig "+s.clusters["staging"].Kubeconfig)
	if got := result.statusNodes(t, exitFindings); got != "cp-1 unknown running" || !strings.Contains(result.stdout, wrongCluster) {
		t.Errorf("got %s", result.stdout)
	}
}

func TestStatusBeforeAnyVMSaysOnlyThat(t *testing.T) {
	atSite(t, vcsim.Config{Folders: []string{"/dc1/vm/prod"}}, "")
	t.Setenv("KUBECONFIG", "none.conf")
	result := run(t, "status")
	result.expect(t, exitFindings, "Cluster prod (v1.34.3) has no VM.\n\nerror  no-control-plane  pools\n")
	if lines := strings.Count(result.stdout, "\n"); lines != 5 {
		t.Errorf("it takes %d lines:\n%s", lines, result.stdout)
	}
}

// standInGaps are the checks that a stand-in API server with no workloads cannot pass.
const standInGaps = " --ignore-checks cloud-provider-missing,control-plane-unhealthy,kube-proxy-down"

func TestStatusFailsWhileANodeIsNotReadyOrHasNotJoined(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "w-1", "w-2")
	s.run("", "status"+standInGaps).expect(t, exitFine)
	s.leave("w-2")
	s.run("", "status"+standInGaps).expect(t, exitFindings, "is not healthy", "error  node-not-ready  prod", "have not joined: w-2\n")
	s.editNode("w-1", func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
	})
	s.run("", "status"+standInGaps).expect(t, exitFindings, "are not Ready: w-1\n")
	s.run("", "status"+standInGaps+",node-not-ready").expect(t, exitFine, "is not healthy")
}

func TestStatusLogsInOnceToVCenterAndToEachNode(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "w-1")
	t.Setenv("KUBECONFIG", "none.conf") // so that cp-1 is asked for its admin.conf, and later for its certificates
	var logins []string
	ctx := runctx.WithMachines(t.Context(), func(_ context.Context, node bootstrap.Node) (remote.Machine, error) {
		logins = append(logins, node.Name)
		return unreadableMachine{scriptedMachine{s, node.Name}}, nil
	})
	s.vcenter.ResetUsage()
	var out, errs bytes.Buffer
	exit := Run(ctx, Streams{In: strings.NewReader(""), Out: &out, Err: &errs}, []string{"status"})
	outcome{exit, out.String(), errs.String()}.expect(t, exitUnfinished, "of 2 certificates read")
	if got := fmt.Sprint(logins, s.vcenter.Usage().Logins); got != "[cp-1 w-1] 1" {
		t.Errorf("the logins to the nodes and to vCenter are %s", got)
	}
}

// unreadableMachine is a stand-in for a host whose files cannot be read.
type unreadableMachine struct{ remote.Machine }

func (unreadableMachine) ReadFile(context.Context, string) ([]byte, error) {
	return nil, fs.ErrPermission
}
