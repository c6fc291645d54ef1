package encryption

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func TestKeysSurviveTheirFileInOrderAndDoNotPrint(t *testing.T) {
	first := Generate(Identity)
	second := Generate(first.Name)
	if second.Name.Sequence() != 2 || first.Secret == second.Secret {
		t.Errorf("%v follows %v", second, first)
	}
	for _, keys := range []Keys{{first}, {{Name: Identity}, first}, {first, second}, {second, first}} {
		if got, err := Parse("file", keys.Marshal()); err != nil || !slices.Equal(got, keys) {
			t.Errorf("%v came back as %v, %v", keys, got, err)
		}
		if printed := fmt.Sprintf("%v %+v %#v", keys, keys, keys); strings.Contains(printed, first.Secret.Reveal()) {
			t.Error("a key prints")
		}
	}
}

func TestAnyOtherFileIsForeign(t *testing.T) {
	for _, edit := range [][2]string{
		{"secret: AAAA", "secret: BAAA"}, {"secret: AAAA", "secret: "}, {"key-1-66687aadf862bd77", "key1"}, {"key-1-", "key-0-"},
		{"secretbox", "aescbc"}, {"- secrets", "- secrets\n  - configmaps"}, {"/v1", "/v2"}, {"- identity: {}", "- {}"},
		{"- identity: {}", "- identity: {}\n  - identity: {}"}, {releasedFile, ""}, {releasedFile, "["},
		{releasedFile, string(Keys{{Name: Identity}}.Marshal())},
	} {
		if _, err := Parse("file", []byte(strings.Replace(releasedFile, edit[0], edit[1], 1))); !errors.Is(err, ErrForeign) {
			t.Errorf("with %q: %v", edit[1], err)
		}
	}
}

func TestRetiredKeysAreKeptForRootAlone(t *testing.T) {
	h, key := &host.Host{Root: t.TempDir(), Gate: &change.Gate{}}, Generate(Identity)
	if err := (Keys{key, {Name: Identity}}).Retire(h); err != nil {
		t.Fatal(err)
	}
	info, err := h.Stat("/var/lib/kubeadm-vsphere/backups/encryption-keys/" + string(key.Name) + ".yaml")
	if err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	if got, err := ReadRetired(h); err != nil || !slices.Equal(got, Keys{key}) {
		t.Errorf("got %v, %v", got, err)
	}
}
