package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// upSite is a simulated vCenter, a stand-in API server, and stand-ins for
// the nodes, which only do to the API server what their commands would.
type upSite struct {
	t       *testing.T
	api     *apistandin.Server
	vcenter *vcsim.Server
	client  *kube.Client
	names   []string

	mu      sync.Mutex
	reports map[string]*converge.Report
	// ran holds each command that changes a node, as "NODE WORDS", and sent all arguments and files by the same key.
	ran  []string
	sent map[string]remote.Command
	// before may fail a command, or do something while it runs.
	before func(node, words string) error
	// asked says that a node has been asked for its report.
	asked atomic.Bool
	// silent nodes cannot be reached.
	silent []string
}

const upObjects = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-info, namespace: kube-public},
 data: {kubeconfig: 'clusters: [{cluster: {server: "%[1]s", certificate-authority-data: %[2]s}}]'}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kubelet-config, namespace: kube-system},
 data: {kubelet: "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: systemd}"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    {apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: %[4]s, clusterName: prod,
     controlPlaneEndpoint: "%[3]s", dns: {disabled: true}}
`

const upNode = `
apiVersion: v1
kind: Node
metadata: {name: %[1]s, labels: {%[2]s}, annotations: {alpha.kubernetes.io/provided-node-ip: %[4]s}}
spec: {providerID: "vsphere://%[3]s"}
status:
  addresses: [{type: InternalIP, address: %[4]s}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: %[5]s, systemUUID: %[3]s}
`

// newUpSite has a cluster at a release, of which all these nodes are members. cluster.yaml asks for v1.34.3.
func newUpSite(t *testing.T, release string, names ...string) *upSite {
	return newUpSiteIn(t, vcsim.Config{}, release, names...)
}

// newUpSiteIn adds the nodes' VMs to a vCenter.
func newUpSiteIn(t *testing.T, vms vcsim.Config, release string, names ...string) *upSite {
	s := &upSite{t: t, api: apistandin.Start(t), names: names, reports: map[string]*converge.Report{}, sent: map[string]remote.Command{}}
	for i, name := range names {
		vms.VMs = append(vms.VMs, vcsim.VM{
			Path: "/dc1/vm/prod/" + name, UUID: s.uuid(name), Host: fmt.Sprint("/dc1/host/a/esx-", i), NICs: vcsim.On("k8s", s.address(name)+"/24"),
		})
		s.join(name, release)
	}
	s.vcenter = atSite(t, vms, "clusterConfiguration: {dns: {disabled: true}}\n")
	s.edit("192.0.2.100", s.endpoint())
	s.setRelease(release)
	t.Setenv("KUBECONFIG", s.api.Kubeconfig)
	var err error
	s.client, err = kube.ForConfig(s.api.Config)
	must(t, err)
	return s
}

func (s *upSite) endpoint() string { return strings.TrimPrefix(s.api.URL, "https://") }

// uuid and address ask vCenter about a VM that was made from a template.
func (s *upSite) uuid(name string) string {
	if !slices.Contains(s.names, name) {
		return s.vcenter.UUID("/dc1/vm/prod/" + name)
	}
	return fmt.Sprintf("42000000-0000-0000-0000-%012d", 1+slices.Index(s.names, name))
}

func (s *upSite) address(name string) string {
	if !slices.Contains(s.names, name) {
		vm, _ := s.vcenter.VM("/dc1/vm/prod/" + name)
		address, _, _ := strings.Cut(vm.NICs[0].IPs[0], "/")
		return address
	}
	return fmt.Sprint("192.0.2.", 11+slices.Index(s.names, name))
}

func (s *upSite) edit(old, new string) {
	config, err := os.ReadFile("cluster.yaml")
	must(s.t, err)
	must(s.t, os.WriteFile("cluster.yaml", bytes.Replace(config, []byte(old), []byte(new), 1), 0o600))
}

func (s *upSite) setRelease(release string) {
	s.api.SetVersion(release)
	s.api.Put(s.t, fmt.Sprintf(upObjects, s.api.URL, base64.StdEncoding.EncodeToString(s.api.Config.CAData), s.endpoint(), release))
}

func (s *upSite) join(name, release string) {
	label := ""
	if strings.HasPrefix(name, "cp-") {
		label = kube.LabelControlPlane + `: ""`
	}
	s.api.Put(s.t, fmt.Sprintf(upNode, name, label, s.uuid(name), s.address(name), release))
	s.reports[name] = &converge.Report{Node: name, Stage: converge.Joined}
}

// leave makes a bare VM of a member.
func (s *upSite) leave(names ...string) {
	for _, name := range names {
		must(s.t, s.client.CoreV1().Nodes().Delete(s.t.Context(), name, metav1.DeleteOptions{}))
		s.reports[name] = &converge.Report{Node: name, Stage: converge.Bare, HostSteps: []string{"install kubeadm"}}
	}
}

func (s *upSite) powerOff(name string) {
	must(s.t, s.vcenter.UpdateVM("/dc1/vm/prod/"+name, func(vm *vcsim.VM) { vm.PoweredOff = true }))
}

func (s *upSite) node(name string) *corev1.Node {
	object, err := s.client.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	must(s.t, err)
	return object
}

func (s *upSite) editNode(name string, edit func(*corev1.Node)) {
	object := s.node(name)
	edit(object)
	object.APIVersion, object.Kind = "v1", "Node"
	text, err := json.Marshal(object)
	must(s.t, err)
	s.api.Put(s.t, string(text))
}

func (s *upSite) cordoned() (names []string) {
	nodes, err := s.client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{})
	must(s.t, err)
	for _, object := range nodes.Items {
		if object.Spec.Unschedulable {
			names = append(names, object.Name)
		}
	}
	return names
}

func (s *upSite) run(stdin, args string) outcome { return s.runIn(s.t.Context(), stdin, args) }

func (s *upSite) runIn(ctx context.Context, stdin, args string) outcome {
	s.ran = nil
	ctx = runctx.WithMachines(ctx, func(_ context.Context, node bootstrap.Node) (remote.Machine, error) {
		if slices.Contains(s.silent, node.Name) {
			return nil, bootstrap.Findings{checks.HostUnreachable.Finding(node.Name, "does not answer", "look at it")}.Err()
		}
		return scriptedMachine{s, node.Name}, nil
	})
	var out, errs bytes.Buffer
	exit := Run(ctx, Streams{In: strings.NewReader(stdin), Out: &out, Err: &errs}, strings.Fields(args))
	return outcome{exit, out.String(), errs.String()}
}

func (s *upSite) expectRan(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(s.ran, want) {
		t.Errorf("the nodes ran\n  %s\nwant\n  %s", strings.Join(s.ran, "\n  "), strings.Join(want, "\n  "))
	}
}

type scriptedMachine struct {
	*upSite
	name string
}

const standInToken, standInKey = "abcdef.0123456789abcdef", "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

func (m scriptedMachine) Run(_ context.Context, command remote.Command) (json.RawMessage, error) {
	words, _, _ := strings.Cut(strings.Join(command.Args, " "), " -")
	m.mu.Lock()
	if words == "host report" || words == "host certs" {
		defer m.mu.Unlock()
		m.asked.Store(true)
		return json.Marshal(m.reports[m.name])
	}
	if words != "host pull" { // whether it runs depends on how soon init ends
		m.ran, m.sent[m.name+" "+words] = append(m.ran, m.name+" "+words), command
	}
	m.mu.Unlock()
	if m.before != nil {
		if err := m.before(m.name, words); err != nil {
			return nil, err
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	result := ""
	switch words {
	case "host prepare":
		m.reports[m.name].HostSteps = nil
	case "host certs renew", "host certs sign":
		result = m.renewCertificates(words)
	case "token":
		result = fmt.Sprintf(`{"token": %q, "certificateKey": %q, "caCertHashes": ["sha256:00"]}`, standInToken, standInKey)
	case "join":
		m.join(m.name, "v1.34.3")
	case "upgrade apply", "upgrade node":
		m.setRelease("v1.34.3")
		m.editNode(m.name, func(object *corev1.Node) { object.Status.NodeInfo.KubeletVersion = "v1.34.3" })
	}
	return json.RawMessage(cmp.Or(result, "{}")), nil
}

func (scriptedMachine) ProgramCurrent() bool                             { return true }
func (scriptedMachine) InstallProgram(context.Context) error             { return nil }
func (scriptedMachine) ReadFile(context.Context, string) ([]byte, error) { return nil, fs.ErrNotExist }
func (scriptedMachine) Dial(context.Context, string) (net.Conn, error)   { return nil, net.ErrClosed }

func (scriptedMachine) TakeFile(context.Context, string, io.Writer) error { return fs.ErrNotExist }
func (scriptedMachine) SendFile(context.Context, string, io.Reader) error { return fs.ErrPermission }
