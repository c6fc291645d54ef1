package importer

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

// Kinds lists what AddCluster looks at.
var Kinds = []kube.Kind{
	kube.Nodes, kube.Pods, kube.DaemonSets, kube.Deployments, kube.StatefulSets, kube.StorageClasses, kube.ConfigMaps, kube.Secrets,
}

const clusterInfo = "cluster-info"

// AddCluster adds a running cluster, or a dump of one. Objects that are not about vSphere or kubeadm are passed over.
func (m *Import) AddCluster(ctx context.Context, objects *kube.Snapshot) error {
	if err := objects.Fetch(ctx, kube.ConfigMaps, metav1.NamespacePublic, clusterInfo); err != nil {
		return err
	}
	fix := "use an account that may read it, or pass its content as a file"
	if objects.Client() == nil {
		fix = "if the cluster has it, add it to the dump or pass its content as a file"
	}
	unread := func(what string, err error) {
		if err != nil {
			m.report(checks.NotChecked.Finding(what, "could not be imported: "+err.Error(), fix))
		}
	}
	for _, kind := range []kube.Kind{kube.Nodes, kube.DaemonSets, kube.Deployments, kube.StorageClasses} {
		unread(string(kind), objects.Unread(kind))
	}
	unread("kube-vip", objects.Unread(kube.Pods))
	_, err := objects.KubeadmConfig()
	unread("kubeadm-config", err)
	_, err = objects.KubeletConfig()
	unread(wellknown.KubeletConfigMap, err)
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
		d := m.editableCopy(original)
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
	return lists.FlatMap(items.Content, func(item *yaml.Node) []string { return objectNames(document{input.Document{Root: item}}) })
}

// addObjects returns the objects that it has dealt with, each as its kind and name.
func (m *Import) addObjects(objects *kube.Snapshot, from place) (map[string]bool, error) {
	used := map[string]bool{}
	mounted := mountedConfigs(objects)
	for _, config := range mounted {
		parsed, err := cloudconfig.Parse(config.reader, from.of(config.File).source, config.Data)
		if err != nil {
			return nil, err
		}
		m.addVSphere(parsed, from.of(config.File))
		used[string(config.Kind)+" "+config.Name] = true
	}
	for _, file := range embeddedFiles(objects) {
		known, err := m.addEmbedded(file, mounted, from)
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
	if m.addFlannel(objects, from) {
		used["DaemonSet "+wellknown.FlannelName], used["ConfigMap "+wellknown.FlannelName] = true, true
	}
	for i := range objects.Nodes {
		m.addNode(&objects.Nodes[i])
		used["Node "+objects.Nodes[i].Name] = true
	}
	return used, nil
}
