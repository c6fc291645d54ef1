package remote

import (
	"fmt"
	"os"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
)

func unfinished(node bootstrap.Node) error {
	return refuse(checks.HostKeyUnknown.Finding(node.Name,
		"is a new VM whose host key has not been taken from vCenter yet, so nothing was sent to it",
		"run `kubeadm-vsphere up`, which finishes it"))
}

// pinHostKey makes the route trust the key in the VM's mark and no other. The user's known hosts
// go by name and address, and a VM that replaces another has both of the old one's.
func (f *Fleet) pinHostKey(r *route, node bootstrap.Node) (hostKey, error) {
	marked, err := guestinfo.ParseHostKey(node.VM.Mark.HostKey)
	if err != nil {
		return hostKey{}, refuse(checks.HostKeyUnknown.Finding(node.Name,
			fmt.Sprintf("has a mark whose hostKey is damaged (%s), so nothing was sent to it", err), fixMark(node)))
	}
	file, err := f.newPath()
	if err != nil {
		return hostKey{}, err
	}
	uuid, _ := bootstrap.ParseProviderID(node.ProviderID)
	key := hostKey{name: "vm-" + uuid, knownIn: file, pinned: true}
	if err := os.WriteFile(file, []byte(key.name+" "+marked+"\n"), 0o600); err != nil {
		return hostKey{}, err
	}

	pin := options("HostKeyAlias="+key.name, "UserKnownHostsFile="+file, "GlobalKnownHostsFile="+os.DevNull,
		"HostKeyAlgorithms=ssh-ed25519", "UpdateHostKeys=no", "VerifyHostKeyDNS=no")
	// These are other ways to trust a host. Not every ssh knows them, and one that has them set does.
	if r.settings["knownhostscommand"] != "" {
		pin = append(pin, options("KnownHostsCommand=none")...)
	}
	if r.settings["gssapikeyexchange"] == "yes" {
		pin = append(pin, options("GSSAPIKeyExchange=no")...)
	}
	r.options = slices.Concat(pin, r.options)
	return key, nil
}

// lacksPinnedType reports that the node has no Ed25519 key at all. Behind a jump host, ssh calls the node UNKNOWN.
func lacksPinnedType(r *route, said *tail) bool {
	words := ": no matching host key type found"
	if r.throughJumpHost() {
		words = "UNKNOWN port 65535" + words
	}
	return said.find(words) != ""
}

func pinBroken(node bootstrap.Node, r *route, said *tail) error {
	return refuse(checks.HostKeyChanged.Finding(node.Name,
		fmt.Sprintf("%s shows %s, which is not the one that the VM published at its first start. "+
			"Another machine may be answering, or the guest has made new keys, so nothing was sent to it", r.settings["hostname"], shownKey(said)),
		"see whether another machine has that address. If not, "+fixMark(node)))
}

func fixMark(node bootstrap.Node) string {
	return fmt.Sprintf("run `kubeadm-vsphere replace %s`; or, to keep the VM, read /etc/ssh/ssh_host_ed25519_key.pub on its console, "+
		"and set hostKey in its advanced setting kubeadm-vsphere.mark to that", node.Name)
}
