package encryption

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Annotation on the API server's pod names the keys that it was started with. kubeadm drops it when it writes the manifest.
const Annotation = "kubeadm-vsphere.dev/encryption-keys"

// State is what a control plane's manifest and key file say. It holds no secret.
type State struct {
	// Keys names the keys in order. An API server without the flag has Identity alone.
	Keys []Name `json:"keys,omitempty"`
	// Announced is what its pod tells the other control planes, if anything.
	Announced []Name `json:"announced,omitempty"`
	// Unknown says why there are no Keys, as with a configuration of the user's own.
	Unknown string `json:"unknown,omitempty"`
}

// ReadState returns nil for a node that has no API server.
func ReadState(h *host.Host) *State {
	manifest, err := ReadAPIServer(h)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var keys Keys
	if err == nil {
		keys, err = KeysOf(h, manifest)
	}
	if err != nil {
		return &State{Unknown: err.Error()}
	}
	return &State{Keys: keys.Names(), Announced: Announced(manifest)}
}

// Encrypts reports whether there is a key besides Identity.
func (s *State) Encrypts() bool {
	return s != nil && slices.ContainsFunc(s.Keys, func(name Name) bool { return name != Identity })
}

// ReadAPIServer reads the API server's manifest.
func ReadAPIServer(h *host.Host) (*controlplane.Manifest, error) {
	text, err := h.ReadFile(host.APIServerManifest)
	if err != nil {
		return nil, err
	}
	return controlplane.ParseManifest(controlplane.APIServer, text)
}

// KeysOf returns the keys with which an API server starts.
func KeysOf(h *host.Host, apiServer *controlplane.Manifest) (Keys, error) {
	switch args := apiServer.Args(); {
	case !args.Has(wellknown.EncryptionFlag):
		return Keys{{Name: Identity}}, nil
	case !HasFlag(args):
		return nil, errors.New("its API server has a --" + wellknown.EncryptionFlag + " of its own")
	}
	return Read(h)
}

// HasFlag reports whether an API server's flags name the key file.
func HasFlag(args controlplane.Args) bool {
	return args.Value(wellknown.EncryptionFlag) == wellknown.EncryptionConfig
}

// Announced returns the keys that an API server's manifest or mirror pod shows, or nothing.
func Announced(apiServer *controlplane.Manifest) []Name {
	switch args, names := apiServer.Args(), apiServer.Pod.Annotations[Annotation]; {
	case !args.Has(wellknown.EncryptionFlag):
		return []Name{Identity}
	case !HasFlag(args) || names == "":
		return nil
	default:
		return lists.Map(strings.Split(names, ","), func(name string) Name { return Name(name) })
	}
}
