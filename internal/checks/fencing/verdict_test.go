package fencing

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const ownUUID, otherUUID = "42010002-0405-0607-0809-0a0b0c0d0e0f", "42010004-0405-0607-0809-0a0b0c0d0e0f"

const deadNode = `
apiVersion: v1
kind: Node
metadata: {name: w-1}
spec: {providerID: "vsphere://42010002-0405-0607-0809-0a0b0c0d0e0f"}
status:
  conditions: [{type: Ready, status: Unknown}]
  nodeInfo: {systemUUID: 02000142-0504-0706-0809-0A0B0C0D0E0F}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: w-1, namespace: kube-node-lease},
  spec: {renewTime: "2020-03-01T11:55:00Z", leaseDurationSeconds: 40}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-db}, spec: {csi: {driver: csi.vsphere.vmware.com, volumeHandle: disk-1}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-nfs},
  spec: {claimRef: {namespace: shop, name: files}, nfs: {server: nas, path: /}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db, namespace: shop},
  spec: {nodeName: w-1, volumes: [{name: v, persistentVolumeClaim: {claimName: db}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop},
  spec: {nodeName: w-1, volumes: [{name: v, persistentVolumeClaim: {claimName: files}}]}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: csi-1},
  spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, source: {persistentVolumeName: pv-db}}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: foreign}, spec: {attacher: other.example, nodeName: w-1}}
`

// scene is the evidence about w-1, whose VM is off and holds pv-db.
type scene struct{ *Evidence }

func newScene(t *testing.T) *scene {
	cluster, err := kube.ParseDump("objects.yaml", []byte(deadNode))
	if err != nil {
		t.Fatal(err)
	}
	return &scene{Evidence: &Evidence{
		Name: "w-1", Cluster: cluster, Recorded: "vsphere://" + ownUUID, Now: time.Date(2020, 3, 1, 12, 0, 0, 0, time.UTC),
		Topology: &bootstrap.Topology{VCenters: []bootstrap.Inventory{{
			Hosts: []bootstrap.Host{{Name: "esx-1", Path: "/dc1/host/a/esx-1", Connection: bootstrap.Connected}},
			Others: []bootstrap.VM{{
				Path: "/dc1/vm/w-1", UUID: ownUUID, Host: "/dc1/host/a/esx-1", Power: bootstrap.PoweredOff, Connection: bootstrap.Connected,
				Disks: []bootstrap.Disk{{ID: "disk-1"}},
			}},
		}}},
	}}
}

func (s *scene) inventory() *bootstrap.Inventory { return &s.Topology.VCenters[0] }
func (s *scene) vm() *bootstrap.VM               { return &s.inventory().Others[0] }
func (s *scene) lease() *coordinationv1.Lease    { return &s.Cluster.Leases[0] }

func (s *scene) powerOn()    { s.vm().Power = bootstrap.PoweredOn }
func (s *scene) deleteVM()   { s.inventory().Others = nil }
func (s *scene) deleteNode() { s.Cluster.Nodes = nil }
func (s *scene) beReady()    { s.Node().Status.Conditions[0].Status = corev1.ConditionTrue }
func (s *scene) beat()       { s.lease().Spec.RenewTime.Time = s.Now.Add(-39 * time.Second) }
func (s *scene) release()    { s.Cluster.VolumeAttachments, s.Cluster.Pods, s.vm().Disks = nil, nil, nil }

func (s *scene) loseHost() {
	s.powerOn()
	s.inventory().Hosts[0].Connection, s.vm().Connection = "notResponding", "disconnected"
}

type judgement struct {
	name  string
	stage func(*scene)
	vm    State
	// actions is what is allowed. If refusal is set, the one error must say that instead.
	actions, refusal string
}

