package bootstrap

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// maxControlPlaneFileBytes is for all files together. They share one ConfigMap with the list of nodes that may join.
const maxControlPlaneFileBytes = 512 << 10

// plainFileName is safe in a flag's value, and is no hidden file.
var plainFileName = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// ControlPlaneFiles returns the content of controlPlane.files, by the name that each has on a node.
func (c *Cluster) ControlPlaneFiles() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, path := range c.ControlPlane.filePaths() {
		content, err := c.Source.Read(path)
		if err != nil {
			return nil, err
		}
		files[filepath.Base(path)] = content
	}
	return files, nil
}

func (c ControlPlane) filePaths() []string {
	if c.Files == nil {
		return nil
	}
	return *c.Files
}

func controlPlaneFileField(index int) string { return fmt.Sprintf("controlPlane.files[%d]", index) }

func (v *validator) validateControlPlaneFiles() {
	paths := map[string]string{}
	for i, path := range v.ControlPlane.filePaths() {
		switch field, name := controlPlaneFileField(i), filepath.Base(path); {
		case path == "":
			v.reject(field, "is empty", "name a file, such as audit-policy.yaml")
		case remoteLocation.MatchString(path):
			v.reject(field, "is a URL, and nothing is fetched from the network", "download it and name the local file")
		case !plainFileName.MatchString(name):
			v.reject(field, fmt.Sprintf("%q cannot be a file's name on the nodes", name),
				"list each file, and name it with up to 128 letters, digits and . _ -, of which . and - cannot be the first")
		case paths[name] != "":
			v.reject(field, fmt.Sprintf("has the same name as %s, and the nodes keep all in one folder", paths[name]), "rename or remove one")
		default:
			paths[name] = path
		}
	}
}

func (v *validator) readControlPlaneFiles() {
	size := 0
	for i, given := range v.ControlPlane.filePaths() {
		field, path := controlPlaneFileField(i), v.Source.Path(given)
		if v.hasProblem(field) {
			continue
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			v.reject(field, path+" is a folder, or something else that is no file", "list each file")
			continue
		}
		content, err := input.ReadFile(path)
		if !v.readable(field, err) {
			continue
		}
		if size+len(content) > maxControlPlaneFileBytes {
			v.reject(field, fmt.Sprintf("takes the files beyond %d KiB, which is their limit together", maxControlPlaneFileBytes>>10),
				"put large files on the control planes yourself, and mount them with extraVolumes")
			continue
		}
		v.Source.Files[path], size = content, size+len(content)
	}
}
