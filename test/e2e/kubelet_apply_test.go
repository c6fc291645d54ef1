package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// staticCPUs is valid, and stops a kubelet whose CPU manager has run with another policy.
const staticCPUs = "{cpuManagerPolicy: static, kubeReserved: {cpu: 100m}}"

// runKubeletCommand runs `kubeadm-vsphere kubelet`, which must end with that status and print each text.
func runKubeletCommand(t *testing.T, machine *lab.Machine, args string, status int, texts ...string) {
	t.Helper()
	result := machine.Try(t, append([]string{"kubeadm-vsphere", "kubelet"}, strings.Fields(args)...)...)
	t.Logf("%s$ kubeadm-vsphere kubelet %s\n%s", machine.Name, args, result)
	if result.ExitCode != status {
		t.Fatalf("want status %d", status)
	}
	for _, text := range texts {
		if !strings.Contains(result.Output(), text) {
			t.Errorf("the output lacks %q", text)
		}
	}
}

// configzOf asks a node's kubelet through the API server, and so without the program under test.
func configzOf(t *testing.T, l *lab.Lab, node string) (dump string) {
	t.Helper()
	lab.Eventually(t, node+" shows /configz", func() error {
		body, err := l.Client(t).CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", node, "proxy/configz").DoRaw(t.Context())
		dump = string(body)
		return err
	})
	return dump
}

func expectInConfigz(t *testing.T, l *lab.Lab, node, text string) {
	t.Helper()
	if dump := configzOf(t, l, node); !strings.Contains(dump, text) {
		t.Errorf("/configz of %s lacks %s: %s", node, text, dump)
	}
}

func waitForPodCapacity(t *testing.T, l *lab.Lab, name string, want int64) {
	t.Helper()
	l.WaitForNode(t, name, fmt.Sprintf("a capacity of %d pods", want), func(node *corev1.Node) error {
		if got := node.Status.Capacity.Pods().Value(); got != want {
			return fmt.Errorf("it is %d", got)
		}
		return nil
	})
}

func TestKubeletApplyChangesMaxPodsFromADumpAndRollbackUndoesIt(t *testing.T) {
	l := sharedCluster(t)
	node := l.Node(t, "w-1")
	node.WriteFile(t, "dump.json", strings.Replace(configzOf(t, l, "w-1"), `"maxPods":110`, `"maxPods":150`, 1))

	runKubeletCommand(t, node.Machine, "apply -f dump.json", 0, "reports the new values")
	waitForPodCapacity(t, l, "w-1", 150)
	if got := node.ReadFile(t, kubeletDropIns+"/90-local.conf"); !strings.HasSuffix(got, kubeletHead+"maxPods: 150\n") {
		t.Errorf("the drop-in should hold maxPods alone:\n%s", got)
	}
	runKubeletCommand(t, node.Machine, "rollback", 0, "reports the new values")
	waitForPodCapacity(t, l, "w-1", 110)
	l.WaitUntilReady(t, "w-1")
}

func TestKubeletApplyMovesAFlagThatHidesTheChange(t *testing.T) {
	l := sharedCluster(t)
	node := l.Node(t, "w-1")
	original := node.ReadFile(t, kubeletExtraArgs)
	defer func() {
		node.WriteFile(t, kubeletExtraArgs, original)
		node.Sh(t, "rm -f "+kubeletDropIns+"/90-local.conf /var/lib/kubeadm-vsphere/kubelet.json; systemctl restart kubelet")
		configzOf(t, l, "w-1")
		l.WaitUntilReady(t, "w-1")
	}()
	node.WriteFile(t, kubeletExtraArgs, "KUBELET_EXTRA_ARGS=\"--v=1 --authorization-mode AlwaysAllow\"\n")
	node.Run(t, "systemctl", "restart", "kubelet")
	expectInConfigz(t, l, "w-1", `"mode":"AlwaysAllow"`)

	node.WriteFile(t, "webhook.yaml", "authorization: {mode: Webhook}\n")
	runKubeletCommand(t, node.Machine, "apply -f webhook.yaml", 1, "kubelet-setting-hidden", "--authorization-mode in /etc/default/kubelet")
	runKubeletCommand(t, node.Machine, "apply -f webhook.yaml --move-flag", 0, "AlwaysAllow   Webhook", "reports the new values")
	expectInConfigz(t, l, "w-1", `"mode":"Webhook"`)
	if got := node.ReadFile(t, kubeletExtraArgs); got != "KUBELET_EXTRA_ARGS=\"--v=1\"\n" {
		t.Errorf("%s is %q", kubeletExtraArgs, got)
	}
}

func TestKubeletApplyUndoesAChangeThatStopsTheKubelet(t *testing.T) {
	l := sharedCluster(t)
	node := l.Node(t, "w-1")
	l.RunPod(t, "bystander", "w-1")
	// The time at which its first process started tells a container that ran throughout.
	birth := []string{"kubectl", "exec", "bystander", "--", "busybox", "cut", "-d", " ", "-f", "22", "/proc/1/stat"}
	before := l.Workstation.Run(t, birth...)
	node.WriteFile(t, "static.yaml", staticCPUs)

	started := time.Now()
	runKubeletCommand(t, node.Machine, "apply -f static.yaml", 3, "could not restore state from checkpoint", "the change is undone")
	took := time.Since(started)
	t.Logf("undone in %s", took)
	if took > time.Minute {
		t.Error("that is more than a minute")
	}
	expectInConfigz(t, l, "w-1", `"cpuManagerPolicy":"none"`)
	l.WaitUntilReady(t, "w-1")
	if after := l.Workstation.Run(t, birth...); after != before {
		t.Errorf("the pod's process started at %q, and now at %q", before, after)
	}
}

func TestKubeletChangeThatIsCutOffIsUndoneUnasked(t *testing.T) {
	t.Parallel()
	node := standaloneKubelet(t)
	restartStandalone(t, node)
	node.WriteFile(t, "change.yaml", "maxPods: 200")
	const configz = "curl -fsSk https://127.0.0.1:10250/configz"
	for _, cut := range []struct {
		name string
		do   func(*lab.Process)
	}{
		{"a kill", func(apply *lab.Process) { apply.Kill() }},
		{"a power cut", func(*lab.Process) { node.PowerOff(t); node.PowerOn(t) }},
	} {
		apply := node.Start(t, "kubeadm-vsphere", "kubelet", "apply", "-f", "change.yaml")
		apply.WaitForOutput(t, "Restarting the kubelet")
		node.Sh(t, "until "+configz+` | grep '"maxPods":200'; do sleep 0.1; done`)
		cut.do(apply)
		lab.Eventually(t, "the old state is back after "+cut.name, func() error {
			result := node.Try(t, "bash", "-ec", configz+` | grep '"maxPods":110'; `+
				"test ! -e "+kubeletDropIns+"/90-local.conf; ! systemctl is-active kubeadm-vsphere-kubelet-guard")
			if result.ExitCode != 0 {
				return fmt.Errorf("%s", result)
			}
			return nil
		})
		runKubeletCommand(t, node.Machine, "rollback --interrupted", 0, "No change was cut off")
	}
}
