package bundle

import (
	"bytes"
	"path"
	"regexp"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/secretscan"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Every object of a bundle has been encoded anew, so its kind is written in just this way.
var secretKind = regexp.MustCompile(`(?m)^kind: Secret\r?$`)

// redactor returns what makes a file of that bundle fit to print. Once secret-in-files is ignored, whole files may be secret.
func redactor(files map[string][]byte) func(content []byte) []byte {
	var hidden [][]byte
	for name, content := range files {
		if path.Dir(name) == path.Join(nodesDir, nodeOf(name), templates.FilesDir) && secretscan.Find(content) != "" {
			hidden = append(hidden, content, files[templatesFile])
		}
	}
	return func(content []byte) []byte {
		if slices.ContainsFunc(hidden, func(secret []byte) bool { return bytes.Equal(secret, content) }) {
			return []byte("# holds a secret of controlPlane.files, not shown\n")
		}
		return redactSecrets(content)
	}
}

// redactSecrets returns a file without the Secrets that the user's manifests have brought, since output ends up in CI logs.
func redactSecrets(content []byte) []byte {
	if !secretKind.Match(content) {
		return content
	}
	const separator = "\n---\n"
	documents := bytes.Split(content, []byte(separator))
	for i, document := range documents {
		if secretKind.Match(document) {
			documents[i] = []byte("# a Secret, not shown")
		}
	}
	return bytes.Join(documents, []byte(separator))
}
