package join

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func TestANodesNameIsFreeUnlessAnotherVMHasIt(t *testing.T) {
	worker, _ := freshVM(t, "w-1", Join)
	for when, test := range map[string]struct{ providerID, systemUUID, want string }{
		"this VM's":                {nodetest.WorkerID, "", ""},
		"this VM's, uninitialised": {"", "03020142-0504-0706-0809-0A0B0C0D0E02", ""},
		"made by hand":             {"", "", ""},
		"another's": {
			"vsphere://42010203-0405-0607-0809-0a0b0c0d0e99", "", "error node-name-taken…0e99…kubeadm-vsphere remove w-1",
		},
		"another's, uninitialised":  {"", "42010203-0405-0607-0809-0a0b0c0d0e99", "error node-name-taken…0e99"},
		"a machine's outside of it": {"metal://7", "", "error node-name-taken…metal://7"},
	} {
		findings, err := worker.CheckNameFree(t.Context(), nodetest.Cluster(nodetest.WorkerNode(func(n *corev1.Node) {
			n.Spec.ProviderID, n.Status.NodeInfo.SystemUUID = test.providerID, test.systemUUID
		})))
		must(t, err)
		nodetest.Expect(t, when, nodetest.Describe(findings), test.want)
	}
}

func TestInitTellsAnotherClusterFromItsOwnAndFromAnEmptyLoadBalancer(t *testing.T) {
	const version = `{"gitVersion": "v1.34.3"}`
	joined, cutShort := State{kubelet: &host.Kubeconfig{}}, State{attempt: &attempt{Action: Init}}
	for when, test := range map[string]struct {
		status int
		body   string
		hasCA  bool
		state  State
		want   string
	}{
		"an API server":              {http.StatusOK, version, false, State{}, "error cluster-exists…token --control-plane"},
		"one that shows nothing":     {http.StatusUnauthorized, "", false, State{}, "error cluster-exists"},
		"one whose CA was copied":    {http.StatusOK, version, true, State{}, "error cluster-exists"},
		"another since the last try": {http.StatusOK, version, false, cutShort, "error cluster-exists"},
		"this node's own":            {http.StatusOK, version, true, joined, ""},
		"its own, half made":         {http.StatusOK, version, true, cutShort, ""},
		"a balancer with no backend": {http.StatusServiceUnavailable, "", false, State{}, ""},
		"a balancer's own page":      {http.StatusOK, "<html>", false, State{}, ""},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.body)
		}))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		cp, _ := freshVM(t, "cp-1", Init)
		cp.Cluster.ControlPlane.Endpoint = server.Listener.Addr().String()
		ca, _, err := certutil.GenerateSelfSignedCertKey("other", nil, nil)
		if test.hasCA {
			ca, err = certutil.EncodeCertificates(server.Certificate())
		}
		must(t, err)
		hosttest.Write(t, cp.Host, map[string]string{host.CACertificate: string(ca)})
		cp.State = test.state
		nodetest.Expect(t, when, nodetest.Describe(cp.CheckEndpointFree(t.Context())), test.want)
		server.Close()
	}
}

func TestAnotherClustersCAOnTheDiskStopsAJoin(t *testing.T) {
	other, _, err := certutil.GenerateSelfSignedCertKey("other", nil, nil)
	must(t, err)
	worker, _ := freshVM(t, "w-1", Join)
	hosttest.Write(t, worker.Host, map[string]string{host.CACertificate: string(other)})
	_, err = worker.Connect(t.Context())
	nodetest.Expect(t, "join", nodetest.Outcome(err), "node-in-use…another cluster")
}
