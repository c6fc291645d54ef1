package doctor

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	workerVM, workerUUID = "/dc1/vm/prod/w-1", "42010002-0405-0607-0809-0a0b0c0d0e0f"
	twinVM, twinUUID     = "/dc1/vm/dev/w-1", "42010004-0405-0607-0809-0a0b0c0d0e0f"

	// csiUser may not attach disks to the VMs in /dc1/vm/locked.
	csiUser, csiPassword = "csi@vsphere.local", "Storage-Pass-2"
	stalePassword        = "Last-Year-Pass-3"
)

// site is a healthy cluster that someone else installed, under names of their own. A test breaks it.
type site struct {
	t   *testing.T
	sim *vcsim.Server
	// clusterYAML is empty where there is no such file.
	clusterYAML string

	cp, worker    *corev1.Node
	moreNodes     []*corev1.Node
	provider, cni *appsv1.DaemonSet
	dns, csi      *appsv1.Deployment
	providerFile  string
	providerLogin map[string]string
	csiFile       string
	// attachments holds the status of each attachment of pv-db to the worker.
	attachments []string
	// extra holds further objects as YAML, and omit the kinds that the dump lacks.
	extra  []string
	omit   []kube.Kind
	agents Agents
}

func newSite(t *testing.T) *site {
	sim := vcsim.Run(t, vcsim.Config{
		Listener: testport.Listen(t),
		VMs: []vcsim.VM{
			{Path: "/dc1/vm/prod/cp-1", UUID: "42010001-0405-0607-0809-0a0b0c0d0e0f", Host: "/dc1/host/a/esx-1",
				NICs: vcsim.On("k8s", "192.0.2.11/24")},
			{Path: workerVM, UUID: workerUUID, Host: "/dc1/host/a/esx-2",
				NICs: append(vcsim.On("storage", "198.51.100.21/24"), vcsim.On("k8s", "192.0.2.21/24")...)},
		},
		Tags: map[string]map[string]string{"/dc1": {"region": "eu"}, "/dc1/host/a": {"zone": "eu-a"}},
		Accounts: []vcsim.Account{
			{User: vcsim.User, Password: vcsim.Password},
			{User: csiUser, Password: csiPassword, Denied: map[string][]string{"/dc1/vm/locked": {"VirtualMachine.Config.AddExistingDisk"}}},
		},
	})
	for _, name := range []string{"VSPHERE_SERVER", "GOVC_URL", "VSPHERE_THUMBPRINT", "GOVC_TLS_CA_CERTS", "GOVC_INSECURE"} {
		t.Setenv(name, "")
	}
	t.Setenv("VSPHERE_USER", vcsim.User)
	t.Setenv("VSPHERE_PASSWORD", vcsim.Password)
	s := &site{
		t: t, sim: sim,
		cp:     newNode("cp-1", "42010001-0405-0607-0809-0a0b0c0d0e0f", "192.0.2.11"),
		worker: newNode("w-1", workerUUID, "192.0.2.21"),
		clusterYAML: fmt.Sprintf(`apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: "%s", thumbprint: "%s", folders: [/dc1/vm/prod]}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]
network: {nodeSubnets: [192.0.2.0/24]}
csi: {clusterID: prod-1}
`, sim.Address(), sim.Thumbprint()),
		providerFile: fmt.Sprintf(`global: {secretName: login, secretNamespace: infra}
vcenter: {main: {server: 127.0.0.1, port: %d, thumbprint: "%s", datacenters: [dc1]}}
nodes: {internalNetworkSubnetCidr: 192.0.2.0/24}
`, sim.Port(), sim.Thumbprint()),
		providerLogin: map[string]string{"127.0.0.1.username": vcsim.User, "127.0.0.1.password": vcsim.Password},
		csiFile: fmt.Sprintf("[Global]\ncluster-id = \"prod-1\"\nthumbprint = %q\n"+
			"[VirtualCenter \"127.0.0.1\"]\nport = %d\nuser = %q\npassword = %q\n",
			sim.Thumbprint(), sim.Port(), csiUser, csiPassword),
		provider: decode[appsv1.DaemonSet](t, `
metadata: {name: cloud, namespace: infra}
spec:
  selector: {matchLabels: {app: cloud}}
  template:
    spec:
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists}]
      volumes: [{name: config, configMap: {name: cloud-config}}]
      containers:
        - name: main
          image: mirror.example/cloud-provider-vsphere:v1.34.0
          args: [--cloud-config=/conf/vsphere.conf]
          volumeMounts: [{name: config, mountPath: /conf}]
status: {observedGeneration: 1, desiredNumberScheduled: 1, numberReady: 1}`),
		cni: decode[appsv1.DaemonSet](t, `
metadata: {name: net, namespace: infra}
spec:
  template:
    spec: {hostNetwork: true, tolerations: [{operator: Exists}], volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}]}`),
		dns: decode[appsv1.Deployment](t, `
metadata: {name: coredns, namespace: kube-system}
spec: {template: {spec: {tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}}}
status: {replicas: 2, readyReplicas: 2}`),
		csi: decode[appsv1.Deployment](t, `
metadata: {name: storage, namespace: infra}
spec:
  template:
    spec:
      volumes: [{name: config, secret: {secretName: csi-config}}]
      containers: [{name: main, image: "registry.k8s.io/csi-vsphere/driver:v3.7.3", volumeMounts: [{name: config, mountPath: /etc/cloud}]}]
status: {replicas: 1, readyReplicas: 1}`),
	}
	s.cp.Labels[kube.LabelControlPlane] = ""
	s.cp.Spec.Taints = []corev1.Taint{{Key: kube.LabelControlPlane, Effect: corev1.TaintEffectNoSchedule}}
	return s
}

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func newNode(name, uuid, ip string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{kube.AnnotationNodeIP: ip}},
		Spec:       corev1.NodeSpec{ProviderID: "vsphere://" + uuid},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.34.3", SystemUUID: bootstrap.SwapUUID(uuid)},
		},
	}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) replace(text *string, old, replacement string) {
	s.t.Helper()
	if !strings.Contains(*text, old) {
		s.t.Fatalf("there is no %q in:\n%s", old, *text)
	}
	*text = strings.ReplaceAll(*text, old, replacement)
}

