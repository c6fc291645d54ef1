package etcd

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestHealthIsReadAlthoughEtcdctlFails(t *testing.T) {
	standIn := Etcdctl(func(_ context.Context, args ...string) ([]byte, error) {
		if args[0] == "member" {
			return []byte(`{"members": [
				{"ID": 18446744073709551615, "name": "cp-1", "clientURLs": ["https://192.0.2.11:2379"]},
				{"ID": 2, "peerURLs": ["https://[2001:db8::12]:2380"]},
				{"ID": 3, "name": "cp-3", "clientURLs": ["https://192.0.2.13:2379"]}]}`), nil
		}
		return []byte(`[{"endpoint": "https://192.0.2.11:2379", "health": true},
			{"endpoint": "https://192.0.2.13:2379", "health": false, "error": "context deadline exceeded"}]`), errors.New("unhealthy cluster")
	})
	members, err := standIn.Health(t.Context())
	if err != nil || len(members) != 3 || members[0].ID != 1<<64-1 {
		t.Fatalf("got %+v, %v", members, err)
	}
	if !members[0].Healthy || members[1].Healthy || members[2].Healthy || members[2].Fault != "context deadline exceeded" {
		t.Errorf("got %+v", members)
	}
}

func TestThePodOfANodeThatHasJustDiedIsPassedOver(t *testing.T) {
	const objects = `---
{apiVersion: v1, kind: Node, metadata: {name: %[1]s}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: etcd-%[1]s, namespace: kube-system}, spec: {nodeName: %[1]s},
 status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %[1]s, namespace: kube-node-lease},
 spec: {renewTime: "2026-01-01T00:00:%[2]s.000000Z"}}
`
	dump := fmt.Sprintf(objects, "cp-1", "01") + fmt.Sprintf(objects, "cp-2", "38") + fmt.Sprintf(objects, "cp-3", "35")
	cluster, err := kube.ParseDump("dump", []byte(dump))
	if err != nil {
		t.Fatal(err)
	}
	for except, want := range map[string]string{"": "etcd-cp-2", "cp-2": "etcd-cp-3"} {
		if pod := choosePod(cluster, cluster.Pods, except); pod == nil || pod.Name != want {
			t.Errorf("without %q, got %v, want %s", except, pod, want)
		}
	}
}
