package node

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

const (
	logError   = "\nE0101 00:00:00.000000 1 file.go:1] "
	rejection  = "ServerFaultCode: Cannot complete login due to an incorrect user name or password."
	emptyLogin = logError + "Failed to create govmomi client. err: " + rejection
	// healthyStart is that of a provider with two vCenters.
	healthyStart = logError + "ReadNsxtConfig failed: user is empty" + logError + "ReadRouteConfig failed: router path is required" +
		logError + "error retrieving resource lock kube-system/cloud-controller-manager: connection refused" +
		logError + "Failed to start service controller: the cloud provider does not support external load balancers" +
		logError + `"Unhandled Error" err="Failed to watch *v1.Service: services is forbidden"` + emptyLogin + emptyLogin
	// healthySearch finds a VM in the second datacenter, and its zone on its resource pool.
	healthySearch = logError + "Unable to find VM by UUID. VM UUID: 4201" +
		logError + "Error while looking for vm=4201(byUUID) in vc=vc and datacenter=dc1: No VM found" +
		logError + "Get zone for mo: HostSystem:host-1: vSphere region category k8s-region does not match any tags for mo: HostSystem:host-1"
	wrongPassword = emptyLogin + logError + "error discovering node w-1: " + rejection
	notCached     = logError + "error syncing 'w-1': cannot find node with providerID " + nodetest.WorkerID + " in nodeUUIDMap, requeuing"
	otherNodeDone = "\nI0101 00:00:00.000000 1 file.go:1] Successfully initialized node w-2 with cloud provider"
)

func TestTheProvidersLogIsReadForItsRealCause(t *testing.T) {
	worker := bootstrap.Node{Name: "w-1", ProviderID: nodetest.WorkerID}
	const noAddress = "error discovering node w-1: VM GuestNicInfo is empty"
	const noVM, searchDenied = "error discovering node w-1: No VM found", "Error while looking for vm=4201(byUUID) in vc=vc: NoPermission"
	for when, test := range map[string]struct {
		log  string
		want logVerdict
	}{
		"a healthy start":  {"", logVerdict{}},
		"a healthy search": {healthySearch, logVerdict{}},
		"a vain search":    {logError + noVM + healthySearch, logVerdict{cause: noVM}},
		"a denied search":  {logError + searchDenied + healthySearch, logVerdict{cause: searchDenied}},
		"a wrong password": {wrongPassword + notCached, logVerdict{"error discovering node w-1: " + rejection, true, true}},
		"one since mended": {wrongPassword + otherNodeDone, logVerdict{}},
		"late Tools":       {logError + noAddress + notCached, logVerdict{cause: noAddress, uncached: true}},
		"and another Node": {logError + noAddress + logError + "error syncing 'w-10': no zone", logVerdict{cause: noAddress}},
		"only the cache":   {notCached, logVerdict{cause: strings.TrimPrefix(notCached, logError), uncached: true}},
		"another's cache":  {logError + "error syncing 'w-10': cannot find node with providerID vsphere://1 in nodeUUIDMap", logVerdict{}},
	} {
		if got := readProviderLog(healthyStart+test.log, worker, true); got != test.want {
			t.Errorf("%s: got %+v, want %+v", when, got, test.want)
		}
	}
	nodetest.Expect(t, "with no leader", readProviderLog(healthyStart, worker, false).cause, "error retrieving resource lock")
}

// taintedUnder is a stand-in cluster in which w-1 is Ready and tainted, and cp-2's provider leads. Every pod has that log.
func taintedUnder(log string) (*kube.Client, *fake.Clientset) {
	labels := map[string]string{"name": "provider"}
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "kube-system", Name: name, Labels: labels}
	}
	podOn := func(node string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: named("on-" + node), Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: "Running"}}
	}
	server := fake.NewClientset(podOn("cp-1"), podOn("cp-2"), podOn("cp-3"),
		nodetest.WorkerNode(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}} }),
		&appsv1.DaemonSet{
			ObjectMeta: named("vsphere-cloud-controller-manager"),
			Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		},
		&coordinationv1.Lease{ObjectMeta: named("cloud-controller-manager"), Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("CP-2.example.com_7f3a"), RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600)),
		}})
	server.PrependReactor("get", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		return action.GetSubresource() == "log", &runtime.Unknown{Raw: []byte(log)}, nil
	})
	return &kube.Client{Interface: server}, server
}

func TestOnlyALeaderThatHasStoppedLookingIsRestartedAndOnlyOnce(t *testing.T) {
	worker := freshVM(t, nodetest.DualStack(t), "w-1")
	for when, test := range map[string]struct {
		log     string
		helps   bool
		deleted []string
		want    string
	}{
		"the cause is mended": {notCached, true, []string{"on-cp-2"}, ""},
		"it is not":           {notCached, false, []string{"on-cp-2"}, "on-cp-2 logs…nodeUUIDMap…delete pod -l name=vsphere-cloud"},
		"a wrong password":    {wrongPassword + notCached, false, nil, "on-cp-2 logs…apply --secrets-only"},
		"no error":            {"", false, nil, "it runs and logs no error"},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, server := taintedUnder(healthyStart + test.log)
			start := time.Now()
			var deleted []string
			server.PrependReactor("delete", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
				deleted = append(deleted, action.(k8stesting.DeleteAction).GetName())
				if waited := time.Since(start); waited < 30*time.Second {
					t.Errorf("%s: the provider had only %s", when, waited)
				}
				if test.helps {
					must(t, server.Tracker().Update(corev1.SchemeGroupVersion.WithResource("nodes"), nodetest.WorkerNode(func(*corev1.Node) {}), ""))
				}
				return true, nil, nil
			})
			findings, err := worker.Verify(t.Context(), client, identity.ExactAddresses)
			must(t, err)
			nodetest.Expect(t, when, nodetest.Describe(findings), test.want)
			if !slices.Equal(deleted, test.deleted) {
				t.Errorf("%s: deleted %v, want %v", when, deleted, test.deleted)
			}
		})
	}
}

func TestAWorkerAdvisesARestartFromProvider135On(t *testing.T) {
	client, server := taintedUnder("")
	server.PrependReactor("get", "daemonsets", func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(appsv1.Resource("daemonsets"), "", errors.New("a kubelet may not"))
	})
	for release, want := range map[string]bool{"v1.34.3": false, "v1.35.0": true} {
		_, fix := (&ProviderWait{Client: client, Cluster: &bootstrap.Cluster{KubernetesVersion: release}}).Why(t.Context())
		if strings.Contains(fix, "delete pod") != want {
			t.Errorf("on %s the fix is: %s", release, fix)
		}
	}
}
