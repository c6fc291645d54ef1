package phases

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

const siteToken = "abcdef.0123456789abcdef"

// site is the minimal example's bundle, and a stand-in for its API server on loopback.
type site struct {
	t                *testing.T
	bundle, endpoint string
	ca               []byte
	caHash           string
	// answers holds what the API server returns, by path.
	answers sync.Map
}

func newSite(t *testing.T, moreConfig string) *site {
	t.Helper()
	s := &site{t: t, bundle: filepath.Join(t.TempDir(), "bundle")}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, found := s.answers.Load(r.URL.Path); found {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.endpoint = server.Listener.Addr().String()
	s.caHash = fmt.Sprintf("sha256:%x", sha256.Sum256(server.Certificate().RawSubjectPublicKeyInfo))
	s.ca, _ = certutil.EncodeCertificates(server.Certificate())

	text, err := os.ReadFile("../examples/minimal/cluster.yaml")
	s.must(err)
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(strings.Replace(string(text), "192.0.2.11", s.endpoint, 1)+moreConfig))
	s.must(err)
	topology, err := bootstrap.LoadTopology("../examples/minimal/topology.yaml", cluster)
	s.must(err)
	plan, _ := bootstrap.NewPlan(cluster, topology)
	built, err := bundle.Build(plan)
	s.must(err)
	s.must(built.Write(&change.Gate{}, s.bundle))
	published, err := joinconfig.New(plan, built.Templates.Pools).ConfigMap()
	s.must(err)

	s.answers.Store("/api", struct{}{})
	s.answers.Store("/version", apiversion.Info{GitVersion: "v1.34.3"})
	s.answers.Store("/api/v1/namespaces/kubeadm-vsphere/configmaps/join", published)
	s.answers.Store("/api/v1/namespaces/kube-system/configmaps/kubelet-config",
		corev1.ConfigMap{Data: map[string]string{"kubelet": "cgroupDriver: systemd\n"}})
	const clusterInfo = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	s.answers.Store(clusterInfo, corev1.ConfigMap{Data: map[string]string{"kubeconfig": fmt.Sprintf(
		"clusters: [{cluster: {server: %q, certificate-authority-data: %s}}]", server.URL, base64.StdEncoding.EncodeToString(s.ca))}})
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// siteVM is a stand-in host whose kubeadm joins it to the site.
type siteVM struct {
	*host.Host
	*hosttest.Machine
}

// boot starts cp-1, w-1, or a stranger that the plan does not list.
func (s *site) boot(name string) siteVM {
	s.t.Helper()
	number := map[string]int{"cp-1": 1, "w-1": 2, "stranger": 3}[name]
	ip, uuid := fmt.Sprintf("192.0.2.%d1", number), fmt.Sprint("42010203-0405-0607-0809-0a0b0c0d0e0", number)
	h, machine := hosttest.New(s.t, map[string]string{
		"/sys/class/dmi/id/product_uuid": uuid, "/proc/700/comm": "vmtoolsd\n", "/var/run/containerd/containerd.sock": "",
		"/usr/lib/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=-" + host.KubeletFlagsEnv +
			"\nExecStart=/usr/bin/kubelet $KUBELET_KUBEADM_ARGS\n",
		"/usr/bin/kubeadm-vsphere": "",
	})
	s.answers.Delete("/api/v1/nodes/" + name)
	machine.NICs = []host.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix(ip + "/24")}}}
	machine.Names["vc.example.com"] = []string{"192.0.2.5"}
	machine.Programs["kubelet"] = func([]string) (string, error) { return "Kubernetes v1.34.3", nil }
	machine.Programs["systemctl"] = func([]string) (string, error) { return "", nil }
	machine.Programs["kubeadm"] = func(args []string) (string, error) {
		if args[0] == "version" {
			return "v1.34.3", nil
		}
		hosttest.Write(s.t, h, map[string]string{host.CACertificate: string(s.ca)})
		if name == "cp-1" {
			hosttest.Write(s.t, h, map[string]string{host.APIServerManifest: ""})
		}
		hosttest.Join(s.t, h, name, s.endpoint, "vsphere://"+uuid)
		s.register(name, "vsphere://"+uuid, ip)
		return "", nil
	}
	return siteVM{h, machine}
}

func (s *site) register(name, providerID, ip string) {
	s.answers.Store("/api/v1/nodes/"+name, corev1.Node{Spec: corev1.NodeSpec{ProviderID: providerID}, Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}})
}

// byToken is what `token` prints.
func (s *site) byToken() NodeRun {
	return NodeRun{Endpoint: s.endpoint, Token: siteToken, CACertHashes: []string{s.caHash}}
}

func (s *site) run(vm siteVM, workflow Workflow[*NodeRun], r NodeRun) (NodeResult, error) {
	r.DryRun, r.Report = vm.Gate.DryRun, vm.Gate.Report
	defer r.Close()
	err := workflow.Run(run.WithStandIn(s.t.Context(), run.StandIn{Host: vm.Host}), &r, nil)
	return r.Result, err
}

func (s *site) expectNoToken(vm siteVM) {
	s.t.Helper()
	for name, content := range hosttest.Files(s.t, vm.Host, "/") {
		if strings.Contains(content, siteToken) {
			s.t.Errorf("the token is in %s", name)
		}
	}
}
