package run

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standInMachine has an admin.conf or none, and a route to one address.
type standInMachine struct {
	remote.Machine
	adminConf string
	route     string
	dialError error
}

func (m *standInMachine) ReadFile(_ context.Context, name string) ([]byte, error) {
	if m.adminConf == "" || name != "/etc/kubernetes/admin.conf" {
		return nil, fs.ErrNotExist
	}
	return []byte(m.adminConf), nil
}

func (m *standInMachine) Dial(ctx context.Context, address string) (net.Conn, error) {
	if m.dialError != nil {
		return nil, m.dialError
	}
	return new(net.Dialer).DialContext(ctx, "tcp", cmp.Or(m.route, address))
}

// site has two control planes. One without a machine cannot be reached.
type site struct {
	t        *testing.T
	server   *apistandin.Server
	endpoint string
	machines map[string]*standInMachine
	cp2Off   bool
	opened   []string
}

const ourNode = `{apiVersion: v1, kind: Node, metadata: {name: cp-1}, spec: {providerID: "vsphere://42000000-0000-0000-0000-000000000001"}}`

func newSite(t *testing.T) *site {
	t.Setenv("KUBECONFIG", os.DevNull)
	server := apistandin.Start(t, ourNode)
	return &site{
		t: t, server: server, endpoint: strings.TrimPrefix(server.URL, "https://"),
		machines: map[string]*standInMachine{"cp-1": {}, "cp-2": {}},
	}
}

func (s *site) adminConf(server, more string) string {
	certificate, key, err := certutil.GenerateSelfSignedCertKey("admin", nil, nil)
	must(s.t, err)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}],
  users: [{name: u, user: {client-certificate-data: %s, client-key-data: %s, %s}}]}`,
		server, encode(s.server.Config.CAData), encode(certificate), encode(key), more)
}

func (s *site) start() (context.Context, *Context) {
	vcenter := vcsim.Run(s.t, vcsim.Config{VMs: []vcsim.VM{
		{Path: "/dc1/vm/prod/cp-1", UUID: "42000000-0000-0000-0000-000000000001", NICs: vcsim.On("k8s", "192.0.2.11/24")},
		{Path: "/dc1/vm/prod/cp-2", NICs: vcsim.On("k8s", "192.0.2.12/24"), PoweredOff: s.cp2Off},
	}})
	cluster, err := bootstrap.Parse("cluster.yaml", fmt.Appendf(nil, `{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Cluster, name: prod,
  kubernetesVersion: v1.34.3, vcenters: [{server: %q, thumbprint: %q, folders: [/dc1/vm/prod]}], controlPlane: {endpoint: %q},
  pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]}`, vcenter.Address(), vcenter.Thumbprint(), s.endpoint))
	must(s.t, err)
	c := New(Options{Cluster: cluster, Accounts: map[string]bootstrap.Account{vcenter.Address(): vcenter.Account()}}, &bootstrap.Findings{})
	s.t.Cleanup(c.Close)
	return WithMachines(s.t.Context(), func(_ context.Context, node bootstrap.Node) (remote.Machine, error) {
		s.opened = append(s.opened, node.Name)
		if machine := s.machines[node.Name]; machine != nil {
			return machine, nil
		}
		return nil, bootstrap.Findings{checks.HostUnreachable.Finding(node.Name, "is down", "")}.Err()
	}), c
}

func (s *site) connect() error {
	ctx, c := s.start()
	_, err := c.AdminCluster(ctx)
	return err
}

func (s *site) useKubeconfig(text string) {
	file := filepath.Join(s.t.TempDir(), "config")
	must(s.t, os.WriteFile(file, []byte(text), 0o600))
	s.t.Setenv("KUBECONFIG", file)
}

func expectRefusal(t *testing.T, err error, start string) {
	t.Helper()
	if !isRefusal(err) || errors.Is(err, ErrNoCluster) || !strings.HasPrefix(err.Error(), start) {
		t.Errorf("got %v, want the refusal %q", err, start)
	}
}

func TestThereIsNoClusterUntilAControlPlaneHasOne(t *testing.T) {
	s := newSite(t)
	ctx, c := s.start()
	if _, err := c.AdminCluster(ctx); !errors.Is(err, ErrNoCluster) || c.AdminConfig() != nil {
		t.Fatalf("got %v", err)
	}
	s.machines["cp-2"].adminConf = s.adminConf(s.server.URL, "")
	_, err := c.AdminCluster(ctx)
	must(t, err)
	objects, err := c.Snapshot(ctx, "", kube.Nodes)
	if err != nil || len(objects.Nodes) != 1 || c.AdminConfig().Host != s.server.URL {
		t.Errorf("the run's other methods lack the access: %v", err)
	}
}

func TestAControlPlaneThatCannotBeAskedMayHaveTheCluster(t *testing.T) {
	s := newSite(t)
	s.cp2Off = true
	expectRefusal(t, s.connect(), "host-unreachable: cp-2")

	s.cp2Off, s.machines["cp-1"] = false, nil
	expectRefusal(t, s.connect(), "host-unreachable: cp-1")

	s.machines["cp-2"].adminConf = s.adminConf(s.server.URL, "")
	must(t, s.connect())
}

func TestTheUsualKubeconfigServesOnlyIfItLeadsHere(t *testing.T) {
	s := newSite(t)
	t.Setenv("KUBECONFIG", s.server.Kubeconfig)
	if err := s.connect(); err != nil || len(s.opened) > 0 {
		t.Errorf("with this cluster's: %v, after SSH to %q", err, s.opened)
	}

	other, mark := apistandin.Start(t, ourNode), filepath.Join(t.TempDir(), "ran")
	var asked atomic.Bool
	other.Intercept(func(*http.Request) error {
		asked.Store(true)
		return nil
	})
	s.useKubeconfig(fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
  users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: touch, args: [%q]}}}]}`, other.URL, mark))
	err := s.connect()
	if _, notRun := os.Stat(mark); !errors.Is(err, ErrNoCluster) || asked.Load() || notRun == nil {
		t.Errorf("with another's: %v; its server was asked: %t; its plugin ran: %t", err, asked.Load(), notRun == nil)
	}
}

