package certs

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAnUnfinishedRenewalOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, Journal, "certificates.json", `{"version": 1, "state": {"restarted": true}}`)
}
