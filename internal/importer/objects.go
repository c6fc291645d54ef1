package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cloudconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

// Kinds lists what AddCluster looks at.
var Kinds = []kube.Kind{kube.Nodes, kube.DaemonSets, kube.Deployments, kube.StorageClasses, kube.ConfigMaps, kube.Secrets}

const clusterInfo = "cluster-info"

// AddCluster adds a running cluster, or a dump of one. Objects that are not about vSphere or kubeadm are passed over.
func (m *Import) AddCluster(ctx context.Context, objects *kube.Snapshot) error {
	if err := objects.Fetch(ctx, kube.ConfigMaps, metav1.NamespacePublic, clusterInfo); err != nil {
		return err
	}
	unread := func(what string, err error) {
		if err != nil {
			m.report(checks.NotChecked.Finding(what, "could not be imported: "+err.Error(), "use an account that may read it, or pass its content as a file"))
		}
	}
	for _, kind := range []kube.Kind{kube.Nodes, kube.DaemonSets, kube.Deployments, kube.StorageClasses} {
		unread(string(kind), objects.Unread(kind))
	}
	_, err := objects.KubeadmConfig()
	unread("kubeadm-config", err)
	_, err = objects.KubeletConfig()
	unread("kubelet-config", err)
	for _, addon := range []*kube.Addon{objects.Provider(), objects.CSIController()} {
		if addon != nil {
			_, err = objects.Config(addon)
			unread("the configuration of "+addon.Name, err)
		}
	}
	if _, err := objects.ConfigMap(metav1.NamespaceSystem, "kube-proxy"); errors.Is(err, kube.ErrNotFound) {
		m.kubeadm["proxy.disabled"] = encode(true)
	}
	_, err = m.addObjects(objects, place{source: "the cluster"})
	return err
}

// addManifests adds the objects of a file, and names those that it takes nothing from.
func (m *Import) addManifests(name string, documents []input.Document) error {
	if len(documents) == 0 {
		return nil
	}
	var stream bytes.Buffer
	var names []string
	for _, original := range documents {
		d := m.plain(original)
		data, err := d.JSON()
		if err != nil {
			return err
		}
		stream.Write(data)
		names = append(names, objectNames(d)...)
	}
	objects, err := kube.ParseDump(name, stream.Bytes())
	if err != nil {
		return err
	}
	used, err := m.addObjects(objects, place{source: name})
	if names = slices.DeleteFunc(names, func(object string) bool { return used[object] }); len(names) > 0 {
		m.report(checks.NotImported.Finding(name, "has objects from which nothing is taken: "+term.List(names),
			"the bundle has its own RBAC and other parts of the provider and the CSI driver; list anything else under manifests"))
	}
	return err
}

func objectNames(d document) []string {
	items := d.node("items")
	if name := d.node("metadata.name"); items == nil && name != nil {
		return []string{d.Get("kind") + " " + name.Value}
	} else if items == nil {
		return []string{d.Get("kind")}
	}
	var names []string
	for _, item := range items.Content {
		names = append(names, objectNames(document{input.Document{File: d.File, Root: item}})...)
	}
	return names
}

// addObjects returns the objects that it has dealt with, each as its kind and name.
func (m *Import) addObjects(objects *kube.Snapshot, from place) (map[string]bool, error) {
	used := map[string]bool{}
	readers := configReaders(objects)
	for _, file := range embeddedFiles(objects) {
		known, err := m.addEmbedded(file, readers[file.String()], from)
		if err != nil {
			return nil, err
		}
		name := string(file.Kind) + " " + file.Name
		used[name] = used[name] || known
	}
	for _, class := range objects.StorageClasses {
		used["StorageClass "+class.Name] = m.addStorageClass(class, from)
	}
	for _, workload := range m.addWorkloads(objects, from) {
		used[string(workload.Kind)+" "+workload.Name] = true
	}
	for i := range objects.Nodes {
		m.addNode(&objects.Nodes[i])
		used["Node "+objects.Nodes[i].Name] = true
	}
	return used, nil
}

// configReaders says which addon mounts which file as its configuration.
func configReaders(objects *kube.Snapshot) map[string]cloudconfig.Reader {
	readers := map[string]cloudconfig.Reader{}
	for reader, addon := range map[cloudconfig.Reader]*kube.Addon{cloudconfig.Provider: objects.Provider(), cloudconfig.CSI: objects.CSIController()} {
		if addon == nil {
			continue
		}
		if file, err := objects.Config(addon); err == nil {
			readers[file.String()] = reader
		}
	}
	return readers
}

func embeddedFiles(objects *kube.Snapshot) []kube.File {
	var files []kube.File
	for _, c := range objects.ConfigMaps {
		for _, key := range slices.Sorted(maps.Keys(c.Data)) {
			files = append(files, kube.File{Kind: kube.ConfigMaps, Namespace: c.Namespace, Name: c.Name, Key: key, Data: []byte(c.Data[key])})
		}
	}
	for _, s := range objects.Secrets {
		for _, key := range slices.Sorted(maps.Keys(s.Data)) {
			files = append(files, kube.File{Kind: kube.Secrets, Namespace: s.Namespace, Name: s.Name, Key: key, Data: s.Data[key]})
		}
	}
	return files
}

// addEmbedded adds one key of a ConfigMap or Secret, if it is of a kind that is known.
func (m *Import) addEmbedded(file kube.File, reader cloudconfig.Reader, in place) (known bool, err error) {
	from := place{source: fmt.Sprintf("%s (%s %s, key %s)", in.source, file.Kind, file.Name, file.Key)}
	text, notText := input.Text(from.source, file.Data)
	switch name := file.Name + "/" + file.Key; {
	case name == "kubeadm-config/ClusterConfiguration", name == "kube-proxy/config.conf", strings.HasPrefix(name, "kubelet-config") && file.Key == "kubelet":
		return true, m.addDocuments(from.source, file.Data)
	case name == kube.CSIClusterIDName+"/clusterID":
		m.csi.configMapID, m.csi.configMapPlace = string(file.Data), from
	case name == clusterInfo+"/kubeconfig":
		m.addKubeconfigEndpoint(file.Data)
	case reader != "" || notText == nil && cloudconfig.Recognises(text):
		config, err := parseEmbedded(reader, file.Key, from.source, file.Data)
		if err != nil {
			return true, err
		}
		m.addVSphere(config, from)
	case file.Kind == kube.Secrets && (strings.HasSuffix(file.Key, ".password") || strings.HasPrefix(file.Key, "password_")):
		m.notImported("Secret "+file.Name, in, "cluster.yaml never holds a login", "set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile")
	default:
		return false, nil
	}
	return true, nil
}

func parseEmbedded(reader cloudconfig.Reader, key, source string, data []byte) (*cloudconfig.Config, error) {
	if reader == "" {
		// The key is the file's name; the rest of the source says nothing about its reader.
		if guessed, err := cloudconfig.ParseAny(key, data); err == nil {
			return guessed, nil
		}
		return cloudconfig.ParseAny(source, data)
	}
	return cloudconfig.Parse(reader, source, data)
}

func (m *Import) addKubeconfigEndpoint(data []byte) {
	if config, err := clientcmd.Load(data); err == nil {
		for _, cluster := range config.Clusters {
			m.endpoints = slices.Insert(m.endpoints, 0, strings.TrimPrefix(cluster.Server, "https://"))
		}
	}
}
