//go:build realbin

package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const vmPath = "/dc1/vm/w-1"

const ownUUID, otherUUID = "42010002-0405-0607-0809-0a0b0c0d0e0f", "42010004-0405-0607-0809-0a0b0c0d0e0f"

// stage is a real API server without controllers, and a simulated vCenter.
// The VM of w-1 is off and holds pv-db for two pods; cp-1 and w-2 are Ready.
type stage struct {
	*testing.T
	admin *kube.Client
	// watcher has the rights of the recover-watch addon and no others.
	watcher    *kube.Client
	kubeconfig string
	sim        *vcsim.Server
	sessions   vcenter.Sessions
}

func TestAgainstAnAPIServer(t *testing.T) {
	shared := &stage{T: t, kubeconfig: testbin.APIServer(t, "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection")}
	shared.connect()
	tests := map[string]func(*stage){
		"recovery taints, deletes the pods, and waits for driver and vCenter": recoversAndWaits,
		"without a Node it deletes the attachment and keeps the finalizer":    recoversWithoutANode,
		"a VM that starts stops the next write":                               stopsWhenTheVMStarts,
		"a dry run writes nothing":                                            dryRunWritesNothing,
		"removal waits for vCenter, and can be repeated":                      removalWaitsForVCenter,
		"removal takes the lock, and from a dead node's upgrade":              removalTakesTheLock,
		"the watcher waits out the grace period, acts, and undoes":            watcherActsAfterGrace,
		"the watcher pauses when many are down":                               watcherPauses,
		"the watcher leaves a person's taint":                                 watcherLeavesOtherTaints,
		"of two watchers one acts, and then the other":                        oneWatcherActs,
		"a rejected login ends the watcher":                                   watcherStopsOnRejection,
	}
	// They share the server, so their order is fixed.
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) {
			s := *shared
			s.T = t
			s.reset()
			tests[name](&s)
		})
	}
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) kubectl(input string, args ...string) string {
	s.Helper()
	var output strings.Builder
	err := new(change.Gate).Run(s.Context(), change.Command{
		Name:  testbin.Path(s, testbin.Latest, "kubectl"),
		Args:  append([]string{"--kubeconfig", s.kubeconfig, "--cache-dir", s.TempDir()}, args...),
		Stdin: strings.NewReader(input), Output: &output,
	})
	if err != nil {
		s.Fatalf("%v: %s", err, &output)
	}
	return output.String()
}

func (s *stage) connect() {
	rights, err := os.ReadFile("../../../addons/base/recover-watch/rbac.yaml")
	s.must(err)
	s.kubectl("{apiVersion: v1, kind: Namespace, metadata: {name: kubeadm-vsphere}}\n---\n"+string(rights),
		"create", "--validate=false", "-f", "-")
	s.admin, err = kube.Connect(s.kubeconfig, "")
	s.must(err)
	config := rest.CopyConfig(s.admin.Config)
	config.Impersonate.UserName = "system:serviceaccount:kubeadm-vsphere:recover"
	s.watcher, err = kube.ForConfig(config)
	s.must(err)
}

func (s *stage) reset() {
	s.sim = vcsim.Run(s, vcsim.Config{VMs: []vcsim.VM{{Path: vmPath, UUID: ownUUID, PoweredOff: true, Disks: []string{"disk-1"}}}})
	session, err := vcenter.Connect(s.Context(), s.sim.VCenter(), nil, s.sim.Account())
	s.must(err)
	s.sessions = vcenter.Sessions{session}
	s.Cleanup(s.sessions.Close)

	ctx, core, now, all := s.Context(), s.admin.CoreV1(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}
	s.dropAttachment()
	s.must(errors.Join(core.Nodes().DeleteCollection(ctx, now, all), core.Pods("default").DeleteCollection(ctx, now, all),
		core.Events("default").DeleteCollection(ctx, now, all), core.PersistentVolumes().DeleteCollection(ctx, now, all)))
	s.must(s.admin.UpdateNodeIDs(ctx, &change.Gate{}, kube.NodeIDs{"w-1": "vsphere://" + ownUUID}, "w-2"))

	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: %s}, " +
		"spec: {nodeName: w-1, containers: [{name: c, image: x}], volumes: [%s]}}\n---\n"
	const claim = "{name: v, persistentVolumeClaim: {claimName: db}}"
	const node = "{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: 'vsphere://%s'}, " +
		"status: {nodeInfo: {systemUUID: %[2]s}, conditions: [{type: Ready, status: '%s'}]}}\n---\n"
	s.kubectl(fmt.Sprintf(node, "w-1", ownUUID, "Unknown")+fmt.Sprintf(node, "w-2", otherUUID, "True")+
		fmt.Sprintf(node, "cp-1", "none", "True")+
		fmt.Sprintf(pod, "db", claim)+fmt.Sprintf(pod, "backup", claim)+fmt.Sprintf(pod, "web", "")+`
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-db}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: csi.vsphere.vmware.com, volumeHandle: disk-1}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: csi-1, finalizers: [external-attacher/csi-vsphere-vmware-com]}
spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, source: {persistentVolumeName: pv-db}}
`, "create", "--validate=false", "-f", "-")
}

