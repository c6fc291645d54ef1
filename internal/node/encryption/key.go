// Package encryption holds the keys with which the API servers encrypt Secrets in etcd: their file, and what a control plane has of them.
package encryption

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// keySize is the one that the provider secretbox takes.
const keySize = 32

// Name is key-SEQUENCE-FINGERPRINT, so equal names mean equal keys. It is no secret.
type Name string

// Identity stands for no encryption. It counts as the key before the first.
const Identity Name = "identity"

// Sequence is 1 for a cluster's first key, and 0 for Identity.
func (n Name) Sequence() int {
	digits, _, _ := strings.Cut(strings.TrimPrefix(string(n), "key-"), "-")
	sequence, _ := strconv.Atoi(digits)
	return sequence
}

func (n Name) String() string { return string(n) }

// Key is one key. Its secret is in base64, and does not print.
type Key struct {
	Name   Name
	Secret bootstrap.Secret
}

// Generate makes the key that follows another.
func Generate(after Name) Key {
	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // never fails
	return newKey(after.Sequence()+1, secret)
}

func newKey(sequence int, secret []byte) Key {
	digest := sha256.Sum256(secret)
	return Key{Name(fmt.Sprintf("key-%d-%x", sequence, digest[:8])), bootstrap.Secret(base64.StdEncoding.EncodeToString(secret))}
}

// Keys is what an API server has. It writes with the first, and reads with all.
type Keys []Key

// Names lists the keys in order.
func (k Keys) Names() []Name { return lists.Map(k, func(key Key) Name { return key.Name }) }

// Newest returns the key with the highest sequence number. There must be one.
func (k Keys) Newest() Key {
	return slices.MaxFunc(k, func(a, b Key) int { return a.Name.Sequence() - b.Name.Sequence() })
}
