package encryption

import (
	"slices"
	"testing"
)

// releasedFile is in the middle of being turned on. Its key is 32 zero bytes.
const releasedFile = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- providers:
  - secretbox:
      keys:
      - name: key-1-66687aadf862bd77
        secret: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=
  - identity: {}
  resources:
  - secrets
`

func TestAReleasedKeyFileIsReadAndWrittenAlike(t *testing.T) {
	keys, err := Parse("file", []byte(releasedFile))
	if err != nil || !slices.Equal(keys.Names(), []Name{"key-1-66687aadf862bd77", "identity"}) {
		t.Fatalf("got %v, %v", keys, err)
	}
	if got := string(keys.Marshal()); got != releasedFile {
		t.Errorf("written as:\n%s", got)
	}
}
