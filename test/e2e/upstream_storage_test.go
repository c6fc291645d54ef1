//go:build e2eupstream

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// A node of the lab has no disks, so a volume is attached and never mounted, and its pod never starts.

// movingClaim is on a datastore that all zones of the first vCenter share.
const movingClaim = "moving"

func (u *upstream) claim(t *testing.T, name, class string) {
	t.Helper()
	const claim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s}
spec: {storageClassName: %q, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	u.Workstation.Pipe(t, fmt.Sprintf(claim, name, class), "kubectl", "create", "-f", "-")
}

// waitUntilBound returns a claim's PersistentVolume and the id of its disk.
func (u *upstream) waitUntilBound(t *testing.T, claim string) (volume, disk string) {
	t.Helper()
	u.waitForValue(t, "Bound", "pvc/"+claim, "{.status.phase}")
	volume = u.Kubectl(t, "get", "pvc", claim, "-o", "jsonpath={.spec.volumeName}")
	return volume, u.Kubectl(t, "get", "pv", volume, "-o", "jsonpath={.spec.csi.volumeHandle}")
}

// attach puts a claim's one pod on a node, and waits until the Node uses the volume and its VM has the disk.
func (u *upstream) attach(t *testing.T, claim, node string, vcenter *vcsim.Server) {
	t.Helper()
	u.Workstation.Pipe(t, strings.NewReplacer("CLAIM", claim, "NODE", node, "IMAGE", lab.Busybox).Replace(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: CLAIM}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: CLAIM}}
  template:
    metadata: {labels: {app: CLAIM}}
    spec:
      nodeSelector: {kubernetes.io/hostname: NODE}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: CLAIM}}]
      containers: [{name: main, image: "IMAGE", volumeMounts: [{name: data, mountPath: /data}]}]
`), "kubectl", "apply", "-f", "-")
	_, disk := u.waitUntilBound(t, claim)
	vm := u.Node(t, node).Path
	u.WaitForNode(t, node, "uses "+claim, func(object *corev1.Node) error {
		for _, listed := range []string{fmt.Sprint(object.Status.VolumesAttached), fmt.Sprint(object.Status.VolumesInUse)} {
			if !strings.Contains(listed, "^"+disk) {
				return fmt.Errorf("it has %v and uses %v", object.Status.VolumesAttached, object.Status.VolumesInUse)
			}
		}
		if holder := vcenter.DiskHolder(disk); holder != vm {
			return fmt.Errorf("vCenter has the disk on %q", holder)
		}
		return nil
	})
}

func (u *upstream) provision(t *testing.T) {
	u.claim(t, "by-default", "standard")
	u.claim(t, "by-policy", "by-policy")
	u.claim(t, movingClaim, "by-datastore")
	u.waitUntilBound(t, "by-policy")
	u.attach(t, movingClaim, u.leader(t).Name, u.VCenter)
	u.attach(t, "by-default", "cp-2", u.VCenter)

	volume, disk := u.waitUntilBound(t, "by-default")
	u.Kubectl(t, "patch", "pvc", "by-default", "-p", `{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}`)
	u.waitForValue(t, "2Gi", "pv/"+volume, "{.spec.capacity.storage}")
	if grown, _ := u.VCenter.Disk(disk); grown.SizeMB != 2048 {
		t.Errorf("vCenter has %+v", grown)
	}

	u.Kubectl(t, "delete", "deployment/by-default", "pvc/by-default", "--wait=false")
	lab.Eventually(t, "the disk goes with its claim", func() error {
		if left, exists := u.VCenter.Disk(disk); exists {
			return fmt.Errorf("vCenter has %+v", left)
		}
		return nil
	})
}

// rotatePassword measures from the moment at which the old login stops working until a new claim is bound.
func (u *upstream) rotatePassword(t *testing.T) {
	u.password = `N3w"pa\ss;#é`
	u.Workstation = u.Workstation.WithEnv("VSPHERE_PASSWORD=" + u.password)
	oldPods := csiPods(t, u.Lab, "vsphere-csi-controller", "{.metadata.name}")

	start := time.Now()
	u.VCenter.SetPassword(vcsim.User, u.password)
	u.VCenter.ExpireSessions()
	applyFrom(t, u.Workstation, "--secrets-only")
	u.claim(t, "after-rotation", "by-policy")
	u.waitUntilBound(t, "after-rotation")
	// With the leases of upstream's manifest, this takes 150 seconds.
	expectFaster(t, "the gap in storage", time.Since(start), 90*time.Second)

	u.waitForAddons(t)
	pods := csiPods(t, u.Lab, "vsphere-csi-controller", "{.metadata.name}")
	if slices.ContainsFunc(pods, func(pod string) bool { return slices.Contains(oldPods, pod) }) {
		t.Errorf("the controllers were %v, and are %v", oldPods, pods)
	}
	u.expectProviderAtWork(t)
}

func (u *upstream) recoverLeader(t *testing.T) {
	dead := u.dead
	_, disk := u.waitUntilBound(t, movingClaim)
	u.waitUntilSilent(t, dead.Name)
	if holder := u.VCenter.DiskHolder(disk); holder != dead.Path {
		t.Fatalf("before recover, the disk is on %q", holder)
	}

	start := time.Now()
	v := u.ask(t, "recover", dead.Name, "--yes")
	fatalIf(t, v.is(nil))
	expectFaster(t, "recover", time.Since(start), time.Minute)
	if holder := u.VCenter.DiskHolder(disk); holder != "" {
		t.Fatalf("after recover, the disk is on %s: %s", holder, v.Result)
	}
	u.attach(t, movingClaim, u.anotherControlPlane(dead), u.VCenter)

	dead.PowerOn(t)
	fatalIf(t, u.ask(t, "recover", "--undo", dead.Name).is(nil))
	u.waitForAddons(t)
}
