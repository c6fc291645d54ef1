package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// These helpers look only at the driver's pods, so they serve the stand-in images and the real programs alike.

const (
	csiNamespace = "vmware-system-csi"
	withCSI      = "csi: {storageClasses: [{name: standard, default: true}]}"
)

// csiPods returns a JSONPath of each pod of vsphere-csi-controller or vsphere-csi-node.
func csiPods(t testing.TB, l *lab.Lab, app, path string, flags ...string) []string {
	t.Helper()
	args := []string{"-n", csiNamespace, "get", "pods", "--selector=app=" + app, "-o", `jsonpath={range .items[*]}` + path + `{" "}{end}`}
	return strings.Fields(l.Kubectl(t, append(args, flags...)...))
}

// waitForCSI returns once each of these control planes has a ready controller and node plugin of the newest template.
func waitForCSI(t testing.TB, l *lab.Lab, controlPlanes ...string) {
	t.Helper()
	const state = `{.spec.nodeName}={.status.conditions[?(@.type=="Ready")].status}{.metadata.deletionTimestamp}`
	timeout := "--timeout=" + lab.Patience.String()
	for kind, app := range map[string]string{"deployment": "vsphere-csi-controller", "daemonset": "vsphere-csi-node"} {
		l.Kubectl(t, "-n", csiNamespace, "rollout", "status", kind+"/"+app, timeout)
		lab.Eventually(t, fmt.Sprint(app, " is ready on ", controlPlanes), func() error {
			pods := csiPods(t, l, app, state)
			if slices.ContainsFunc(controlPlanes, func(name string) bool { return !slices.Contains(pods, name+"=True") }) {
				return fmt.Errorf("its pods are %v", pods)
			}
			return nil
		})
	}
}

// expectCSIControllerEvicted runs something that must drain a control plane, and without --delete-emptydir-data.
// It first makes sure that the node has a controller at which kubectl's own drain stops.
func expectCSIControllerEvicted(t testing.TB, l *lab.Lab, node string, drain func()) {
	t.Helper()
	pods := csiPods(t, l, "vsphere-csi-controller", "{.metadata.name}", "--field-selector=spec.nodeName="+node)
	if len(pods) != 1 {
		t.Fatalf("the CSI controllers on %s are %v, want one", node, pods)
	}
	plain := l.Workstation.Try(t, "kubectl", "drain", node, "--ignore-daemonsets", "--dry-run=client")
	if plain.ExitCode == 0 || !strings.Contains(plain.Stderr, "local storage") || !strings.Contains(plain.Stderr, pods[0]) {
		t.Fatalf("kubectl should refuse to drain %s for the emptyDir of %s: %s", node, pods[0], plain)
	}
	drain()
	if slices.Contains(csiPods(t, l, "vsphere-csi-controller", "{.metadata.name}"), pods[0]) {
		t.Errorf("%s was not evicted from %s", pods[0], node)
	}
}

// expectCSIDriverTag checks the release that the controller's and the node plugin's templates name.
func expectCSIDriverTag(t testing.TB, l *lab.Lab, want string) {
	t.Helper()
	for _, workload := range []string{"deployment/vsphere-csi-controller", "daemonset/vsphere-csi-node"} {
		images := strings.Fields(l.Kubectl(t, "-n", csiNamespace, "get", workload, "-o", "jsonpath={..image}"))
		if !slices.Contains(images, "registry.k8s.io/csi-vsphere/driver:"+want) {
			t.Errorf("%s has the images %v, want the driver %s", workload, images, want)
		}
	}
}
