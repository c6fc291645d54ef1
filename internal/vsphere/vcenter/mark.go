package vcenter

import (
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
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

// hostKeyText lets nothing through that could add a field or a line to a file of known hosts.
var hostKeyText = regexp.MustCompile(`^[a-z][a-z0-9-]* [A-Za-z0-9+/]+={0,2}$`)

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
	keyed := mark.HostKey == "" || hostKeyText.MatchString(mark.HostKey)
	return named && sized && keyed && !slices.ContainsFunc(texts, hasControls) && !slices.ContainsFunc(addresses, isOdd)
}
