package node

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func standInCluster(objects ...runtime.Object) *kube.Client {
	return &kube.Client{Interface: fake.NewClientset(objects...)}
}

// workerNode is w-1 as planned, until edited.
func workerNode(edit func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{ProviderID: workerID}, Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.21"}, {Type: corev1.NodeInternalIP, Address: "2001:db8::21"}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	edit(node)
	return node
}

func TestVerifySaysWhyANodeIsNotAsPlanned(t *testing.T) {
	type objects = []runtime.Object
	only := func(edit func(*corev1.Node)) objects { return objects{workerNode(edit)} }
	notReady := func(message string) objects {
		return only(func(n *corev1.Node) {
			n.Status.Conditions[0].Status, n.Status.Conditions[0].Message = corev1.ConditionFalse, message
		})
	}
	tainted := workerNode(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}} })
	meta := metav1.ObjectMeta{Namespace: "kube-system", Name: "vsphere-cloud-controller-manager", Labels: map[string]string{"app": "provider"}}
	provider := &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}}}
	unpulled := &corev1.Pod{ObjectMeta: meta, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}}}

	worker, _ := freshVM(t, dualStack(t), "w-1")
	for when, test := range map[string]struct {
		cluster objects
		want    string
	}{
		"as planned":        {only(func(*corev1.Node) {}), ""},
		"no CNI":            {notReady("NetworkReady=false reason:NetworkPluginNotReady"), "info no-pod-network"},
		"a sick runtime":    {notReady("container runtime is down"), "error node-unready…container runtime is down"},
		"not registered":    {nil, "error node-uninitialized…has not registered"},
		"another VM":        {only(func(n *corev1.Node) { n.Spec.ProviderID = "vsphere://other" }), "error provider-id-wrong…vsphere://other"},
		"no provider ID":    {only(func(n *corev1.Node) { n.Spec.ProviderID = "" }), "error provider-id-missing"},
		"one family only":   {only(func(n *corev1.Node) { n.Status.Addresses = n.Status.Addresses[:1] }), "error address-disagrees…[192.0.2.21 2001:db8::21]"},
		"no provider":       {objects{tainted}, "error node-uninitialized…is not installed…kubeadm-vsphere apply"},
		"no provider pod":   {objects{tainted, provider}, "error node-uninitialized…has no pod"},
		"no provider image": {objects{tainted, provider, unpulled}, "error node-uninitialized…ImagePullBackOff…imageRepository"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		findings, err := worker.Verify(ctx, standInCluster(test.cluster...), identity.ExactAddresses)
		cancel()
		must(t, err)
		expect(t, when, describeAll(findings), test.want)
	}
}

func TestAnInterruptedVerifyBlamesNobody(t *testing.T) {
	worker, _ := freshVM(t, dualStack(t), "w-1")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if findings, err := worker.Verify(ctx, standInCluster(), identity.ExactAddresses); len(findings) > 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("%v, %v", findings, err)
	}
}

func TestTheProvidersLogLineWithAKnownCauseWins(t *testing.T) {
	line := lastError(`I0101 00:00:00.000000 1 main.go:1] starting
E0101 00:00:01.000000 1 connection.go:2] Cannot complete login due to an incorrect user name or password.
E0101 00:00:02.000000 1 node_controller.go:3] error syncing 'w-1'
`)
	expect(t, "a wrong password", line+fixFor(line), "Cannot complete login…apply --secrets-only")
}

func TestANodesNameIsFreeUnlessAnotherVMHasIt(t *testing.T) {
	worker, _ := freshVM(t, dualStack(t), "w-1")
	for when, test := range map[string]struct{ providerID, systemUUID, want string }{
		"this VM's":                 {workerID, "", ""},
		"this VM's, uninitialised":  {"", "03020142-0504-0706-0809-0A0B0C0D0E02", ""},
		"made by hand":              {"", "", ""},
		"another's":                 {"vsphere://42010203-0405-0607-0809-0a0b0c0d0e99", "", "error node-name-taken…0e99…kubeadm-vsphere remove w-1"},
		"another's, uninitialised":  {"", "42010203-0405-0607-0809-0a0b0c0d0e99", "error node-name-taken…0e99"},
		"a machine's outside of it": {"metal://7", "", "error node-name-taken…metal://7"},
	} {
		findings, err := worker.CheckNameFree(t.Context(), standInCluster(workerNode(func(n *corev1.Node) {
			n.Spec.ProviderID, n.Status.NodeInfo.SystemUUID = test.providerID, test.systemUUID
		})))
		must(t, err)
		expect(t, when, describeAll(findings), test.want)
	}
}

func TestInitTellsAnotherClusterFromItsOwnAndFromAnEmptyLoadBalancer(t *testing.T) {
	const version = `{"gitVersion": "v1.34.3"}`
	joined, cutShort := Standing{kubelet: &credentials{}}, Standing{attempt: &attempt{Action: Init}}
	for when, test := range map[string]struct {
		status   int
		body     string
		hasCA    bool
		standing Standing
		want     string
	}{
		"an API server":              {http.StatusOK, version, false, Standing{}, "error cluster-exists…token --control-plane"},
		"one that shows nothing":     {http.StatusUnauthorized, "", false, Standing{}, "error cluster-exists"},
		"one whose CA was copied":    {http.StatusOK, version, true, Standing{}, "error cluster-exists"},
		"another since the last try": {http.StatusOK, version, false, cutShort, "error cluster-exists"},
		"this node's own":            {http.StatusOK, version, true, joined, ""},
		"its own, half made":         {http.StatusOK, version, true, cutShort, ""},
		"a balancer with no backend": {http.StatusServiceUnavailable, "", false, Standing{}, ""},
		"a balancer's own page":      {http.StatusOK, "<html>", false, Standing{}, ""},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.body)
		}))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		cp, _ := freshVM(t, dualStack(t), "cp-1")
		cp.Cluster.ControlPlane.Endpoint = server.Listener.Addr().String()
		ca, _, err := certutil.GenerateSelfSignedCertKey("other", nil, nil)
		if test.hasCA {
			ca, err = certutil.EncodeCertificates(server.Certificate())
		}
		must(t, err)
		hosttest.Write(t, cp.Host, map[string]string{host.CACertificate: string(ca)})
		expect(t, when, describeAll(cp.CheckEndpointFree(t.Context(), test.standing)), test.want)
		server.Close()
	}
}

func TestAnotherClustersCAOnTheDiskStopsAJoin(t *testing.T) {
	other, _, err := certutil.GenerateSelfSignedCertKey("other", nil, nil)
	must(t, err)
	h, _ := hosttest.New(t, map[string]string{host.CACertificate: string(other)})
	_, err = Enter(t.Context(), h, Standing{}, pass, nil)
	expect(t, "join", outcome(err), "node-in-use…another cluster")
}

func TestKubeVIPHasRestartedOnceItsMirrorPodMountsAdminConf(t *testing.T) {
	cp, _ := freshVM(t, dualStack(t), "cp-1")
	for path, want := range map[string]string{host.SuperAdminKubeconfig: "does not show its new pod", host.AdminKubeconfig: ""} {
		mirror := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-vip-cp-1", Annotations: map[string]string{"kubernetes.io/config.mirror": "1"}},
			Spec:       corev1.PodSpec{NodeName: "cp-1", Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}},
		}
		expect(t, path, outcome(cp.kubeVIPRestarted(t.Context(), standInCluster(mirror))), want)
	}
}
