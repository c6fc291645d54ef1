package bootstrap_test

import (
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestWrongBackups(t *testing.T) {
	refuses(t, []wrong{
		{"backups: {keep: 3}", "backups.every", "required"},
		{"backups: {every: 1d, keep: 3}", "backups.every", "no duration"},
		{"backups: {every: 59s, keep: 3}", "backups.every", "a minute or more"},
		{"backups: {every: 6h}", "backups.keep", "1 or more"},
		{"backups: {every: 6h, keep: 3, directory: backups}", "backups.directory", "no absolute path"},
		{"backups: {every: 6h, keep: 3, recipient: age1short}", "backups.recipient", "no age public key"},
	})
}

func TestARecipientIsAPublicKeyAndAPrivateOneIsNotShown(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	parse := func(recipient string) error {
		_, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML("backups: {every: 6h, keep: 3, recipient: "+recipient+"}")))
		return err
	}
	if err := parse(key.Recipient().String()); err != nil {
		t.Error(err)
	}
	if err := parse(key.String()); err == nil || strings.Contains(err.Error(), "AGE-SECRET") {
		t.Errorf("got %v", err)
	}
}
