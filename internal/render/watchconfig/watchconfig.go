// Package watchconfig is the ConfigMap that tells `recover --watch --from-cluster` how to reach the vCenters,
// and the Secret with its logins for fencing.
package watchconfig

import (
	"encoding/json"
	"fmt"
	"net/netip"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

// The ConfigMap's name in this tool's namespace, and its one key.
const (
	Name = "recover-watch"
	Key  = "config.json"
)

const version = 1

// VCenter has the fields of an entry of cluster.yaml's vcenters that a login needs.
type VCenter struct {
	Server     string     `json:"server"`
	Port       int        `json:"port"`
	Address    netip.Addr `json:"address,omitzero"`
	Thumbprint string     `json:"thumbprint,omitempty"`
	Insecure   bool       `json:"insecure,omitempty"`
	// Authorities is the content of its caFile.
	Authorities string `json:"authorities,omitempty"`
	// Proxy is httpProxy's URL, if the addons reach this vCenter through it.
	Proxy string `json:"proxy,omitempty"`
	// Fencing lets the watchers power VMs off, with the login in [FencingSecret].
	Fencing bool `json:"fencing,omitempty"`
}

type config struct {
	Version  int       `json:"version"`
	VCenters []VCenter `json:"vcenters"`
}

// Encode returns the value of [Key].
func Encode(vcenters []VCenter) (string, error) {
	text, err := json.MarshalIndent(config{version, vcenters}, "", "  ")
	return string(text) + "\n", err
}

// Decode reads the value of [Key].
func Decode(text string) ([]VCenter, error) {
	const title = "ConfigMap " + Name
	var stored config
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", title, err)
	}
	if err := format.Check(title, stored.Version, version); err != nil {
		return nil, err
	}
	if len(stored.VCenters) == 0 {
		return nil, fmt.Errorf("%s names no vCenter", title)
	}
	return stored.VCenters, nil
}
