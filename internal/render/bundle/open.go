package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// Open reads a bundle and verifies every file. A node's folder may be absent as
// a whole, so that each node needs only its own. Files that SHA256SUMS does not list are not read.
func Open(dir string) (*Bundle, error) {
	listed, err := readSums(dir, "name the folder that `kubeadm-vsphere render --out` wrote")
	if err != nil {
		return nil, err
	}
	b := &Bundle{Files: map[string][]byte{}}
	var missing, changed []string
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		switch content, err := readFile(dir, name); {
		case errors.Is(err, fs.ErrNotExist):
			if node := nodeOf(name); node == "" || exists(filepath.Join(dir, nodesDir, node)) {
				missing = append(missing, name)
			}
		case err != nil:
			return nil, diag.Problems{{File: dir, Message: err.Error(), Fix: fixDamage}}
		default:
			b.Files[name] = verified(listed, name, content)
			if b.Files[name] == nil {
				changed = append(changed, name)
			}
		}
	}
	// These are read by path elsewhere, so they must be among the verified.
	for _, name := range []string{clusterFile, topologyFile, templatesFile, addonsFile} {
		if _, ok := listed[name]; !ok {
			missing = append(missing, "the checksum of "+name)
		}
	}

	var problems diag.Problems
	if len(missing) > 0 {
		problems = append(problems, diag.Problem{File: dir, Message: "lacks " + term.List(missing), Fix: fixDamage})
	}
	if len(changed) > 0 {
		problems = append(problems, diag.Problem{File: dir, Message: "differs from its " + sumsFile + " in " + term.List(changed),
			Fix: fixDamage + "; make changes in the original cluster.yaml, with settings or patches"})
	}
	if len(problems) > 0 {
		return nil, problems
	}
	if err := yaml.Unmarshal(b.Files[templatesFile], &b.Templates); err != nil || b.Templates == nil {
		return nil, diag.Problems{{File: filepath.Join(dir, templatesFile), Message: "is damaged", Fix: fixDamage}}
	}
	return b, nil
}

// verified returns a file as it was rendered, or nil if it has been edited.
// The CRLF line ends of a git checkout on Windows are no edit.
func verified(listed sums, name string, content []byte) []byte {
	if listed.matches(name, content) {
		return content
	}
	if content = bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")); listed.matches(name, content) {
		return append([]byte{}, content...)
	}
	return nil
}

// readFile reads a bundle's file, but no device or pipe that has taken its place.
func readFile(dir, name string) ([]byte, error) {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > input.MaxDumpSize {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", name, input.MaxDumpSize>>20)
	}
	return os.ReadFile(path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
