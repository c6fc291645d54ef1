package importer

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

// of returns the place of a file that an object of this source holds.
func (p place) of(file kube.File) place {
	return place{source: fmt.Sprintf("%s (%s %s, key %s)", p.source, file.Kind, file.Name, file.Key)}
}

// mountedConfig is a file that an addon mounts as its configuration. Both may mount the same one.
type mountedConfig struct {
	kube.File
	reader cloudconfig.Reader
}

func mountedConfigs(objects *kube.Snapshot) (mounted []mountedConfig) {
	add := func(addon *kube.Addon, reader cloudconfig.Reader) {
		if addon == nil {
			return
		}
		if file, err := objects.Config(addon); err == nil {
			mounted = append(mounted, mountedConfig{file, reader})
		}
	}
	add(objects.Provider(), cloudconfig.Provider)
	add(objects.CSIController(), cloudconfig.CSI)
	return mounted
}

// embeddedFiles lists the keys of ConfigMaps and Secrets.
// Before 1.24 each upgrade left a kubelet-config-1.N behind; only the latest is listed.
func embeddedFiles(objects *kube.Snapshot) []kube.File {
	var files []kube.File
	latest := ""
	for _, c := range objects.ConfigMaps {
		for _, key := range slices.Sorted(maps.Keys(c.Data)) {
			file := kube.File{Kind: kube.ConfigMaps, Namespace: c.Namespace, Name: c.Name, Key: key, Data: []byte(c.Data[key])}
			files = append(files, file)
			if isKubeletConfig(file) && latest != wellknown.KubeletConfigMap {
				latest = c.Name // they are sorted
			}
		}
	}
	for _, s := range objects.Secrets {
		for _, key := range slices.Sorted(maps.Keys(s.Data)) {
			files = append(files, kube.File{Kind: kube.Secrets, Namespace: s.Namespace, Name: s.Name, Key: key, Data: s.Data[key]})
		}
	}
	return slices.DeleteFunc(files, func(file kube.File) bool { return isKubeletConfig(file) && file.Name != latest })
}

func isKubeletConfig(file kube.File) bool {
	return inNamespace(file, metav1.NamespaceSystem) && strings.HasPrefix(file.Name, wellknown.KubeletConfigMap) && file.Key == "kubelet"
}

// inNamespace also accepts a manifest that has no namespace.
func inNamespace(file kube.File, namespace string) bool {
	return file.Namespace == namespace || file.Namespace == ""
}

// addEmbedded adds one key of a ConfigMap or Secret, if it is of a kind that is known.
func (m *Import) addEmbedded(file kube.File, mounted []mountedConfig, in place) (known bool, err error) {
	from := in.of(file)
	switch name := file.Name + "/" + file.Key; {
	case slices.ContainsFunc(mounted, func(config mountedConfig) bool { return config.String() == file.String() }):
	case isKubeletConfig(file),
		inNamespace(file, metav1.NamespaceSystem) && (name == "kubeadm-config/ClusterConfiguration" || name == "kube-proxy/config.conf"):
		return true, m.addDocuments(from.source, file.Data)
	case name == kube.CSIClusterIDName+"/clusterID":
		mergeValue(m, kube.CSIClusterIDName, &m.csi.configMapID, string(file.Data), from)
	case inNamespace(file, metav1.NamespacePublic) && name == clusterInfo+"/kubeconfig":
		m.addKubeconfigEndpoint(file.Data)
	case isVSphereConfig(file):
		return true, m.addUnmounted(file, mounted, from)
	case file.Kind == kube.Secrets && (strings.HasSuffix(file.Key, ".password") || strings.HasPrefix(file.Key, "password_")):
		m.notImported("Secret "+file.Name, in,
			"cluster.yaml never holds a login",
			"set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile")
	default:
		return false, nil
	}
	return true, nil
}

var vcenterSection = regexp.MustCompile(`(?im)^\s*(\[\s*virtualcenter|[{"']*vcenter["']?\s*:)`)

// isVSphereConfig asks for more than a global section, which the files of Prometheus, Ceph and Samba have too.
func isVSphereConfig(file kube.File) bool {
	text, err := input.Text(file.Key, file.Data)
	return err == nil && cloudconfig.Recognises(text) && (strings.Contains(file.Key, "vsphere") || vcenterSection.Match(text))
}

// addUnmounted adds a file that no addon is seen to mount, unless its reader mounts another.
func (m *Import) addUnmounted(file kube.File, mounted []mountedConfig, from place) error {
	// The key is the file's name; the rest of the source says nothing about its reader.
	config, err := cloudconfig.ParseAny(file.Key, file.Data)
	if problems, wrong := errors.AsType[diag.Problems](err); wrong {
		for i := range problems {
			problems[i].File = from.source
		}
	}
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(mounted, func(other mountedConfig) bool { return other.reader == config.Reader }); i >= 0 {
		m.notInEffect(file.Key, from, string(config.Reader)+" mounts "+mounted[i].String(), noAction)
		return nil
	}
	m.addVSphere(config, from)
	return nil
}

func (m *Import) addKubeconfigEndpoint(data []byte) {
	if config, err := clientcmd.Load(data); err == nil {
		for _, cluster := range config.Clusters {
			m.endpoints = slices.Insert(m.endpoints, 0, strings.TrimPrefix(cluster.Server, "https://"))
		}
	}
}
