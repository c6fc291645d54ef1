// Package secretscan finds the keys, tokens and passwords that the files of a control plane are known to hold.
package secretscan

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
)

// patterns count anywhere in a file, even in a comment.
var patterns = []struct {
	secret string
	text   *regexp.Regexp
}{
	{"a private key", regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY|AGE-SECRET-KEY-1`)},
	{"a signed token", regexp.MustCompile(`\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}`)},
	{"a password in a URL", regexp.MustCompile(`://[^\s/:@]+:[^\s/@]+@`)},
}

var (
	// secretField matches those of a kubeconfig, its auth providers and an EncryptionConfiguration, among others.
	secretField = regexp.MustCompile(`(?i)^(secret|password|client-key-data|(client|api|access|private)[-_]?(secret|key-?data)|` +
		`(api|access|private)[-_]?key|((id|access|refresh|bearer)[-_]?)?token)$`)
	// tokenLine is a line of --token-auth-file: token, user, uid.
	tokenLine = regexp.MustCompile(`(?m)^[\w.+/=~-]+,[^,\s]+,[^,\s]+(,.*)?$`)
	// setting is a line of an INI or environment file.
	setting = regexp.MustCompile(`(?mi)^\s*(export )?[\w.-]*(password|secret|token)\s*=\s*["']?[^\s"']`)
)

// Find names the first kind of secret in a file, such as "a private key", or returns the empty string. It never quotes the file.
func Find(content []byte) string {
	for _, pattern := range patterns {
		if pattern.text.Match(content) {
			return pattern.secret
		}
	}
	structured := false
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			break
		}
		if secret := findInNode(&document); secret != "" {
			return secret
		}
		structured = structured || len(document.Content) > 0 && document.Content[0].Kind == yaml.MappingNode
	}
	switch {
	case setting.Match(content):
		return "a password or a token"
	case !structured && tokenLine.Match(content):
		return "a list of tokens"
	}
	return ""
}

func findInNode(node *yaml.Node) string {
	if node.Kind == yaml.MappingNode {
		if secret := findInFields(node); secret != "" {
			return secret
		}
	}
	for _, child := range node.Content {
		if secret := findInNode(child); secret != "" {
			return secret
		}
	}
	return ""
}

func findInFields(mapping *yaml.Node) string {
	fields := map[string]string{}
	var filled []string
	for key, value := range input.Entries(mapping) {
		if value.Kind == yaml.ScalarNode && value.ShortTag() != "!!null" {
			fields[key.Value] = value.Value
		} else if len(value.Content) > 0 {
			filled = append(filled, key.Value)
		}
		if fields[key.Value] != "" && secretField.MatchString(key.Value) {
			return "a value for " + strings.ToLower(key.Value)
		}
	}
	switch {
	case fields["kind"] == "Secret" && (slices.Contains(filled, "data") || slices.Contains(filled, "stringData")):
		return "a Secret"
	case fields["kty"] != "" && fields["d"]+fields["k"] != "":
		return "a private key"
	case fields["name"] != "" && redact.IsSecret(fields["name"], fields["value"]):
		return "a variable with a secret"
	}
	return ""
}
