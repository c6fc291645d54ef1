package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// scene is a working folder whose cluster.yaml describes prod, a simulated vCenter, stand-ins for the API servers
// of prod and staging, and a stand-in for the machine cp-1. Both clusters have a Node cp-1, and a w-1 that is lost.
type scene struct {
	t        *testing.T
	clusters map[string]*apistandin.Server
	vcenter  *vcsim.Server
	node     *host.Host
	machine  *hosttest.Machine
	// removed is made for the commands that reset a machine.
	removed *host.Host
}

// sceneObjects takes a cluster's name, and the first part of its VMs' UUIDs.
const sceneObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: kubeadm-vsphere}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere}}
---
{apiVersion: v1, kind: Secret, metadata: {name: vsphere-cloud-secret, namespace: kubeadm-vsphere}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kubeadm:cluster-admins"}
subjects: [{kind: Group, name: "kubeadm:cluster-admins"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubelet-config, namespace: kube-system}
data: {kubelet: "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: systemd}"}
---
apiVersion: v1
kind: Node
metadata:
  name: cp-1
  labels: {node-role.kubernetes.io/control-plane: ""}
  annotations:
    alpha.kubernetes.io/provided-node-ip: 192.0.2.11
    kubeadm-vsphere.dev/handover: migrate
    kubeadm-vsphere.dev/kubelet-status: '{"version":1,"state":"unassigned"}'
spec: {providerID: "vsphere://UUID-0000-0000-0000-000000000001"}
status:
  addresses: [{type: InternalIP, address: 192.0.2.11}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3, systemUUID: UUID-0000-0000-0000-000000000001}
---
apiVersion: v1
kind: Node
metadata: {name: w-1}
spec: {providerID: "vsphere://UUID-0000-0000-0000-000000000002"}
status:
  conditions: [{type: Ready, status: Unknown}]
  nodeInfo: {kubeletVersion: v1.34.3, systemUUID: UUID-0000-0000-0000-000000000002}
`

const sceneAPIServer = `{apiVersion: v1, kind: Pod, metadata: {name: kube-apiserver, namespace: kube-system},
  spec: {containers: [{name: kube-apiserver, image: "example.com/kube-apiserver:v1.34.3", command: [kube-apiserver]}]}}`

// newScene points $KUBECONFIG and the machine's own kubeconfigs at that cluster.
func newScene(t *testing.T, joined string) *scene {
	s := &scene{t: t, clusters: map[string]*apistandin.Server{}}
	s.startCluster("prod", "42000000")
	s.startCluster("staging", "43000000")
	t.Setenv("KUBECONFIG", s.clusters[joined].Kubeconfig)

	vms := twoRacks()
	vms.VMs[1].Path, vms.VMs[1].PoweredOff = "/dc1/vm/lost/w-1", true // outside the plan, which it would fail
	sim := atSite(t, vms, "dynamicKubeletConfig: true\n")
	s.vcenter = sim
	t.Setenv("VSPHERE_SERVER", sim.Address())
	t.Setenv("VSPHERE_THUMBPRINT", sim.Thumbprint())
	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	must(t, os.WriteFile("cluster.yaml", bytes.Replace(config, []byte("192.0.2.100"), []byte(s.endpoint("prod")), 1), 0o600))
	must(t, os.WriteFile("change.yaml", []byte("maxPods: 200\n"), 0o600))
	s.boot(joined)
	s.addCertificates()
	return s
}

func (s *scene) endpoint(cluster string) string {
	return strings.TrimPrefix(s.clusters[cluster].URL, "https://")
}

func (s *scene) startCluster(name, uuid string) {
	server := apistandin.Start(s.t, strings.ReplaceAll(sceneObjects, "UUID-", uuid+"-"))
	s.clusters[name] = server
	client, err := kube.ForConfig(server.Config)
	must(s.t, err)
	for object, data := range map[types.NamespacedName]map[string]string{
		{Namespace: "kube-system", Name: "kubeadm-config"}: {"ClusterConfiguration": fmt.Sprintf(
			"{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.34.3, "+
				"clusterName: %s, controlPlaneEndpoint: %q}",
			name, s.endpoint(name))},
		{Namespace: "kube-public", Name: "cluster-info"}: {"kubeconfig": fmt.Sprintf(
			"clusters: [{cluster: {server: %q, certificate-authority-data: %s}}]",
			server.URL, base64.StdEncoding.EncodeToString(server.Config.CAData))},
	} {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name}, Data: data}
		_, err := client.CoreV1().ConfigMaps(object.Namespace).Create(s.t.Context(), configMap, metav1.CreateOptions{})
		must(s.t, err)
	}
}

// sceneKubelet keeps a full disk on the machine that tests from refusing a backup.
const sceneKubelet = "evictionHard: {nodefs.available: 1Mi}"

// boot makes the machine a control plane of that cluster, with a running kubelet and a backup.
func (s *scene) boot(cluster string) {
	const uuid = "42000000-0000-0000-0000-000000000001"
	kubelet := kubelettest.Start(s.t, map[string]string{
		"/sys/class/dmi/id/product_uuid": uuid, "/proc/700/comm": "vmtoolsd\n", "/var/run/containerd/containerd.sock": "",
		"/usr/bin/kubeadm-vsphere": "", host.APIServerManifest: sceneAPIServer, host.InitConfig: "kind: InitConfiguration\n",
		host.CACertificate: string(s.clusters[cluster].Config.CAData), "/run/utmp": "",
		"/etc/kubernetes/pki/apiserver.crt": string(s.clusters[cluster].Config.CAData),
		host.KubeletConfig:                  kubelettest.Head + sceneKubelet + "\n",
	})
	s.node, s.machine = kubelet.Host, kubelet.Machine
	s.machine.NICs = []host.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")}}}
	s.machine.Programs["kubeadm"] = func(args []string) (string, error) {
		if slices.Contains(args, "control-plane") { // its dry run writes beside the configuration
			return "", os.WriteFile(filepath.Join(filepath.Dir(args[len(args)-1]), "kube-apiserver.yaml"), []byte(sceneAPIServer), 0o600)
		}
		return "v1.34.3", nil
	}
	hosttest.Join(s.t, s.node, "cp-1", s.endpoint(cluster), "vsphere://"+uuid)
	credentials := s.withEmbeddedFiles(host.KubeletKubeconfig)
	hosttest.Write(s.t, s.node, map[string]string{
		host.AdminKubeconfig: credentials, host.KubeletKubeconfig: credentials,
		host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS="--config-dir=` + host.DropInDir + ` --provider-id=vsphere://` + uuid + "\"\n",
	})
	request := backup.Request{Reason: backup.BeforeUpgrade, Kubernetes: "v1.34.3", Time: time.Now(), Paths: []string{host.KubeletConfig}}
	_, err := backup.Take(s.t.Context(), s.node, request)
	must(s.t, err)
}

