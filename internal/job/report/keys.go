package report

import (
	"reflect"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// keysOf lists the keys that cluster.yaml has, or gets by default, without their values.
func keysOf(cluster *bootstrap.Cluster) []string {
	return lists.SortedSet(keysBelow("", reflect.ValueOf(cluster)))
}

// keysBelow takes every key from a Go type. It does not look into maps, whose keys are the user's.
func keysBelow(path string, value reflect.Value) (keys []string) {
	if value.IsZero() {
		return nil
	}
	value = reflect.Indirect(value)
	if value.Kind() == reflect.Slice {
		for _, item := range value.Seq2() {
			keys = append(keys, keysBelow(path, item)...)
		}
	}
	if value.Kind() == reflect.Struct {
		for field, content := range value.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
				keys = append(keys, keysBelow(strings.TrimPrefix(path+"."+key, "."), content)...)
			}
		}
	}
	if len(keys) == 0 {
		return []string{path}
	}
	return keys
}