func judgeAll(t *testing.T, judge func(*Evidence) *Verdict, cases []judgement) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			c.stage(s)
			v := judge(s.Evidence)
			var actions []string
			for _, action := range v.Actions {
				actions = append(actions, action.Action+" "+action.Subject)
			}
			if got := strings.Join(actions, ", "); v.VM != c.vm || got != c.actions {
				t.Errorf("the VM is %s and the actions are %q; want %s and %q", v.VM, got, c.vm, c.actions)
			}
			if refused := v.Findings.Err() != nil; refused != (c.refusal != "") || !strings.Contains(fmt.Sprint(v.Findings), c.refusal) {
				t.Errorf("want the refusal %q, got %v", c.refusal, v.Findings)
			}
		})
	}
}

func TestRecoveryNeedsProof(t *testing.T) {
	const everything = "taint w-1, delete-pod shop/db, detach pv-db"
	twin := func(vm bootstrap.VM) func(*scene) {
		return func(s *scene) {
			s.Topology.VCenters = append(s.Topology.VCenters, bootstrap.Inventory{Others: []bootstrap.VM{vm}})
		}
	}
	judgeAll(t, JudgeRecovery, []judgement{
		{"off", func(*scene) {}, PoweredOff, everything, ""},
		{"off, with the Node deleted", (*scene).deleteNode, PoweredOff, "delete-pod shop/db, detach pv-db", ""},
		{"off, beside its placeholder", twin(bootstrap.VM{UUID: ownUUID, Placeholder: true}), PoweredOff, everything, ""},

		{"running", (*scene).powerOn, Running, "", "may be writing"},
		{"suspended", func(s *scene) { s.vm().Power = bootstrap.Suspended }, Unknown, "", "would resume"},
		{"last seen off on a lost host", func(s *scene) {
			s.loseHost()
			s.vm().Power = bootstrap.PoweredOff
		}, Unknown, "", "--host-fenced esx-1"},
		{"inaccessible", func(s *scene) { s.vm().Connection = "inaccessible" }, Unknown, "", "proves nothing"},
		{"on a host that the account cannot see", func(s *scene) { s.inventory().Hosts = nil }, Unknown, "", "not visible"},
		{"not found", (*scene).deleteVM, Unknown, "", "--vm-deleted"},
		{"a twin in another vCenter", twin(bootstrap.VM{Path: "/dc9/vm/copy", UUID: ownUUID, Power: bootstrap.PoweredOff}),
			Unknown, "", "/dc9/vm/copy"},
		{"a twin in the other byte order", twin(bootstrap.VM{UUID: "02000142-0504-0706-0809-0a0b0c0d0e0f"}), Unknown, "", "2 VMs"},
		{"a fresh Lease", (*scene).beat, PoweredOff, "", "not stale"},
		{"a Lease from a clock that is ahead", func(s *scene) {
			s.lease().Spec.RenewTime.Time = s.Now.Add(time.Hour)
		}, PoweredOff, "", "not stale"},
		{"a Node that is still Ready", (*scene).beReady, PoweredOff, "", "still Ready"},

		{"no provider ID", func(s *scene) { s.Node().Spec.ProviderID = "" }, Unknown, "", "names no VM"},
		{"another systemUUID", func(s *scene) { s.Node().Status.NodeInfo.SystemUUID = otherUUID }, Unknown, "", "systemUUID"},
		{"another record", func(s *scene) { s.Recorded = "vsphere://" + otherUUID }, Unknown, "", "vsphere-nodes has"},
		{"neither Node nor record", func(s *scene) { s.deleteNode(); s.Recorded = "" }, Unknown, "", "does not say which VM"},
		{"a volume of the name's earlier VM", func(s *scene) {
			s.Cluster.VolumeAttachments[0].Annotations = map[string]string{kube.AnnotationAttachedTo: otherUUID}
		}, Unknown, "", "had the name before"},

		{"vouched deleted", func(s *scene) { s.deleteVM(); s.Override.VMDeleted = true }, Deleted, everything, ""},
		{"vouched deleted, and there", func(s *scene) { s.Override.VMDeleted = true }, PoweredOff, "", "the VM exists"},
		{"vouched deleted, and beating", func(s *scene) { s.deleteVM(); s.beat(); s.Override.VMDeleted = true }, Unknown, "", "not stale"},
		{"vouched deleted, with a placeholder left", func(s *scene) {
			s.vm().Placeholder, s.Override.VMDeleted = true, true
		}, Unknown, "", "another site"},
		{"vouched fenced", func(s *scene) { s.loseHost(); s.Override.HostFenced = "ESX-1" }, PoweredOff, everything, ""},
		{"vouched fenced, and restarted elsewhere", func(s *scene) {
			s.powerOn()
			s.Override.HostFenced = "esx-2"
		}, Running, "", "is on host esx-1"},
		{"vouched fenced, and connected", func(s *scene) {
			s.powerOn()
			s.Override.HostFenced = "esx-1"
		}, Running, "", "vCenter is connected"},
		{"vouched fenced, and beating", func(s *scene) {
			s.loseHost()
			s.beat()
			s.Override.HostFenced = "esx-1"
		}, Unknown, "", "not stale"},
		{"vouched deleted, and reporting a fault by a slow clock", func(s *scene) {
			s.deleteVM()
			s.Node().Status.Conditions[0].Status, s.Override.VMDeleted = corev1.ConditionFalse, true
		}, Unknown, "", "not been missed"},
		{"running again with the taint", func(s *scene) {
			s.powerOn()
			s.Node().Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}}
		}, Running, "", "recover --undo w-1"},
		{"vouched fenced, and not found", func(s *scene) {
			s.deleteVM()
			s.Override.HostFenced = "esx-1"
		}, Unknown, "", "no proof that it is gone"},
	})
}

