package bootstrap

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// Source is where a cluster was read from, with the files that it names, so that rendering needs no disk.
type Source struct {
	// File is the path of cluster.yaml as it was given, and Dir its absolute folder.
	File string
	Dir  string
	// Files holds the content of the files that it names, by absolute path. Use Read for a CA file.
	Files map[string][]byte

	// authorities holds the certificates of each CA file, which Files has whole if it lies in a kustomize folder.
	authorities map[string][]byte
	line        func(field string) int
}

func newSource(path string, document input.Document) (Source, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	return Source{File: path, Dir: dir, Files: map[string][]byte{}, authorities: map[string][]byte{}, line: document.Line}, err
}

// Path resolves a path in cluster.yaml, which starts at that file's folder.
func (s Source) Path(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.Dir, path)
}

// Read returns a file that cluster.yaml names; of a CA file, only the certificates.
func (s Source) Read(path string) ([]byte, error) {
	if certificates, ok := s.authorities[s.Path(path)]; ok {
		return certificates, nil
	}
	content, ok := s.Files[s.Path(path)]
	if !ok {
		return nil, diag.Problems{{
			Message: path + " was not loaded with " + s.File,
			Fix:     "this needs the original cluster.yaml, not a bundle's copy",
		}}
	}
	return content, nil
}

// Line returns the line of a field path such as patches[0], or 0 where it is not known.
func (s Source) Line(field string) int {
	if s.line == nil {
		return 0
	}
	return s.line(field)
}

func (v *validator) readFiles() {
	for i, vcenter := range v.VCenters {
		if vcenter.CAFile != "" {
			v.readCertificates(fmt.Sprintf("vcenters[%d].caFile", i), v.Source.Path(vcenter.CAFile))
		}
	}
	for i, patch := range v.Patches {
		if patch.Path != "" {
			v.readFile(fmt.Sprintf("patches[%d].path", i), v.Source.Path(patch.Path))
		}
	}
	v.readControlPlaneFiles()
	visited := map[string]bool{}
	for i, manifest := range v.Manifests {
		field, path := fmt.Sprintf("manifests[%d]", i), v.Source.Path(manifest)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			v.readKustomization(field, path, visited)
		} else {
			v.readFile(field, path)
		}
	}
}

func (v *validator) readFile(field, path string) {
	if content, err := input.ReadFile(path); v.readable(field, err) {
		v.Source.Files[path] = content
	}
}

// readable rejects the field that names a file which could not be read.
func (v *validator) readable(field string, err error) bool {
	if problems, wrong := errors.AsType[diag.Problems](err); wrong {
		v.reject(field, problems[0].File+" "+problems[0].Message, problems[0].Fix)
	}
	return err == nil
}

// readCertificates keeps only a CA file's certificates: it is copied into bundles, where a key must never go.
func (v *validator) readCertificates(field, path string) {
	content, err := input.ReadBytes(path)
	if !v.readable(field, err) {
		return
	}
	certificates, _ := x509.ParseCertificates(content) // DER, as Windows exports it; anything else gives none
	text, _ := input.Text(path, content)               // what is no text holds no PEM
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); block.Type == "CERTIFICATE" && err == nil {
			certificates = append(certificates, certificate)
		}
	}
	var kept []byte
	for _, certificate := range certificates {
		kept = append(kept, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	v.Source.authorities[path] = kept
	if len(kept) == 0 {
		v.reject(field, "holds no certificate",
			"use a file with -----BEGIN CERTIFICATE-----, such as certs/lin/*.0 from https://VCENTER/certs/download.zip")
	}
}

// Limits on a kustomize folder, so that naming a home folder by mistake fails quickly.
const (
	maxSourceFiles = 10_000
	maxSourceBytes = 256 << 20
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// readKustomization reads a kustomize folder, and the local bases and components that it refers to.
func (v *validator) readKustomization(field, dir string, visited map[string]bool) {
	if visited[dir] {
		return
	}
	visited[dir] = true
	if !slices.ContainsFunc(kustomizationNames, func(name string) bool { return isFile(filepath.Join(dir, name)) }) {
		v.reject(field, dir+" is a folder without a kustomization.yaml", "add one, or list the folder's files")
		return
	}
	if err := v.readFolder(dir); err != nil {
		v.reject(field, err.Error(), "keep the kustomize folder to what it needs, and readable")
		return
	}
	for _, name := range kustomizationNames {
		if _, err := input.Documents(name, v.Source.Files[filepath.Join(dir, name)]); err != nil {
			continue // it may be beyond the limits on YAML, and the build says so
		}
		var refers struct{ Resources, Bases, Components []string }
		_ = yaml.Unmarshal(v.Source.Files[filepath.Join(dir, name)], &refers) // kustomize reports a broken file
		for _, reference := range slices.Concat(refers.Resources, refers.Bases, refers.Components) {
			path := filepath.Join(dir, reference)
			if info, err := os.Stat(path); err == nil && info.IsDir() && !filepath.IsAbs(reference) {
				v.readKustomization(field, path, visited)
			}
		}
	}
}

func (v *validator) readFolder(dir string) error {
	size := 0
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !isFile(path):
			return nil
		case len(v.Source.Files) >= maxSourceFiles || size > maxSourceBytes:
			return fmt.Errorf("%s holds more than the limit of %d files or %d MiB", dir, maxSourceFiles, maxSourceBytes>>20)
		}
		content, err := input.ReadBytes(path)
		if err != nil {
			return err
		}
		// Other files may feed a generator, which takes their bytes as they are.
		if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) || entry.Name() == "Kustomization" {
			if content, err = input.Text(path, content); err != nil {
				return err
			}
		}
		v.Source.Files[path], size = content, size+len(content)
		return nil
	})
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
