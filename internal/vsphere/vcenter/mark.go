package vcenter

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
)

const (
	// markKey is the advanced setting that holds a [bootstrap.Mark] as JSON. A guest can write only keys below guestinfo.
	markKey = "kubeadm-vsphere.mark"
	// markProperty selects that one setting. The others are large, and may hold cloud-init's secrets.
	markProperty = `config.extraConfig["` + markKey + `"]`
	// maxMarkBytes is far above a mark with the most NICs and disks that a VM can have.
	maxMarkBytes = 64 << 10
)

// markOf returns the mark of a VM whose markProperty was read, or nil.
func markOf(o object) *bootstrap.Mark {
	text, _ := property[types.OptionValue](o, markProperty).Value.(string)
	return parseMark(text)
}

// parseMark returns nil for a text that is no sound mark. Whoever may reconfigure the VM can have written it.
// A later release's mark keeps at least its version, for which [bootstrap.Cluster.Made] refuses it.
func parseMark(text string) *bootstrap.Mark {
	var header struct {
		Version int `json:"version"`
	}
	if len(text) > maxMarkBytes || json.Unmarshal([]byte(text), &header) != nil || header.Version < 1 {
		return nil
	}
	mark := &bootstrap.Mark{}
	if json.Unmarshal([]byte(text), mark) == nil && isSoundMark(mark) {
		return mark
	}
	if header.Version > bootstrap.MarkVersion {
		return &bootstrap.Mark{Version: header.Version}
	}
	return nil
}

func isSoundMark(mark *bootstrap.Mark) bool {
	place := mark.Placement
	texts := []string{mark.Cluster, mark.Endpoint, mark.Template, place.Cluster, place.Datastore, place.ResourcePool, place.Host}
	texts = append(texts, mark.Disks...)
	var addresses []netip.Addr
	for _, nic := range mark.NICs {
		texts = append(texts, nic.Network)
		addresses = slices.Concat(addresses, nic.DNS, []netip.Addr{nic.Address.Addr(), nic.Gateway})
	}
	hasControls := func(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }
	isOdd := func(ip netip.Addr) bool { return ip.Zone() != "" || ip.Is4In6() }

	named := mark.Cluster != "" && bootstrap.SwapUUID(mark.InstanceUUID) != ""
	sized := mark.CPUs >= 0 && mark.MemoryMB >= 0 && mark.DiskMB >= 0
	// The key goes into a file of known hosts, where anything beside it could add a field or a line.
	key, err := guestinfo.ParseHostKey(mark.HostKey)
	keyed := mark.HostKey == "" || err == nil && key == mark.HostKey
	return named && sized && keyed && !slices.ContainsFunc(texts, hasControls) && !slices.ContainsFunc(addresses, isOdd)
}