func TestTheWaitSaysThatNothingIsDetachedOnALostHost(t *testing.T) {
	s := newScene(t)
	if left := JudgeRecovery(s.Evidence).Unreleased(); fmt.Sprint(left) != "[pod shop/db the attachment of pv-db]" {
		t.Errorf("on a connected host it waits for %q", left)
	}
	s.loseHost()
	s.Override.HostFenced = "esx-1"
	left := JudgeRecovery(s.Evidence).Unreleased()
	if len(left) != 3 || !strings.HasPrefix(left[0], "host esx-1") || !strings.Contains(left[0], "--vm-deleted") {
		t.Errorf("on a fenced host it waits for %q, want the host and the way out first", left)
	}
	s.Cluster.VolumeAttachments, s.Cluster.Pods = nil, nil
	if left := JudgeRecovery(s.Evidence).Unreleased(); len(left) != 0 {
		t.Errorf("with no attachment left it waits for %q", left)
	}
}

func TestUndoNeedsTheVMBackWithoutItsOldVolumes(t *testing.T) {
	tainted := func(s *scene) {
		s.Node().Spec.Taints = []corev1.Taint{
			{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute, TimeAdded: &metav1.Time{Time: s.Now}},
		}
	}
	judgeAll(t, JudgeUndo, []judgement{
		{"back without volumes", func(s *scene) { tainted(s); s.powerOn(); s.release() }, Running, "untaint w-1", ""},
		{"back, with a volume given since", func(s *scene) {
			tainted(s)
			s.powerOn()
			s.Cluster.VolumeAttachments[0].CreationTimestamp.Time = s.Now.Add(time.Minute)
		}, Running, "untaint w-1", ""},
		{"never tainted", (*scene).powerOn, Running, "", ""},
		{"still off", func(s *scene) { tainted(s); s.release() }, PoweredOff, "", "not back"},
		{"with the attachment", func(s *scene) { tainted(s); s.powerOn() }, Running, "", "pv-db"},
		{"with the disk alone", func(s *scene) { tainted(s); s.powerOn(); s.Cluster.VolumeAttachments = nil }, Running, "", "pv-db"},
		{"no Node", (*scene).deleteNode, PoweredOff, "", "no Node to lift"},
	})
}

