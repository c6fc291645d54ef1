package kube

import (
	"bytes"
	"cmp"
	"path/filepath"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

const dumpFix = "pass what `kubectl get KINDS --all-namespaces -o json` prints"

// ReadDump takes a snapshot from a file that holds the output of kubectl get. JSON is read one object at a time, and YAML as a whole.
func ReadDump(path string) (objects *Snapshot, err error) {
	if exists(filepath.Join(path, "nodes.json")) && exists(filepath.Join(path, metav1.NamespaceSystem)) {
		return nil, clusterInfoRefusal(path)
	}
	err = input.StreamDump(path,
		func(stream *input.JSONStream) (err error) {
			objects, err = streamDump(path, stream)
			return err
		},
		func(data []byte) (err error) {
			objects, err = ParseDump(path, data)
			return err
		})
	return objects, err
}

// ParseDump is ReadDump for text: objects, Lists of them, or several of either.
// It skips other kinds and unknown fields. A kind with no object counts as unread.
func ParseDump(name string, data []byte) (*Snapshot, error) {
	text, err := input.Text(name, data)
	// The logs in such a file need not be text, so its bytes are searched too.
	if err := cmp.Or(RefuseClusterInfo(name, data), err, RefuseClusterInfo(name, text)); err != nil {
		return nil, err
	}
	var notJSON error
	if input.StartsAsJSON(text) {
		stream := input.NewJSONStream(name, bytes.NewReader(text))
		objects, err := streamDump(name, stream)
		if !stream.Malformed() {
			return objects, err
		}
		notJSON = err
	}
	documents, err := input.Documents(name, text)
	if err != nil {
		return nil, cmp.Or(notJSON, err)
	}
	return yamlDump(name, documents)
}

// RefuseClusterInfo returns an error for the output of kubectl cluster-info dump, which it knows by the logs in it.
func RefuseClusterInfo(name string, text []byte) error {
	if bytes.Contains(text, []byte("\n==== START logs for container ")) {
		return clusterInfoRefusal(name)
	}
	return nil
}

// clusterInfoRefusal is for a file in which an addon in another namespace would look as if it were not installed.
func clusterInfoRefusal(name string) error {
	return diag.Problems{{
		File:    name,
		Message: "is the output of `kubectl cluster-info dump`, which has no ConfigMaps or volumes, and by default only two namespaces",
		Fix: dumpFix + ", with KINDS such as nodes,pods,ds,deploy,sts,pv,sc,volumeattachments,csidrivers,csinodes,leases,cm; " +
			"config import also reads secrets",
	}}
}

func streamDump(name string, stream *input.JSONStream) (*Snapshot, error) {
	d := newDumpReader()
	err := stream.Documents(func() error { return d.addDocument(stream) })
	switch {
	case stream.Malformed() && d.likeClusterInfo:
		return nil, clusterInfoRefusal(name)
	case diag.IsInput(err):
		return nil, err
	case err != nil:
		return nil, diag.Problems{{File: name, Message: err.Error(), Fix: dumpFix}}
	}
	return d.finish(), nil
}

func yamlDump(name string, documents []input.Document) (*Snapshot, error) {
	if len(documents) == 0 {
		return nil, diag.Problems{{File: name, Message: "is empty", Fix: dumpFix}}
	}
	d := newDumpReader()
	for i, document := range documents {
		padLeaseTimes(document.Root)
		line := document.Root.Line
		data, err := document.JSON()
		if err != nil {
			return nil, diag.Problems{{
				File: name, Line: line,
				Message: "holds a document with a repeated key, or a key that JSON cannot hold",
				Fix:     dumpFix + ", or put a line of --- between the YAML of several calls",
			}}
		}
		documents[i] = input.Document{} // its tree takes far more memory than its objects will
		if err := d.addJSON(name, data); err != nil {
			return nil, diag.Problems{{File: name, Line: line, Message: diag.AsProblems(err)[0].Message, Fix: dumpFix}}
		}
	}
	return d.finish(), nil
}

// padLeaseTimes puts back the zeros without which a Lease's times do not parse. Tools that rewrite a dump drop them.
func padLeaseTimes(node *yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && (child.Value == "renewTime" || child.Value == "acquireTime") {
			if at, err := time.Parse(time.RFC3339, node.Content[i+1].Value); err == nil {
				node.Content[i+1].Value = at.Format(metav1.RFC3339Micro)
			}
		}
		padLeaseTimes(child)
	}
}
