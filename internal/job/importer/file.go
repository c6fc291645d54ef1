package importer

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

var setsKubeletFlags = regexp.MustCompile(`(?m)^[ \t]*((export[ \t]+)?KUBELET_\w+[ \t]*=|\[Service\])`)

// AddFile adds a file, whose kind it tells from its content.
func (m *Import) AddFile(name string, data []byte) error {
	text, err := input.Text(name, data)
	if err := cmp.Or(kube.RefuseClusterInfo(name, data), err); err != nil {
		return err
	}
	switch {
	case isHelmValues(name, text):
		return diag.Problems{{File: name, Message: "looks like the values of a Helm chart, which only Helm can read",
			Fix: "pass what `helm get manifest` or `helm template` prints, or use --from-cluster"}}
	case cloudconfig.Recognises(text):
		config, err := cloudconfig.ParseAny(name, text)
		if err == nil {
			m.addVSphere(config, place{source: name})
		}
		return err
	case setsKubeletFlags.Match(text) && !strings.Contains(string(text), "apiVersion"):
		return m.addFlagsFile(name, text)
	}
	return m.addDocuments(name, text)
}

// addDocuments adds YAML or JSON: the configuration of kubeadm and its components, and Kubernetes objects.
func (m *Import) addDocuments(name string, text []byte) error {
	documents, err := input.Documents(name, text)
	if err != nil {
		return err
	}
	if len(documents) == 0 {
		return diag.Problems{{File: name, Message: "is empty", Fix: "check that this is the file you meant"}}
	}
	var objects []input.Document
	for _, document := range documents {
		group, version, _ := strings.Cut(document.Get("apiVersion"), "/")
		switch kind := document.Get("kind"); {
		case (group == "kubeadm.k8s.io" || kind == kubelet.Kind || kind == "KubeProxyConfiguration" || document.Has("kubeletconfig")) &&
			countKeys(document.Root) > input.MaxSettings:
			err = input.TooManySettings(name)
		case document.Has("kubeletconfig"):
			err = m.addConfigz(document)
		case kind == "" || group == "":
			err = diag.Problems{{File: name, Line: document.Root.Line,
				Message: "is nothing that can be imported: it lacks apiVersion or kind, and is no vsphere.conf",
				Fix:     "pass the files of kubeadm, the kubelet, kube-proxy, the cloud provider or the CSI driver, or manifests that hold them"}}
		case group == "kubeadm.k8s.io":
			err = m.addKubeadm(m.editableCopy(document), version, kind)
		case kind == kubelet.Kind:
			err = m.addKubeletFile(m.editableCopy(document))
		case kind == "KubeProxyConfiguration":
			m.addKubeProxy(m.editableCopy(document))
		case document.Get("apiVersion") == bootstrap.APIVersion:
			err = diag.Problems{{File: name, Message: "is a file of kubeadm-vsphere already", Fix: "leave it out"}}
		default:
			objects = append(objects, document)
		}
		if err != nil {
			return err
		}
	}
	return m.addManifests(name, objects)
}
