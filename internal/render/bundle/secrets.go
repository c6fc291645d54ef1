package bundle

import (
	"bytes"
	"regexp"
)

// Every object of a bundle has been encoded anew, so its kind is written in just this way.
var secretKind = regexp.MustCompile(`(?m)^kind: Secret\r?$`)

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
