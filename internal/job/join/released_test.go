package join

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAnAttemptOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, attemptState, "unfinished.json", `{"version": 1, "state": {
		"action": "join", "node": "w-1", "providerID": "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02", "endpoint": "192.0.2.11:6443"}}`)
}
