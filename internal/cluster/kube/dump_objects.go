package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

var errNoObject = errors.New("holds something that is no Kubernetes object")

// dumpReader fills a snapshot with a dump's objects as they come.
type dumpReader struct {
	snapshot *Snapshot
	readers  []kindReader
	// likeClusterInfo says that a list was seen which kubectl cluster-info dump prints before its logs, and kubectl get never does.
	likeClusterInfo bool
}

func newDumpReader() *dumpReader {
	s := &Snapshot{unread: map[Kind]error{}}
	return &dumpReader{snapshot: s, readers: s.readers()}
}

// rawObject is an object's JSON, with the few fields that say what to do with it.
type rawObject struct {
	metav1.TypeMeta
	Metadata struct{ Name string }

	data []byte
}

func newRawObject(data []byte) rawObject {
	object := rawObject{data: data}
	_ = json.Unmarshal(data, &object) // add reports a kind or a name that this leaves empty
	return object
}

func isComplete(t metav1.TypeMeta) bool { return t.Kind != "" && t.APIVersion != "" }

func (d *dumpReader) addJSON(name string, data []byte) error {
	return d.addDocument(input.NewJSONStream(name, bytes.NewReader(data)))
}

// addDocument adds the stream's next object, or the items of a list.
func (d *dumpReader) addDocument(stream *input.JSONStream) error {
	fields := map[string]json.RawMessage{}
	var own metav1.TypeMeta
	// The items of a typed list, such as NodeList, may lack a kind, and the list's own may follow them.
	var waiting []rawObject
	addItem := func() error {
		data, err := stream.Value()
		if err != nil {
			return err
		}
		item := newRawObject(data)
		if isComplete(item.TypeMeta) || isComplete(own) {
			return d.addItem(own, item)
		}
		waiting = append(waiting, item)
		return nil
	}
	err := stream.Object(func(key string) (err error) {
		if key == "items" {
			if err = stream.List(addItem); errors.Is(err, input.ErrOtherType) {
				return errors.New("holds a List whose items are no list")
			}
			return err
		}
		fields[key], err = stream.Value()
		if target := map[string]*string{"kind": &own.Kind, "apiVersion": &own.APIVersion}[key]; target != nil {
			_ = json.Unmarshal(fields[key], target) // what is no text leaves it empty
		}
		return err
	})
	switch {
	case errors.Is(err, input.ErrOtherType), err == nil && own.Kind == "":
		return errNoObject
	case err != nil:
		return err
	case !strings.HasSuffix(own.Kind, "List"):
		data, _ := json.Marshal(fields) // each was read as JSON
		return d.add(newRawObject(data))
	}
	d.likeClusterInfo = d.likeClusterInfo || own.Kind == "ReplicationControllerList"
	for _, item := range waiting {
		if err := d.addItem(own, item); err != nil {
			return err
		}
	}
	return nil
}

// addItem passes over the items of an object that is known to be no list.
func (d *dumpReader) addItem(list metav1.TypeMeta, item rawObject) error {
	kind, isList := strings.CutSuffix(list.Kind, "List")
	if !isList && list.Kind != "" {
		return nil
	}
	item.Kind, item.APIVersion = cmp.Or(item.Kind, kind), cmp.Or(item.APIVersion, list.APIVersion)
	if strings.HasSuffix(item.Kind, "List") {
		return d.addJSON("", item.data)
	}
	return d.add(item)
}

func (d *dumpReader) add(object rawObject) error {
	if object.Kind == "" {
		return errNoObject
	}
	for _, reader := range d.readers {
		if string(reader.kind) != object.Kind || reader.resource.Group != object.GroupVersionKind().Group {
			continue
		}
		if object.Metadata.Name == "" {
			return fmt.Errorf("holds a %s without a name", object.Kind)
		}
		if err := reader.addJSON(object.data); err != nil && reader.kind == Secrets {
			return fmt.Errorf("holds a Secret %s that is not valid: its data must be base64 text", object.Metadata.Name)
		} else if err != nil {
			return fmt.Errorf("holds a %s %s that is not valid: %w", object.Kind, object.Metadata.Name, err)
		}
	}
	return nil
}

func (d *dumpReader) finish() *Snapshot {
	s := d.snapshot
	for _, reader := range d.readers {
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
	return s
}
