package schema

import (
	"encoding/json"
	"flag"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

var update = flag.Bool("update", false, "rewrite cluster.schema.json")

func oneOf(values ...string) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, value)
	}
	return schema
}

// special describes the types that have a set of values, or decode themselves.
func special(t reflect.Type) *jsonschema.Schema {
	switch t.String() {
	case "bootstrap.Role":
		return oneOf(string(bootstrap.RoleControlPlane), string(bootstrap.RoleWorker))
	case "bootstrap.NodeNames":
		return oneOf(string(bootstrap.NamesFromHostname), string(bootstrap.NamesFromVM))
	case "bootstrap.NetworkPlugin":
		return oneOf(string(bootstrap.PluginFlannel))
	case "bootstrap.FlannelBackend":
		return oneOf(string(bootstrap.FlannelVXLAN), string(bootstrap.FlannelHostGW))
	case "v1.TaintEffect":
		return oneOf("NoSchedule", "PreferNoSchedule", "NoExecute")
	case "v1.PersistentVolumeReclaimPolicy":
		return oneOf("Delete", "Retain")
	case "v1.VolumeBindingMode":
		return oneOf("WaitForFirstConsumer", "Immediate")
	case "netip.Addr", "netip.Prefix", "v1.Duration", "v1.Time":
		return &jsonschema.Schema{Type: "string"}
	case "resource.Quantity", "resource.QuantityValue", "v1.TimeOrMetaDuration":
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "number"}}}
	case "map[string]string":
		// The loader takes a number or a boolean as the text that is written.
		scalars := []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}
		return &jsonschema.Schema{Type: "object", AdditionalProperties: &jsonschema.Schema{AnyOf: scalars}}
	}
	return nil
}

// foreign describes another component's configuration, of which every field is optional.
func foreign[T any]() *jsonschema.Schema {
	schema := (&jsonschema.Reflector{DoNotReference: true, Anonymous: true, RequiredFromJSONSchemaTags: true, Mapper: special}).Reflect(new(T))
	schema.Version = ""
	schema.Properties.Delete("apiVersion")
	schema.Properties.Delete("kind")
	return schema
}

func generate(t *testing.T) string {
	t.Chdir("../../..")
	reflector := &jsonschema.Reflector{DoNotReference: true, Anonymous: true, Mapper: special}
	if err := reflector.AddGoComments(path.Dir(reflect.TypeFor[bootstrap.Cluster]().PkgPath()), "bootstrap"); err != nil {
		t.Fatal(err)
	}
	for name, comment := range reflector.CommentMap {
		reflector.CommentMap[name] = strings.Join(strings.Fields(comment), " ")
	}
	schema := reflector.Reflect(bootstrap.Cluster{})
	schema.Title, schema.Description = "cluster.yaml", "A Kubernetes cluster on vSphere, for kubeadm-vsphere."
	schema.Properties.Value("apiVersion").Const, schema.Properties.Value("kind").Const = bootstrap.APIVersion, bootstrap.ClusterKind
	for settings, described := range map[*jsonschema.Schema]*jsonschema.Schema{
		schema.Properties.Value("kubelet"):                                 foreign[kubelet.KubeletConfiguration](),
		schema.Properties.Value("pools").Items.Properties.Value("kubelet"): foreign[kubelet.KubeletConfiguration](),
		schema.Properties.Value("clusterConfiguration"):                    foreign[kubeadm.ClusterConfiguration](),
		schema.Properties.Value("kubeProxy"):                               foreign[kubeproxy.KubeProxyConfiguration](),
	} {
		described.Description = settings.Description
		*settings = *described
	}
	text, err := json.Marshal(schema)
	if err != nil {
		t.Fatal(err)
	}
	return string(text) + "\n"
}

func TestReferenceSchemaFollowsTheTypes(t *testing.T) {
	if generated := generate(t); *update {
		if err := os.WriteFile("internal/render/schema/cluster.schema.json", []byte(generated), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if generated != Cluster {
		t.Error("cluster.schema.json is out of date; run make docs")
	}
}

func judge(t *testing.T, text string) error {
	t.Helper()
	var schema spec.Schema
	var document map[string]any
	if err := json.Unmarshal([]byte(Cluster), &schema); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return validate.AgainstSchema(&schema, document, strfmt.Default)
}

func TestTheSchemaTakesEveryExampleAndNoMistake(t *testing.T) {
	examples, _ := filepath.Glob("../../../examples/*/cluster.yaml")
	if len(examples) < 6 {
		t.Fatalf("found only %v", examples)
	}
	for _, example := range examples {
		text, err := os.ReadFile(example)
		if err == nil {
			err = judge(t, string(text))
		}
		if err != nil {
			t.Errorf("%s: %v", example, err)
		}
	}

	const minimal = "{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Cluster, name: a, kubernetesVersion: v1.34.3, " +
		"vcenters: [], controlPlane: {endpoint: a}, "
	for rest, says := range map[string]string{
		"}": "pools", "pools: [], nodeNames: dns}": "nodeNames", "pools: [], kubelet: {maxPod: 1}}": "maxPod",
		"pools: [{name: a, vms: [], kubelet: {maxPods: many}}]}": "maxPods", "pools: [], clusterConfiguration: {etcd: {locale: {}}}}": "locale",
	} {
		if err := judge(t, minimal+rest); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want a complaint about %s", rest, err, says)
		}
	}
}
