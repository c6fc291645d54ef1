package report

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// plant gives every field below a value. Text has the mark, and begins as a version does.
func plant(t *testing.T, value reflect.Value) {
	for _, leaf := range []reflect.Value{
		reflect.ValueOf(netip.MustParseAddr("203.0.113.77")),
		reflect.ValueOf(netip.MustParsePrefix("203.0.113.0/24")),
		reflect.ValueOf(time.Unix(2e9, 0)),
	} {
		if leaf.Type() == value.Type() {
			value.Set(leaf)
			return
		}
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString("8.0 planted")
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int32, reflect.Int64:
		value.SetInt(7)
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		plant(t, value.Elem())
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		plant(t, value.Index(0))
	case reflect.Map:
		key, item := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		plant(t, key)
		plant(t, item)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, item)
	case reflect.Struct:
		for _, field := range value.Fields() {
			plant(t, field)
		}
	default:
		t.Fatalf("teach this test to fill a %s", value.Type())
	}
}

// emptyFields lists those below a value.
func emptyFields(path string, value reflect.Value) (empty []string) {
	isList := value.Kind() == reflect.Slice || value.Kind() == reflect.Map
	switch {
	case value.IsZero(), isList && value.Len() == 0:
		return []string{path}
	case value.Kind() == reflect.Pointer:
		return emptyFields(path, value.Elem())
	case isList:
		for _, item := range value.Seq2() {
			empty = append(empty, emptyFields(path, item)...)
		}
	case value.Kind() == reflect.Struct:
		for field, content := range value.Fields() {
			if field.IsExported() {
				empty = append(empty, emptyFields(path+"."+field.Name, content)...)
			}
		}
	}
	return empty
}

func TestEveryFieldOfATopologyIsCopiedAndNoneKeepsItsText(t *testing.T) {
	var topology bootstrap.Topology
	plant(t, reflect.ValueOf(&topology).Elem())

	replaced := newReplacer().topology(&topology)
	for _, field := range emptyFields("Topology", reflect.ValueOf(replaced)) {
		t.Errorf("%s is not in the report; say in topology.go how it is replaced", field)
	}
	text, err := replaced.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, "planted") || strings.Contains(line, "203.0.113") {
			t.Errorf("not replaced: %s", line)
		}
	}
}