func TestRemovalNeedsADrainOrAStoppedVMWithoutVolumes(t *testing.T) {
	local := func(s *scene, hosts ...string) {
		terms := []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: hosts}},
		}}
		s.Cluster.Volumes[1].Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	judgeAll(t, JudgeRemoval, []judgement{
		{"alive", func(s *scene) { s.powerOn(); s.beReady() }, Running, "drain w-1, detach pv-db", ""},
		{"off without volumes", (*scene).release, PoweredOff, "", ""},
		{"interrupted after the Node was deleted", func(s *scene) { s.powerOn(); s.release(); s.deleteNode() }, Running, "", ""},
		{"vouched deleted", func(s *scene) { s.release(); s.deleteVM(); s.Override.VMDeleted = true }, Deleted, "", ""},
		{"off with a volume", func(*scene) {}, PoweredOff, "", "recover w-1` first"},
		{"off with another cluster's disk", func(s *scene) {
			s.release()
			s.vm().Disks = []bootstrap.Disk{{ID: "disk-9"}}
		}, PoweredOff, "", "disk disk-9"},
		{"off with a plain disk from elsewhere", func(s *scene) {
			s.release()
			s.vm().PlainDisks = []bootstrap.PlainDisk{{File: "[ds] w-1/w-1.vmdk", Own: true}, {File: "[ds] kubevols/a.vmdk"}}
		}, PoweredOff, "", "holds: disk [ds] kubevols/a.vmdk on VM"},
		{"off with an in-tree volume in its own folder", func(s *scene) {
			s.release()
			s.Cluster.Volumes[0].Spec.CSI = nil
			s.Cluster.Volumes[0].Spec.VsphereVolume = &corev1.VsphereVirtualDiskVolumeSource{VolumePath: "[ds] w-1/a.vmdk"}
			s.vm().PlainDisks = []bootstrap.PlainDisk{{File: "[ds] w-1/a.vmdk", Own: true}}
		}, PoweredOff, "", "the disk of pv-db"},
		{"off with only its own disks", func(s *scene) {
			s.release()
			s.vm().PlainDisks = []bootstrap.PlainDisk{{File: "[ds] w-1/w-1.vmdk", Own: true}}
		}, PoweredOff, "", ""},
		{"alive, with a volume on its own disk", func(s *scene) {
			s.powerOn()
			s.beReady()
			local(s, "w-1")
		}, Running, "", "own disks: pv-nfs"},
		{"off, with such a volume under its host name", func(s *scene) {
			s.release()
			s.Node().Labels = map[string]string{corev1.LabelHostname: "w-1.example.com"}
			local(s, "w-1.example.com")
		}, PoweredOff, "", "own disks: pv-nfs"},
		{"off, with a volume that another node shares", func(s *scene) { s.release(); local(s, "w-1", "w-2") }, PoweredOff, "", ""},
		{"off, with such a volume that nobody has claimed", func(s *scene) {
			s.release()
			local(s, "w-1")
			s.Cluster.Volumes[1].Spec.ClaimRef = nil
		}, PoweredOff, "", ""},
		{"vouched deleted, and such a volume with it", func(s *scene) {
			s.release()
			local(s, "w-1")
			s.deleteVM()
			s.Override.VMDeleted = true
		}, Deleted, "", ""},
		{"alive, with a volume that no drain frees", func(s *scene) {
			s.powerOn()
			s.beReady()
			s.Cluster.Pods[0].OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "logs", Controller: new(true)}}
		}, Running, "", "DaemonSet shop/logs"},
		{"running and not Ready", (*scene).powerOn, Running, "", "cannot be drained"},
		{"not found", func(s *scene) { s.release(); s.deleteVM() }, Unknown, "", "--vm-deleted"},
		{"bound to another VM", func(s *scene) {
			s.powerOn()
			s.beReady()
			s.Node().Status.NodeInfo.SystemUUID = otherUUID
		}, Unknown, "", "systemUUID"},
	})
}
