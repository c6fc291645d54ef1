package encryption

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	apiVersion = "apiserver.config.k8s.io/v1"
	kind       = "EncryptionConfiguration"
	resource   = "secrets"
)

// ErrForeign says that a file is damaged, or somebody else's. It has no detail, which could quote a key.
var ErrForeign = errors.New("is no key file that this release of kubeadm-vsphere writes")

// configuration is the part of the API server's EncryptionConfiguration that a key file uses. Any other field makes a file foreign.
type configuration struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Resources  []rule `json:"resources"`
}

type rule struct {
	Resources []string   `json:"resources"`
	Providers []provider `json:"providers"`
}

type provider struct {
	Identity  *struct{}  `json:"identity,omitempty"`
	Secretbox *secretbox `json:"secretbox,omitempty"`
}

type secretbox struct {
	Keys []storedKey `json:"keys"`
}

type storedKey struct {
	Name   Name   `json:"name"`
	Secret string `json:"secret"`
}

// Marshal returns the key file, with the secrets in it.
func (k Keys) Marshal() []byte {
	var providers []provider
	for i, key := range k {
		if key.Name == Identity {
			providers = append(providers, provider{Identity: &struct{}{}})
			continue
		}
		if i == 0 || k[i-1].Name == Identity {
			providers = append(providers, provider{Secretbox: &secretbox{}})
		}
		box := providers[len(providers)-1].Secretbox
		box.Keys = append(box.Keys, storedKey{key.Name, key.Secret.Reveal()})
	}
	text, _ := toyaml.Marshal(configuration{apiVersion, kind, []rule{{[]string{resource}, providers}}}) // plain values always encode
	return text
}

// Parse reads a key file, which has at least one key besides Identity. name is for the error, which is an [ErrForeign].
func Parse(name string, text []byte) (Keys, error) {
	keys, ours := parse(text)
	if !ours {
		return nil, fmt.Errorf("%s %w", name, ErrForeign)
	}
	return keys, nil
}

func parse(text []byte) (keys Keys, ours bool) {
	var file configuration
	if _, err := input.OneDocument("", text); err != nil || yaml.UnmarshalStrict(text, &file) != nil {
		return nil, false
	}
	if file.APIVersion != apiVersion || file.Kind != kind || len(file.Resources) != 1 ||
		!slices.Equal(file.Resources[0].Resources, []string{resource}) {
		return nil, false
	}
	for _, p := range file.Resources[0].Providers {
		switch {
		case (p.Identity == nil) == (p.Secretbox == nil):
			return nil, false
		case p.Identity != nil:
			keys = append(keys, Key{Name: Identity})
		default:
			for _, stored := range p.Secretbox.Keys {
				keys = append(keys, Key{stored.Name, bootstrap.Secret(stored.Secret)})
			}
		}
	}
	for i, key := range keys {
		if !key.fitsName() || slices.Contains(keys[:i], key) {
			return nil, false
		}
	}
	return keys, len(keys) > 0 && keys.Newest().Name != Identity
}

func (k Key) fitsName() bool {
	secret, err := base64.StdEncoding.DecodeString(k.Secret.Reveal())
	sequence := k.Name.Sequence()
	return k == Key{Name: Identity} || err == nil && len(secret) == keySize && sequence > 0 && k == newKey(sequence, secret)
}

// Read reads a control plane's key file. The error for a missing one is fs.ErrNotExist.
func Read(h *host.Host) (Keys, error) { return readFile(h, wellknown.EncryptionConfig) }

func readFile(h *host.Host, name string) (Keys, error) {
	text, err := h.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return Parse(name, text)
}

// Write writes the key file of a control plane whose API server does not run yet.
func (k Keys) Write(h *host.Host) error {
	return h.WriteSecret(wellknown.EncryptionConfig, k.Marshal())
}

// Retire keeps a copy of each key for the snapshots of etcd that need it. Each copy is a key file of its own.
func (k Keys) Retire(h *host.Host) error {
	for _, key := range k {
		if key.Name == Identity {
			continue
		}
		if err := h.WriteSecret(path.Join(wellknown.RetiredKeysDir, string(key.Name)+".yaml"), Keys{key}.Marshal()); err != nil {
			return err
		}
	}
	return nil
}

// ReadRetired returns the keys that Retire has kept, and passes over any other file.
func ReadRetired(h *host.Host) (all Keys, _ error) {
	for _, name := range h.Glob(wellknown.RetiredKeysDir + "/key-*.yaml") {
		keys, err := readFile(h, name)
		if err != nil && !errors.Is(err, ErrForeign) {
			return nil, err
		}
		all = lists.Union(all, keys...)
	}
	return all, nil
}