func TestAnotherClusterAtTheEndpointIsNotNoCluster(t *testing.T) {
	s := newSite(t)
	s.server.Put(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "clusterName: staging"}}`)
	t.Setenv("KUBECONFIG", s.server.Kubeconfig)
	expectRefusal(t, s.connect(), "wrong-cluster")

	t.Setenv("KUBECONFIG", os.DevNull)
	s.machines["cp-1"].adminConf = s.adminConf(s.server.URL, "")
	expectRefusal(t, s.connect(), "wrong-cluster")
}

func TestWithoutARouteTheControlPlaneConnects(t *testing.T) {
	s := newSite(t)
	behind := s.endpoint
	s.endpoint = testport.Reserve(t).String()
	s.machines["cp-1"].adminConf = s.adminConf("https://"+s.endpoint, "")
	err := s.connect()
	if _, down := errors.AsType[*kube.AccessError](err); !down || !strings.Contains(err.Error(), "is down: nothing listens there") {
		t.Errorf("with the API server down: %v", err)
	}

	s.machines["cp-1"].dialError = remote.ErrNoForwarding
	err = s.connect()
	if _, down := errors.AsType[*kube.AccessError](err); !down || !strings.Contains(diag.Fix(err), "allow TCP forwarding") {
		t.Errorf("without forwarding: %s", diag.Describe(err))
	}

	s.machines["cp-1"].route, s.machines["cp-1"].dialError = behind, nil
	ctx, c := s.start()
	client, err := c.AdminCluster(ctx)
	must(t, err)
	var reached atomic.Bool
	s.server.Intercept(func(r *http.Request) error {
		reached.Store(strings.HasSuffix(r.URL.Path, "/pods/etcd/exec"))
		return errors.New("the stand-in runs nothing")
	})
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "etcd"}}
	pod.Spec.Containers = []corev1.Container{{Name: "etcd"}}
	if _, err := client.Exec(ctx, pod, "etcdctl"); !reached.Load() {
		t.Errorf("a command in a pod takes another way: %v", err)
	}
}

func TestANodesAdminConfGivesOnlyAServerAndCertificates(t *testing.T) {
	s := newSite(t)
	node := bootstrap.Node{Name: "cp-1", IPs: []netip.Addr{netip.MustParseAddr("192.0.2.11")}}
	declared := &bootstrap.Cluster{Name: "prod", ControlPlane: bootstrap.ControlPlane{Endpoint: "api.example.com:6443"}}
	const extras = "tokenFile: /etc/passwd, as: somebody, exec: {command: touch}"
	for _, server := range []string{"https://api.example.com:6443", "https://192.0.2.11:6443"} {
		config, err := parseAdminConf([]byte(s.adminConf(server+"/prefix", extras)), node, declared)
		must(t, err)
		if config.Host != server || config.ExecProvider != nil || config.BearerTokenFile != "" || config.Impersonate.UserName != "" {
			t.Errorf("got %v", config)
		}
	}
	for _, server := range []string{"https://192.0.2.12:6443", "https://api.example.com:443", "https://api.example.com:6443@example.org"} {
		_, err := parseAdminConf([]byte(s.adminConf(server, "")), node, declared)
		expectRefusal(t, err, "wrong-cluster: cp-1")
	}
	good := s.adminConf("https://api.example.com:6443", "")
	for _, text := range []string{
		"", "{hunter2", strings.Replace(good, "https:", "http:", 1), strings.Replace(good, "client-key-data", "client-key", 1),
		strings.Replace(good, "client-key-data: ", "client-key-data: AAAA", 1),
	} {
		_, err := parseAdminConf([]byte(text), node, declared)
		if err == nil || !strings.Contains(err.Error(), "on cp-1 is no kubeconfig") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v", text, err)
		}
	}
}
