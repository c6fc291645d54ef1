package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const providerDaemonSet = "DaemonSet kube-system/vsphere-cloud-controller-manager"

// applyFrom runs apply, which must succeed, and returns its steps.
func applyFrom(t testing.TB, machine *lab.Machine, args ...string) (steps []string) {
	t.Helper()
	var outcome struct {
		Changes []struct{ Action, Subject string }
	}
	output := machine.Run(t, slices.Concat([]string{"kubeadm-vsphere", "apply", "--yes", "-o", "json"}, args)...)
	if err := json.Unmarshal([]byte(output), &outcome); err != nil {
		t.Fatalf("%v in %s", err, output)
	}
	for _, change := range outcome.Changes {
		steps = append(steps, change.Action+" "+change.Subject)
	}
	return steps
}

func expectSteps(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("apply took the steps %q, want %q", got, want)
	}
}

func providerPodUIDs(t testing.TB, l *lab.Lab) string {
	return l.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "name=vsphere-cloud-controller-manager",
		"-o", "jsonpath={.items[*].metadata.uid}")
}

// expectNewProviderAtWork waits until the old pod is gone, and then has a Node initialised again, which needs a login to vCenter.
func expectNewProviderAtWork(t testing.TB, l *lab.Lab, oldPod string) {
	t.Helper()
	lab.Eventually(t, "the cloud provider has a new pod", func() error {
		if pods := providerPodUIDs(t, l); pods == "" || strings.Contains(pods, oldPod) {
			return fmt.Errorf("its pods are %q", pods)
		}
		return nil
	})
	l.Kubectl(t, "taint", "node", "w-2", lab.UninitializedTaint+"=true:NoSchedule")
	l.WaitUntilReady(t, "w-2")
}

func TestApplyInstallsAndRemovesWhatClusterYAMLSays(t *testing.T) {
	l := sharedCluster(t)
	// Other scenarios add and remove nodes, but what init installed must be what apply would.
	for _, step := range applyFrom(t, l.Workstation) {
		if step != "update ConfigMap kubeadm-vsphere/vsphere-nodes" && step != "update ConfigMap kubeadm-vsphere/join" {
			t.Errorf("after init, apply had to %s", step)
		}
	}

	l.Workstation.WriteFile(t, "more/sleeper.yaml", `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sleeper}
spec:
  selector: {matchLabels: {app: sleeper}}
  template:
    metadata: {labels: {app: sleeper}}
    spec:
      nodeSelector: {node-role.kubernetes.io/worker: ""}
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "`+lab.Busybox+`"}]
`)
	l.Workstation.WriteFile(t, "more/cluster.yaml", lab.MergeYAML(t, l.Workstation.ReadFile(t, "cluster.yaml"), `
manifests: [sleeper.yaml]
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"], labels: {node-role.kubernetes.io/worker: ""}}
`))
	expectSleepers := func(want string) {
		lab.Eventually(t, "the pods are "+want, func() error {
			if got := l.Kubectl(t, "get", "pods", "-l", "app=sleeper", "-o", "jsonpath={.items[*].status.phase}"); got != want {
				return fmt.Errorf("they are %q", got)
			}
			return nil
		})
	}
	expectSteps(t, applyFrom(t, l.Workstation, "--config", "more/cluster.yaml"),
		"create DaemonSet default/sleeper", "update Node w-1", "update Node w-2")
	expectSleepers("Running Running")
	expectSteps(t, applyFrom(t, l.Workstation), "delete DaemonSet default/sleeper", "update Node w-1", "update Node w-2")
	expectSleepers("")
}

func TestTheProviderWorksAfterItsPasswordIsRotated(t *testing.T) {
	l := sharedCluster(t)
	const rotated = `Rotated "Pass" #2`
	rotate := func(password string) {
		oldPod := providerPodUIDs(t, l)
		l.VCenter.SetPassword(vcsim.User, password)
		l.VCenter.ExpireSessions()
		expectSteps(t, applyFrom(t, l.Workstation.WithEnv("VSPHERE_PASSWORD="+password), "--secrets-only"),
			"update Secret kubeadm-vsphere/vsphere-cloud-secret", "restart "+providerDaemonSet)
		expectNewProviderAtWork(t, l, oldPod)
	}

	oldPod := providerPodUIDs(t, l)
	early := l.Workstation.WithEnv("VSPHERE_PASSWORD="+rotated).Try(t, "kubeadm-vsphere", "apply", "--yes", "--secrets-only")
	if early.ExitCode != 1 || !strings.Contains(early.Stdout, "credentials-rejected") || providerPodUIDs(t, l) != oldPod {
		t.Errorf("before vCenter has the new password: %s", early)
	}
	defer rotate(vcsim.Password)
	rotate(rotated)
}

func TestAdoptionNeverRunsTwoProviders(t *testing.T) {
	l := sharedCluster(t)
	// Without the label it is, to apply, somebody else's.
	l.Kubectl(t, "-n", "kube-system", "label", "daemonset", "vsphere-cloud-controller-manager", "app.kubernetes.io/managed-by-")
	unasked := l.Workstation.Try(t, "kubeadm-vsphere", "apply", "--yes")
	if unasked.ExitCode != 1 || !strings.Contains(unasked.Stdout, "addon-not-ours") {
		t.Errorf("without --adopt: %s", unasked)
	}
	oldPod := providerPodUIDs(t, l)
	events := l.Workstation.Start(t, "kubectl", "-n", "kube-system", "get", "pods", "-l", "name=vsphere-cloud-controller-manager",
		"--watch", "--output-watch-events", "-o", `jsonpath={.type} {.object.metadata.uid}{"\n"}`)
	events.WaitForOutput(t, "ADDED "+oldPod)

	steps := applyFrom(t, l.Workstation, "--adopt")
	expectSteps(t, steps[:min(2, len(steps))], "delete "+providerDaemonSet, "create "+providerDaemonSet)
	expectNewProviderAtWork(t, l, oldPod)
	events.WaitForOutput(t, "ADDED "+providerPodUIDs(t, l))
	seen := events.Output()
	if strings.Count(seen, "ADDED") != 2 || !strings.Contains(seen[:strings.LastIndex(seen, "ADDED")], "DELETED "+oldPod) {
		t.Errorf("the new pod did not wait for the end of the old one:\n%s", seen)
	}
}
