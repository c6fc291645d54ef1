package converge

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// Stage says how far kubeadm has come on a node.
type Stage string

// The stages.
const (
	// Bare has nothing of any cluster.
	Bare Stage = "bare"
	// Initializing and Joining have a run of this tool that was cut short.
	Initializing Stage = "initializing"
	Joining      Stage = "joining"
	Joined       Stage = "joined"
	// Foreign has what is left of a kubeadm run that this tool did not start.
	Foreign Stage = "foreign"
)

// Report is what a node says about itself, with a bundle to compare to. It holds no secret.
type Report struct {
	Node  string `json:"node"`
	Stage Stage  `json:"stage"`
	// Authority is a digest of the certificate authority that the node has, which tells clusters of one endpoint apart.
	Authority string `json:"authority,omitempty"`
	// Encryption names the keys of its API server, if it has one.
	Encryption *encryption.State `json:"encryption,omitempty"`
	// HostSteps is what preparing the host would do.
	HostSteps []string `json:"hostSteps,omitempty"`

	// The rest is set only on a node that has joined.

	certs.Inventory
	// Behind says that a control plane component is not at the bundle's release, and Upgrading that an upgrade is unfinished.
	Behind    bool `json:"behind,omitempty"`
	Upgrading bool `json:"upgrading,omitempty"`
	// Units lists the systemd units that are yet to be enabled.
	Units []string `json:"units,omitempty"`
	// OutdatedUnits lists this program's units that run another build, or will once this one is installed.
	OutdatedUnits []string `json:"outdatedUnits,omitempty"`
	// SurplusUnits lists this program's units that cluster.yaml no longer asks for.
	SurplusUnits []string `json:"surplusUnits,omitempty"`
	// OwnWatcher says that its operator has set up its watcher, with an account of its own.
	OwnWatcher bool `json:"ownWatcher,omitempty"`
	// Backups words what the backup timer needs, if anything.
	Backups string `json:"backups,omitempty"`
	// StaleFiles lists the bundle's patches and static pods that the node has in another form, or not at all.
	StaleFiles []string `json:"staleFiles,omitempty"`
	// ControlPlane is set on a control plane whose kubeadm can read what is rendered.
	ControlPlane *ControlPlaneReport `json:"controlPlane,omitempty"`
	// Kubelet lists the settings that its pool's would change.
	Kubelet []reconfig.SettingChange `json:"kubelet,omitempty"`
	// KubeletFlags lists the flags that change. UnrecordedFlags says that none does, and only the node's record of them is behind.
	KubeletFlags    []reconfig.FlagChange `json:"kubeletFlags,omitempty"`
	UnrecordedFlags bool                  `json:"unrecordedFlags,omitempty"`
}
