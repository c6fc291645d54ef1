// Package bundle builds, writes, opens and compares bundles: the folder that
// holds every file of a cluster, and no secret.
package bundle

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Paths within a bundle.
const (
	formatFile    = "bundle.yaml"
	sumsFile      = "SHA256SUMS"
	readmeFile    = "README.md"
	clusterFile   = "cluster.yaml"
	topologyFile  = "topology.yaml"
	templatesFile = "templates.yaml"
	imagesFile    = "images.txt"
	addonsFile    = "addons.yaml"
	addonsDir     = "addons/"
	nodesDir      = "nodes/"
)

// Paths within a node's folder, besides those of package templates.
const (
	KubeVIPFile      = "manifests/kube-vip.yaml"
	coreDNSPatchFile = templates.PatchesDir + "/corednsdeployment+json.yaml"
)

// Bundle is a bundle in memory.
type Bundle struct {
	// Files holds the content by slash-separated path.
	Files map[string][]byte
	// Templates renders the folder of a node that the bundle lacks. Its pools hold the addons' files too.
	Templates *templates.Set
	// Findings holds what only rendering finds, and Objects the addons as it parsed them. An opened bundle has neither.
	Findings bootstrap.Findings
	Objects  []*manifest.Object
}

// Addons returns the addons as built YAML.
func (b *Bundle) Addons() []byte { return b.Files[addonsFile] }

// Node returns the files of a node's folder, by their path in it.
func (b *Bundle) Node(name string) (map[string][]byte, error) {
	files, folder := map[string][]byte{}, nodesDir+name+"/"
	for path, content := range b.Files {
		if inner, ok := strings.CutPrefix(path, folder); ok {
			files[inner] = content
		}
	}
	if files[templates.JoinFile] == nil {
		return nil, diag.Problems{{
			Message: fmt.Sprintf("the bundle has no folder %q", nodesDir+name),
			Fix:     "copy that folder too; for a new VM, render the bundle again",
		}}
	}
	return files, nil
}

// NodeNames lists the nodes whose folders are present, sorted.
func (b *Bundle) NodeNames() []string {
	var names []string
	for path := range b.Files {
		if name := nodeOf(path); name != "" && path == nodesDir+name+"/"+templates.JoinFile {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// nodeOf returns the node that a file belongs to, or the empty string.
func nodeOf(path string) string {
	inner, ok := strings.CutPrefix(path, nodesDir)
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(inner, "/")
	return name
}

// Authorities returns the certificates of the caFile of the vCenter at that index, from the cloud provider's copy.
func (b *Bundle) Authorities(index int) ([]byte, error) {
	objects, err := manifest.Parse(addonsFile, b.Addons())
	if err != nil {
		return nil, err
	}
	id, key := manifest.ID{Kind: "ConfigMap", Namespace: "kube-system", Name: "vsphere-ca"}, fmt.Sprintf("vcenter-%d.pem", index)
	var copied corev1.ConfigMap
	if object := manifest.Find(objects, id); object == nil || object.Into(&copied) != nil || copied.Data[key] == "" {
		return nil, diag.Problems{{
			File:    addonsFile,
			Message: "has no " + key + " in " + id.String(),
			Fix:     "use --config with the original cluster.yaml",
		}}
	}
	return []byte(copied.Data[key]), nil
}
