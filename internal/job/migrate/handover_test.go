package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

var (
	dedicated     = corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}
	uninitialized = corev1.Taint{Key: kube.TaintUninitialized, Value: "true", Effect: corev1.TaintEffectNoSchedule}
)

func twoNodes(t *testing.T, edit func(cp *corev1.Node)) (Cluster, *fake.Clientset) {
	cp := readyNode("cp-1", "192.0.2.11")
	cp.Spec.Taints = []corev1.Taint{dedicated}
	if edit != nil {
		edit(cp)
	}
	client, server := cluster(plainConfig, "", cp, readyNode("w-1", "192.0.2.21"))
	return Cluster{Client: client, Gate: &change.Gate{}, Plan: minimalPlan(t)}, server
}

// standInForProvider lifts the taint from a Node that has it when that Node is read, and lists the provider IDs that it was asked about.
func standInForProvider(server *fake.Clientset) *[]string {
	var asked []string
	nodes := corev1.SchemeGroupVersion.WithResource("nodes")
	server.PrependReactor("get", "nodes", func(action k8stesting.Action) (bool, runtime.Object, error) {
		object, err := server.Tracker().Get(nodes, "", action.(k8stesting.GetAction).GetName())
		if n, _ := object.(*corev1.Node); err == nil && kube.HasTaint(n, kube.TaintUninitialized) {
			asked = append(asked, n.Spec.ProviderID)
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return taint == uninitialized })
			err = server.Tracker().Update(nodes, n, "")
		}
		return err != nil, nil, err
	})
	return &asked
}

func expectNodes(t *testing.T, c Cluster, want ...string) {
	t.Helper()
	var got []string
	for _, n := range read(t, c.Client).Nodes {
		state := fmt.Sprintf("%s handed-over=%t", n.Spec.ProviderID, HandedOver(&n))
		for _, taint := range n.Spec.Taints {
			state += " " + taint.Key
		}
		got = append(got, state)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the Nodes are %q, want %q", got, want)
	}
}

func TestProviderIDsAreSetWithoutATaint(t *testing.T) {
	c, _ := twoNodes(t, nil)
	for _, want := range []bool{true, false} {
		if changed, err := c.SetProviderIDs(t.Context(), read(t, c.Client).Nodes); changed != want || err != nil {
			t.Errorf("changed is %t with the error %v, want %t", changed, err, want)
		}
	}
	expectNodes(t, c, controlPlaneID+" handed-over=false dedicated", workerID+" handed-over=false")
}

func TestTheProviderIsAskedOnceForEachNodeAndNeverByName(t *testing.T) {
	c, server := twoNodes(t, nil)
	asked := standInForProvider(server)
	for _, want := range []bool{true, false} {
		if changed, findings, err := c.HandOver(t.Context(), read(t, c.Client).Nodes); changed != want || len(findings) > 0 || err != nil {
			t.Errorf("changed is %t with %v and %v, want %t", changed, findings, err, want)
		}
	}
	if want := []string{controlPlaneID, workerID}; !slices.Equal(*asked, want) {
		t.Errorf("the provider was asked about %q, want %q", *asked, want)
	}
	expectNodes(t, c, controlPlaneID+" handed-over=true dedicated", workerID+" handed-over=true")
}

func TestASilentProviderLeavesNodesAsTheyWere(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*corev1.Node)
		taints string
	}{
		"a running Node": {nil, "dedicated"},
		"a run that was killed": {func(n *corev1.Node) {
			n.Annotations[annotationHandover], n.Spec.Taints = ourTaint, append(n.Spec.Taints, uninitialized)
		}, "dedicated"},
		"a Node that was waiting already": {func(n *corev1.Node) {
			n.Spec.Taints = append(n.Spec.Taints, uninitialized)
		}, "dedicated " + kube.TaintUninitialized},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, _ := twoNodes(t, c.before)
			// The second run must not take the first one's traces for its own.
			for range 2 {
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
				_, findings, err := cluster.HandOver(ctx, read(t, cluster.Client).Nodes)
				cancel()
				must(t, err)
				expectFindings(t, findings, "error node-uninitialized cp-1")
				if !strings.Contains(fmt.Sprint(findings), "is not installed") {
					t.Errorf("the cause is not named: %v", findings)
				}
				expectNodes(t, cluster, controlPlaneID+" handed-over=false "+c.taints, " handed-over=false")
			}
		})
	}
}

func TestAProviderThatHasStoppedLookingForAVMIsRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := twoNodes(t, nil)
		meta := metav1.ObjectMeta{Namespace: "kube-system", Name: "vsphere-cloud-controller-manager", Labels: map[string]string{"name": "cpi"}}
		selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
		must(t, server.Tracker().Add(&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector}}))
		must(t, server.Tracker().Add(&corev1.Pod{ObjectMeta: meta}))
		log := "E0101 00:00:00.000000 1 file.go:1] cannot find node with providerID " + controlPlaneID + " in nodeUUIDMap"
		server.PrependReactor("get", "pods", func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, &runtime.Unknown{Raw: []byte(log)}, nil
		})
		go func() {
			time.Sleep(time.Minute)
			// Only the pod that takes a deleted one's place finds the VMs.
			if _, err := server.Tracker().Get(corev1.SchemeGroupVersion.WithResource("pods"), meta.Namespace, meta.Name); err != nil {
				standInForProvider(server)
			}
		}()
		_, findings, err := c.HandOver(t.Context(), read(t, c.Client).Nodes)
		must(t, err)
		expectFindings(t, findings, "")
		expectNodes(t, c, controlPlaneID+" handed-over=true dedicated", workerID+" handed-over=true")
	})
}

func TestADryRunChangesNoNode(t *testing.T) {
	c, _ := twoNodes(t, nil)
	var report strings.Builder
	c.Gate = &change.Gate{DryRun: true, Report: &report}
	_, err := c.SetProviderIDs(t.Context(), read(t, c.Client).Nodes)
	must(t, err)
	_, _, err = c.HandOver(t.Context(), read(t, c.Client).Nodes)
	must(t, err)
	expectNodes(t, c, " handed-over=false dedicated", " handed-over=false")
	if !strings.Contains(report.String(), "set the provider ID of Node w-1 to "+workerID) {
		t.Errorf("the report is\n%s", &report)
	}
}

func TestCoreDNSGainsTheTolerationOnce(t *testing.T) {
	coreDNS := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns"}}
	coreDNS.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "CriticalAddonsOnly"}}
	client, _ := cluster(plainConfig, "", coreDNS)
	for _, want := range []bool{true, false} {
		if changed, err := (Cluster{Client: client, Gate: &change.Gate{}}).TolerateInCoreDNS(t.Context()); changed != want || err != nil {
			t.Errorf("changed is %t with the error %v, want %t", changed, err, want)
		}
	}
	if got := read(t, client).Deployments[0].Spec.Template.Spec.Tolerations; len(got) != 2 || got[1].Key != kube.TaintUninitialized {
		t.Errorf("the tolerations are %v", got)
	}
}
