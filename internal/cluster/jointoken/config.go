package jointoken

import (
	"bytes"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// Complete adds the token, the hashes and the key to a bundle's join.yaml.
func (t Info) Complete(joinYAML []byte) ([]byte, error) {
	return editKind(joinYAML, "JoinConfiguration", func(config *unstructured.Unstructured) error {
		err := errors.Join(
			unstructured.SetNestedField(config.Object, t.Token.Reveal(), "discovery", "bootstrapToken", "token"),
			unstructured.SetNestedStringSlice(config.Object, t.CACertHashes, "discovery", "bootstrapToken", "caCertHashes"))
		if _, controlPlane := config.Object["controlPlane"]; err == nil && controlPlane && t.CertificateKey != "" {
			err = unstructured.SetNestedField(config.Object, t.CertificateKey.Reveal(), "controlPlane", "certificateKey")
		}
		return err
	})
}

// editKind edits one document of a kubeadm file. It works untyped, so that it adds no zero values.
func editKind(file []byte, kind string, edit func(*unstructured.Unstructured) error) ([]byte, error) {
	documents, found := bytes.Split(file, []byte("\n---\n")), false
	for i, document := range documents {
		var config unstructured.Unstructured
		err := yaml.Unmarshal(document, &config.Object)
		if err == nil && config.GetKind() == kind {
			found = true
			if err = edit(&config); err == nil {
				documents[i], err = toyaml.Marshal(config.Object)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("the node's %s cannot be completed: %w", kind, err)
		}
	}
	if !found {
		return nil, fmt.Errorf("the node's files hold no %s", kind)
	}
	return bytes.Join(documents, []byte("\n---\n")), nil
}
