package certs

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAnUnfinishedRenewalOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, Journal, "certificates.json", `{"version": 1, "state": {"restarted": true}}`)
	hosttest.ExpectKept(t, Journal, "certificates.json", `{"version": 1, "state": {"restarted": true, "time": "2026-03-01T12:00:00Z"}}`)
}

func TestAnUnfinishedRenewalOfAKubeletOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, KubeletJournal, "kubelet-certificates.json", `{"version": 1, "state": {"names": ["kubelet.conf"]}}`)
}