// dropAttachment stands in for the controller manager and the driver, as far as the cluster goes.
func (s *stage) dropAttachment() {
	attachments := s.admin.StorageV1().VolumeAttachments()
	_, err := attachments.Patch(s.Context(), "csi-1", "application/merge-patch+json",
		[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	s.must(errors.Join(kube.IgnoreNotFound(err), kube.IgnoreNotFound(attachments.Delete(s.Context(), "csi-1", metav1.DeleteOptions{}))))
}

func (s *stage) detach() {
	s.dropAttachment()
	s.must(s.sim.DetachDisk(vmPath, "disk-1"))
}

func (s *stage) setReady(name string, status corev1.ConditionStatus) {
	_, err := s.admin.CoreV1().Nodes().PatchStatus(s.Context(), name,
		fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status))
	s.must(err)
}

const untouched = "node, pod backup, pod db, pod web, attachment"

// expect compares what is left of w-1.
func (s *stage) expect(want string) {
	s.Helper()
	if got := s.state(); got != want {
		s.Fatalf("w-1 has: %s\nwant:    %s", got, want)
	}
}

func (s *stage) state() string {
	cluster, err := s.admin.ReadNode(s.Context(), "w-1", fencing.Kinds()...)
	s.must(err)
	var parts []string
	if node := cluster.Node("w-1"); node != nil {
		parts = append(parts, "node")
		if fencing.OutOfService(node) != nil {
			parts[0] = "tainted node"
		}
	}
	for _, pod := range cluster.Pods {
		parts = append(parts, "pod "+pod.Name)
	}
	for _, attachment := range cluster.VolumeAttachments {
		if attachment.DeletionTimestamp != nil {
			parts = append(parts, "detaching attachment")
		} else {
			parts = append(parts, "attachment")
		}
	}
	return strings.Join(parts, ", ")
}

func (s *stage) target() fencing.Target {
	return fencing.Target{Name: "w-1", Client: s.admin, Finder: s.sessions, Gate: &change.Gate{}}
}

func (s *stage) run(steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(s.Context()); err != nil {
			return err
		}
	}
	return nil
}

// expectWaiting runs a wait until it says what it waits for.
func (s *stage) expectWaiting(target *fencing.Target, wait func(context.Context) error, what string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	target.Progress = onProgress("waiting for", cancel)
	if err := wait(ctx); err == nil || !strings.Contains(err.Error(), "still waiting for "+what) {
		s.Fatalf("want a wait for %s, got %v", what, err)
	}
}

func (s *stage) expectRefusal(err error, text string) {
	s.Helper()
	if refusal, ok := errors.AsType[*bootstrap.Refusal](err); !ok || !strings.Contains(fmt.Sprint(refusal.Findings), text) {
		s.Fatalf("want a refusal that says %q, got %v", text, err)
	}
}

func recoversAndWaits(s *stage) {
	r := &Recovery{Target: s.target()}
	s.must(s.run(r.Prove, r.Taint, r.DeletePods, r.DeleteAttachments))
	s.expect("tainted node, pod web, attachment")

	s.expectWaiting(&r.Target, r.Wait, "the attachment of pv-db")
	s.dropAttachment()
	s.expectWaiting(&r.Target, r.Wait, "the disk of pv-db")
	s.detach()
	s.must(r.Wait(s.Context()))

	s.must(s.sim.PowerOn(vmPath))
	s.must(r.Undo(s.Context()))
	s.expect("node, pod web")
}

func recoversWithoutANode(s *stage) {
	s.must(s.admin.CoreV1().Nodes().Delete(s.Context(), "w-1", metav1.DeleteOptions{}))
	r := &Recovery{Target: s.target()}
	s.must(s.run(r.Prove, r.Taint, r.DeleteAttachments))
	s.expect("pod backup, pod db, pod web, attachment") // not before the pods are gone

	skipping := &Recovery{Target: s.target()}
	s.must(s.run(skipping.Prove, skipping.DeletePods))
	s.expectWaiting(&skipping.Target, skipping.Wait, "the attachment of pv-db")
	s.expect("pod web, attachment") // nor if that phase is skipped

	s.must(r.DeleteAttachments(s.Context()))
	s.expectWaiting(&r.Target, r.Wait, "the attachment of pv-db (the driver has been asked")
	s.expect("pod web, detaching attachment")
}

func stopsWhenTheVMStarts(s *stage) {
	r := &Recovery{Target: s.target()}
	s.must(r.Prove(s.Context()))
	s.must(s.sim.PowerOn(vmPath))
	s.expectRefusal(r.Taint(s.Context()), "is running")
	s.expect(untouched)

	s.must(s.sim.PowerOff(vmPath))
	r.Gate.Before = func(string) error { return s.sim.PowerOn(vmPath) } // as the first pod is deleted
	s.expectRefusal(r.DeletePods(s.Context()), "is running")
	s.expect("node, pod db, pod web, attachment")
}

func dryRunWritesNothing(s *stage) {
	var report strings.Builder
	r := &Recovery{Target: s.target()}
	r.Gate = &change.Gate{DryRun: true, Report: &report}
	s.must(s.run(r.Prove, r.Taint, r.DeletePods, r.DeleteAttachments, r.Wait))
	s.expect(untouched)
	if !strings.Contains(report.String(), "taint Node w-1") || !strings.Contains(report.String(), "delete pod default/db") {
		s.Errorf("the report is:\n%s", &report)
	}
}