func (s *site) editWorkerVM(edit func(*vcsim.VM)) { s.must(s.sim.UpdateVM(workerVM, edit)) }

func (s *site) addTwin() {
	s.must(s.sim.AddVM(vcsim.VM{Path: twinVM, UUID: twinUUID, NICs: vcsim.On("k8s", "203.0.113.21/24")}))
}

func (s *site) providerPod() *corev1.PodSpec { return &s.provider.Spec.Template.Spec }

func taint(key string, nodes ...*corev1.Node) {
	for _, node := range nodes {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func setReady(node *corev1.Node, status corev1.ConditionStatus, message string) {
	node.Status.Conditions[0].Status, node.Status.Conditions[0].Message = status, message
}

func (s *site) dump() *kube.Snapshot {
	var documents []string
	add := func(apiVersion string, kind kube.Kind, objects any) {
		for _, omitted := range s.omit {
			if omitted == kind {
				return
			}
		}
		items, err := json.Marshal(objects)
		s.must(err)
		documents = append(documents, fmt.Sprintf(`{"apiVersion": %q, "kind": "%sList", "items": %s}`, apiVersion, kind, items))
	}
	infra := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "infra", Name: name} }
	add("v1", kube.Nodes, present(append([]*corev1.Node{s.cp, s.worker}, s.moreNodes...)...))
	add("apps/v1", kube.DaemonSets, present(s.provider, s.cni))
	add("apps/v1", kube.Deployments, present(s.dns, s.csi))
	add("v1", kube.ConfigMaps, []corev1.ConfigMap{{ObjectMeta: infra("cloud-config"),
		Data: map[string]string{"vsphere.conf": s.providerFile}}})
	add("v1", kube.Secrets, []corev1.Secret{
		{ObjectMeta: infra("login"), StringData: s.providerLogin},
		{ObjectMeta: infra("csi-config"), StringData: map[string]string{"csi-vsphere.conf": s.csiFile}},
	})
	attachments := []*storagev1.VolumeAttachment{decode[storagev1.VolumeAttachment](s.t,
		"{metadata: {name: other}, spec: {attacher: other.example, nodeName: lost}}")}
	for _, status := range s.attachments {
		attachments = append(attachments, decode[storagev1.VolumeAttachment](s.t,
			"{metadata: {name: csi-1}, spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, "+
				"source: {persistentVolumeName: pv-db}}, status: "+status+"}"))
	}
	add("storage.k8s.io/v1", kube.VolumeAttachments, attachments)
	snapshot, err := kube.ParseDump("objects.yaml", []byte(strings.Join(append(documents, s.extra...), "\n---\n")))
	s.must(err)
	return snapshot
}

func present[T any](objects ...*T) []*T {
	kept := []*T{}
	for _, object := range objects {
		if object != nil {
			kept = append(kept, object)
		}
	}
	return kept
}

func (s *site) examine() *Report {
	s.t.Helper()
	var cluster *bootstrap.Cluster
	var err error
	if s.clusterYAML != "" {
		cluster, err = bootstrap.Parse("cluster.yaml", []byte(s.clusterYAML))
		s.must(err)
	}
	s.sim.ResetUsage()
	report, err := Examine(s.t.Context(), &credentials.Resolver{}, cluster, s.dump(), s.agents)
	s.must(err)
	if open := s.sim.Usage().OpenSessions; open != 0 {
		s.t.Errorf("%d sessions are left open", open)
	}
	for _, secret := range []string{vcsim.Password, csiPassword, stalePassword} {
		if strings.Contains(fmt.Sprint(report), secret) {
			s.t.Errorf("the report holds a password: %v", report)
		}
	}
	return report
}

// expect wants exactly these errors and warnings, as "SEVERITY CHECK SUBJECT", and each text in some finding.
func (s *site) expect(report *Report, want []string, texts ...string) {
	s.t.Helper()
	var got []string
	for _, finding := range report.Findings {
		if finding.Severity == bootstrap.SeverityInfo {
			continue
		}
		got = append(got, fmt.Sprintf("%s %s %s", finding.Severity, finding.Check, finding.Subject))
		if finding.Fix == "" {
			s.t.Errorf("no fix in %+v", finding)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("findings (-want +got):\n%s\n%+v", diff, report.Findings)
	}
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(report.Findings), text) {
			s.t.Errorf("no finding says %q: %+v", text, report.Findings)
		}
	}
}

// fault is one way to break a site, and what doctor then says.
type fault struct {
	name  string
	stage func(*site)
	want  []string
	says  []string
}

// diagnose stages each fault on a fresh site.
func diagnose(t *testing.T, faults []fault) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			s := newSite(t)
			f.stage(s)
			s.expect(s.examine(), f.want, f.says...)
		})
	}
}

func all(texts ...string) []string { return texts }
