package hosttest

import (
	"encoding/json"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// ExpectKept checks that a node's file of that name and content is read whole: written back, it says the same.
func ExpectKept[T any](t testing.TB, state host.State[T], name, stored string) {
	t.Helper()
	path := "/var/lib/kubeadm-vsphere/" + name
	node, _ := New(t, map[string]string{path: stored})
	content, found, err := state.Read(node)
	if err != nil || !found {
		t.Fatalf("%s: found %t, %v", name, found, err)
	}
	if err := state.Write(node, content); err != nil {
		t.Fatal(err)
	}
	written, err := node.ReadFile(path)
	if err != nil || compact(t, written) != compact(t, []byte(stored)) {
		t.Errorf("%s is written back as %s, %v", name, written, err)
	}
}

func compact(t testing.TB, text json.RawMessage) string {
	t.Helper()
	text, err := json.Marshal(text)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
