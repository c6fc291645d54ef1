package staticpod

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// TrialAnnotation has a new value in each trial. That makes the kubelet replace the pod, and tells the new one from the old.
const TrialAnnotation = "kubeadm-vsphere.dev/trial"

// pod is a manifest file, parsed.
type pod struct{ corev1.Pod }

func parsePod(manifest kubelet.File) (*pod, error) {
	parsed := &pod{}
	// The decoder's words could quote a secret.
	if yaml.Unmarshal(manifest.Content, &parsed.Pod) != nil || parsed.Name == "" || len(parsed.Spec.Containers) == 0 {
		return nil, fmt.Errorf("%s is no static pod", manifest.Path)
	}
	return parsed, nil
}

// main is the container of the pod's own name, or else the first.
func (p *pod) main() corev1.Container {
	return p.Spec.Containers[max(0, slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == p.Name }))]
}

// on names one of the pod's containers as the kubelet of a node does.
func (p *pod) on(node, container string) cri.ContainerName {
	return cri.ContainerName{Namespace: cmp.Or(p.Namespace, metav1.NamespaceDefault), Pod: p.Name + "-" + node, Container: container}
}

// made reports whether a container comes from this form of the manifest.
func (p *pod) made(container cri.Container) bool {
	return container.PodAnnotations[TrialAnnotation] == p.Annotations[TrialAnnotation]
}

// Has reports whether a manifest on the node is that pod, apart from the mark of a trial.
func Has(h *host.Host, path string, manifest []byte) bool {
	file, _ := kubelet.ReadFile(h, path) // one that cannot be read is no pod
	present, presentErr := parsePod(file)
	wanted, wantedErr := parsePod(kubelet.File{Content: manifest})
	if presentErr != nil || wantedErr != nil {
		return false
	}
	delete(present.Annotations, TrialAnnotation)
	return equality.Semantic.DeepEqual(present.Pod, wanted.Pod)
}

// Annotate returns a manifest with an annotation set. All else stays.
func Annotate(manifest kubelet.File, key, value string) (kubelet.File, error) {
	tree, err := kyaml.Parse(string(manifest.Content))
	if err != nil || tree.PipeE(kyaml.SetAnnotation(key, value)) != nil {
		return manifest, fmt.Errorf("%s is no static pod", manifest.Path)
	}
	manifest.Content, err = toyaml.Edited(tree.Document())
	return manifest, err
}
