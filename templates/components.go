package templates

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

// component is an object that kubeadm makes on the node, and that only its own patch files can change.
type component struct {
	kind, name string
	// target begins the names of its patch files.
	target string
}

var components = []component{
	{"Deployment", "coredns", "corednsdeployment"},
	{"Pod", "etcd", "etcd"},
	{"Pod", "kube-apiserver", "kube-apiserver"},
	{"Pod", "kube-controller-manager", "kube-controller-manager"},
	{"Pod", "kube-scheduler", "kube-scheduler"},
}

// componentPatches turns the user's patches that name a component into kubeadm's patch files.
func (b *builder) componentPatches() map[string]string {
	files := map[string]string{}
	for _, component := range components {
		number := 100 // kubeadm applies them in the order of their names
		for i, patch := range b.patches {
			if !patch.Names(component.kind, "kube-system", component.name) {
				continue
			}
			b.matched[i] = true
			body, err := patch.Body()
			if err == nil {
				for _, problem := range component.validate(patch, body, b.cluster.EncryptSecrets) {
					where := strings.TrimSpace(fmt.Sprintf("%s %s %s", component.kind, component.name, problem.Field))
					b.report(patch.Problem(where+": "+problem.Message, problem.Fix))
				}
				body, err = toyaml.FromJSON(body)
			}
			if err != nil {
				b.report(patch.Problem(err.Error(), "correct the patch"))
			}
			form := "strategic"
			if patch.Operations {
				form = "json"
			}
			files[fmt.Sprintf("%s/%s%d+%s.yaml", PatchesDir, component.target, number, form)] = string(body)
			number++
		}
	}
	return files
}

var flagInPatch = regexp.MustCompile(`"--([\w-]+)`)

func (c component) validate(patch kustomize.Patch, body []byte, encrypted bool) []diag.Problem {
	var g guard
	switch {
	case patch.Operations:
		g = c.guardOperations(body)
	case c.kind == "Pod":
		_, g = decodeStrictly[corev1.Pod](body)
	default:
		_, g = decodeStrictly[appsv1.Deployment](body)
		g.forbid("", dropsToleration(body), losesToleration, fixToleration)
	}
	if c.name == "kube-apiserver" {
		for _, flag := range flagInPatch.FindAllSubmatch(body, -1) {
			name := flagName(string(flag[1]))
			g.apiServerFlag("", name)
			g.forbid("", encrypted && name == wellknown.EncryptionFlag, ownEncryptionFlag, fixEncryptionFlag)
		}
	}
	// Keys such as $patch belong to the patch, not to the object.
	return slices.DeleteFunc(g, func(problem diag.Problem) bool { return strings.Contains(problem.Field, "$") })
}

const (
	tolerationsPath = "/spec/template/spec/tolerations"

	losesToleration = "replaces CoreDNS's tolerations, and with them the one for " + wellknown.TaintUninitialized
	fixToleration   = "list that one too, or add yours with a JSON patch on " + tolerationsPath + "/-"
)

// dropsToleration tries a strategic merge patch, as kubeadm will, on a Deployment that has only the toleration.
func dropsToleration(patch []byte) bool {
	const before = `{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}]}}}}`
	after, err := strategicpatch.StrategicMergePatch([]byte(before), patch, appsv1.Deployment{})
	if err != nil {
		return false // the patch is faulty in another way
	}
	var deployment appsv1.Deployment
	_ = json.Unmarshal(after, &deployment) // values of a wrong type are reported as such
	return !slices.ContainsFunc(deployment.Spec.Template.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == wellknown.TaintUninitialized) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == "true")
	})
}

func (c component) guardOperations(body []byte) guard {
	var g guard
	var operations []struct {
		Op, Path string
		Value    json.RawMessage
	}
	g.forbid("", json.Unmarshal(body, &operations) != nil, "is not a list of JSON patch operations", "give each entry an op and a path")
	for _, operation := range operations {
		known := slices.Contains([]string{"add", "remove", "replace", "move", "copy", "test"}, operation.Op)
		g.forbid(operation.Path, !known || !strings.HasPrefix(operation.Path, "/"),
			"is not a JSON patch operation", "give it an op such as add, and a path that starts with /")
		replaces := c.kind == "Deployment" && operation.Op != "test" && strings.HasPrefix(tolerationsPath+"/", operation.Path+"/")
		g.forbid(operation.Path, replaces && !strings.Contains(string(operation.Value), wellknown.TaintUninitialized),
			losesToleration, fixToleration)
	}
	return g
}
