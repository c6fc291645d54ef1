package upgrade

import (
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestARestoreNeverBringsBackOtherEncryptionKeys(t *testing.T) {
	h, _ := hosttest.New(t, map[string]string{host.APIServerManifest: "spec: {containers: [{}]}"})
	take := func() *Restore {
		taken, err := backup.Take(t.Context(), h, backup.Request{Time: time.Now(), Paths: []string{host.KubernetesDir}})
		if err != nil {
			t.Fatal(err)
		}
		return &Restore{Backup: taken, host: h}
	}
	expect := func(r *Restore, refusals int) {
		t.Helper()
		if findings, err := r.CheckEncryption(); err != nil || len(findings) != refusals {
			t.Errorf("got %v, %v", findings, err)
		}
	}
	newKey := func() {
		hosttest.Write(t, h, map[string]string{
			host.APIServerManifest:     "spec: {containers: [{command: [x, --encryption-provider-config=" + wellknown.EncryptionConfig + "]}]}",
			wellknown.EncryptionConfig: string(encryption.Keys{encryption.Generate(encryption.Identity)}.Marshal()),
		})
	}
	plain := take()
	expect(plain, 0)
	newKey()
	encrypted := take()
	expect(plain, 1)
	expect(encrypted, 0)
	newKey()
	expect(encrypted, 1)
}
