package etcd

import (
	"context"
	"errors"
	"testing"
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