// withEmbeddedFiles returns a kubeconfig of the machine that names no file, so that nothing looks for one outside the stand-in.
func (s *scene) withEmbeddedFiles(name string) string {
	text, err := s.node.ReadFile(name)
	must(s.t, err)
	config, err := clientcmd.Load(bytes.ReplaceAll(text, []byte("/var/"), []byte(s.node.Root+"/var/")))
	must(s.t, err)
	config.Clusters["c"].CertificateAuthority = s.node.Root + host.CACertificate
	must(s.t, clientcmdapi.FlattenConfig(config))
	text, err = clientcmd.Write(*config)
	must(s.t, err)
	return string(text)
}

// state is all that a command could change: the writes to both API servers, the machine's files, and the commands that it ran.
func (s *scene) state() map[string]string {
	state := hosttest.Files(s.t, s.node, "/")
	delete(state, host.LockFile)
	state["commands"] = strings.Join(s.machine.Ran(), "\n")
	for name, server := range s.clusters {
		state[name] = strings.Join(server.Writes(), "\n")
	}
	return state
}

func (s *scene) runIn(ctx context.Context, stdin, args string, stderr io.Writer) outcome {
	var out, errs bytes.Buffer
	args = strings.ReplaceAll(args, "API-SERVER", s.endpoint("prod"))
	ctx = runctx.WithStandIn(ctx, runctx.StandIn{Host: s.node, Settle: time.Millisecond})
	ctx = runctx.WithMachines(ctx, s.openMachine)
	ctx = s.forReset(ctx, args)
	defer s.forEncryption(args)()
	s.writeArchive(args)
	exit := Run(ctx, Streams{In: strings.NewReader(stdin), Out: &out, Err: io.MultiWriter(&errs, stderr)}, strings.Fields(args))
	return outcome{exit, out.String(), errs.String()}
}

func (s *scene) run(t *testing.T, stdin, args string) outcome {
	return s.runIn(t.Context(), stdin, args, io.Discard)
}

// runUntilItTalks stops a command that serves, as Ctrl-C would, once it says that it is at work.
func (s *scene) runUntilItTalks(t *testing.T, args string) outcome {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	return s.runIn(ctx, "", args, writerFunc(func(text string) {
		if strings.Contains(text, "holding the Lease") || strings.Contains(text, "Will try again") {
			stop()
		}
	}))
}

type writerFunc func(string)

func (f writerFunc) Write(data []byte) (int, error) {
	f(string(data))
	return len(data), nil
}
