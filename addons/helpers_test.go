package addons_test

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const (
	thumbprint = "AA:BB:CC:DD:EE:FF:00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD"
	smallest   = `
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod], thumbprint: "` + thumbprint + `"}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: cp, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]
`
)

// load reads the smallest cluster.yaml with some top-level keys replaced. files holds pairs of name and content.
func load(t testing.TB, keys string, files ...string) *bootstrap.Cluster {
	t.Helper()
	var fields, replaced map[string]any
	must(t, yaml.Unmarshal([]byte(smallest), &fields))
	must(t, yaml.Unmarshal([]byte(keys), &replaced))
	maps.Copy(fields, replaced)
	text, err := yaml.Marshal(fields)
	must(t, err)

	dir := t.TempDir()
	files = append(files, "cluster.yaml", string(text))
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	cluster, err := bootstrap.Load(filepath.Join(dir, "cluster.yaml"))
	must(t, err)
	return cluster
}

// planOf plans a cluster on the named VMs, or on cp-1 and w-1. They get 192.0.2.11, .12 and so on, and 2001:db8::11.
func planOf(t testing.TB, cluster *bootstrap.Cluster, vms ...string) *bootstrap.Plan {
	t.Helper()
	if len(vms) == 0 {
		vms = []string{"cp-1", "w-1"}
	}
	topology := &bootstrap.Topology{}
	for _, vcenter := range cluster.VCenters {
		datacenter, _, _ := strings.Cut(vcenter.Folders[0], "/vm/")
		topology.VCenters = append(topology.VCenters, bootstrap.Inventory{
			Server: vcenter.Server, Port: vcenter.Port, Datacenters: []string{datacenter}, Folders: vcenter.Folders,
			Datastores: []bootstrap.Datastore{
				{Name: "fast", Path: datacenter + "/datastore/fast", URL: "ds:///vmfs/volumes" + datacenter + "-fast/"},
			},
		})
	}
	first := &topology.VCenters[0]
	for i, name := range vms {
		first.VMs = append(first.VMs, bootstrap.VM{
			Name: name, Path: first.Folders[0] + "/" + name, Datacenter: first.Datacenters[0], Hostname: name,
			UUID:  fmt.Sprintf("42000000-0000-0000-0000-%012d", i+1),
			Power: bootstrap.PoweredOn, Connection: bootstrap.Connected, ToolsRunning: true,
			NICs: []bootstrap.NIC{{Network: "k8s", Virtual: true, Addresses: []bootstrap.Address{
				{IP: netip.MustParseAddr(fmt.Sprintf("192.0.2.%d", 11+i)), Bits: 24},
				{IP: netip.MustParseAddr(fmt.Sprintf("2001:db8::%d", 11+i)), Bits: 64},
			}}},
		})
	}
	plan, findings := bootstrap.NewPlan(cluster, topology)
	must(t, findings.Err())
	return plan
}

// built is a result with its objects.
type built struct {
	*addons.Result
	t       testing.TB
	objects []*manifest.Object
}

func build(t testing.TB, keys string, files ...string) built {
	t.Helper()
	return buildPlan(t, planOf(t, load(t, keys, files...)))
}

func buildPlan(t testing.TB, plan *bootstrap.Plan) built {
	t.Helper()
	result, err := addons.Build(plan)
	must(t, err)
	objects, err := manifest.Parse("addons.yaml", result.YAML)
	must(t, err)
	return built{result, t, objects}
}

// find returns the object that prints as name, such as "Namespace default", or nil.
func (b built) find(name string) *manifest.Object {
	for _, object := range b.objects {
		if object.ID().String() == name {
			return object
		}
	}
	return nil
}

func get[T any, P interface {
	*T
	runtime.Object
}](b built, name string) P {
	b.t.Helper()
	object, typed := b.find(name), P(new(T))
	if object == nil {
		b.t.Fatalf("the addons have no %s", name)
	}
	must(b.t, object.Into(typed))
	return typed
}

func (b built) provider() corev1.PodTemplateSpec {
	return get[appsv1.DaemonSet](b, "DaemonSet kube-system/vsphere-cloud-controller-manager").Spec.Template
}

func (b built) providerConfig() string {
	return get[corev1.ConfigMap](b, "ConfigMap kube-system/vsphere-cloud-config").Data["vsphere.conf"]
}

func (b built) controller() appsv1.DeploymentSpec {
	return get[appsv1.Deployment](b, "Deployment vmware-system-csi/vsphere-csi-controller").Spec
}

func (b built) checks() (ids []string) {
	for _, finding := range b.Findings {
		ids = append(ids, finding.Check+" "+finding.Subject)
	}
	return ids
}

func env(container corev1.Container) map[string]string {
	values := map[string]string{}
	for _, variable := range container.Env {
		values[variable.Name] = variable.Value
	}
	return values
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantWrongInput(t testing.TB, err error, text string) {
	t.Helper()
	if !diag.IsInput(err) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want wrong input with %q", err, text)
	}
}
