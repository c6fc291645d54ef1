package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

const dumpFix = "pass what `kubectl get KINDS --all-namespaces -o yaml` prints"

// ReadDump takes a snapshot from a file that holds the output of kubectl get, as YAML or JSON.
func ReadDump(path string) (*Snapshot, error) {
	data, err := input.ReadDump(path)
	if err != nil {
		return nil, err
	}
	return ParseDump(path, data)
}

// ParseDump is ReadDump for text: objects, Lists of them, or several of either.
// It skips other kinds and unknown fields. A kind with no object counts as unread.
func ParseDump(name string, data []byte) (*Snapshot, error) {
	documents, err := jsonDocuments(name, data)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, diag.Problems{{File: name, Message: "is empty", Fix: dumpFix}}
	}
	s := &Snapshot{unread: map[Kind]error{}}
	readers := s.readers()
	for _, document := range documents {
		if err := addObject(readers, document, metav1.TypeMeta{}); err != nil {
			return nil, diag.Problems{{File: name, Message: err.Error(), Fix: dumpFix}}
		}
	}
	for _, reader := range readers {
		if reader.sort() == 0 {
			s.unread[reader.kind] = fmt.Errorf("the dump holds no %s", reader.kind)
		}
	}
	for i := range s.Secrets {
		secret := &s.Secrets[i]
		for key, value := range secret.StringData {
			if secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			secret.Data[key] = []byte(value)
		}
	}
	return s, nil
}

// addObject adds an object, or the items of a list. The items of a typed list, such as NodeList, may lack a kind.
func addObject(readers []kindReader, data []byte, implied metav1.TypeMeta) error {
	var head struct {
		metav1.TypeMeta
		Metadata struct{ Name string }
		Items    []json.RawMessage
	}
	err := json.Unmarshal(data, &head)
	head.Kind, head.APIVersion = cmp.Or(head.Kind, implied.Kind), cmp.Or(head.APIVersion, implied.APIVersion)
	if head.Kind == "" {
		return errors.New("holds something that is no Kubernetes object")
	}
	if kind, isList := strings.CutSuffix(head.Kind, "List"); isList && err == nil {
		for _, item := range head.Items {
			if err := addObject(readers, item, metav1.TypeMeta{Kind: kind, APIVersion: head.APIVersion}); err != nil {
				return err
			}
		}
		return nil
	} else if head.Kind == "List" {
		return errors.New("holds a List whose items are no list")
	}
	for _, reader := range readers {
		if string(reader.kind) != head.Kind || reader.resource.Group != head.GroupVersionKind().Group {
			continue
		}
		if head.Metadata.Name == "" {
			return fmt.Errorf("holds a %s without a name", head.Kind)
		}
		if err := reader.addJSON(data); err != nil && reader.kind == Secrets {
			return fmt.Errorf("holds a Secret %s that is not valid: its data must be base64 text", head.Metadata.Name)
		} else if err != nil {
			return fmt.Errorf("holds a %s %s that is not valid: %w", head.Kind, head.Metadata.Name, err)
		}
	}
	return nil
}

func jsonDocuments(name string, data []byte) ([]json.RawMessage, error) {
	var converted []json.RawMessage
	for stream := json.NewDecoder(bytes.NewReader(data)); ; {
		var document json.RawMessage
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return converted, nil
		} else if err != nil {
			break // so it is YAML, or nothing
		}
		converted = append(converted, document)
	}

	documents, err := input.Documents(name, data)
	if err != nil {
		return nil, err
	}
	converted = nil
	for _, document := range documents {
		keepText(document.Root)
		var value any
		var encoded []byte
		if err = document.Root.Decode(&value); err == nil {
			encoded, err = json.Marshal(value)
		}
		if err != nil {
			return nil, diag.Problems{{
				File: name, Line: document.Root.Line,
				Message: "holds a document with a repeated key, or a value that JSON cannot hold",
				Fix:     dumpFix + ", with a line of --- between the outputs of several calls",
			}}
		}
		converted = append(converted, encoded)
	}
	return converted, nil
}

// keepText keeps keys and times as the strings that the API's types expect.
func keepText(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if child.Kind == yaml.ScalarNode && (isKey && child.ShortTag() != "!!merge" || child.ShortTag() == "!!timestamp") {
			child.Tag = "!!str"
		}
		// Tools that rewrite a dump drop the zeros without which a Lease's times do not parse.
		if isKey && (child.Value == "renewTime" || child.Value == "acquireTime") && i+1 < len(node.Content) {
			if at, err := time.Parse(time.RFC3339, node.Content[i+1].Value); err == nil {
				node.Content[i+1].Value = at.Format(metav1.RFC3339Micro)
			}
		}
		keepText(child)
	}
}
