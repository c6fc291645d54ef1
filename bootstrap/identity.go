package bootstrap

import (
	"regexp"
	"strings"
)

const providerIDPrefix = "vsphere://"

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// ProviderID returns the provider ID of the VM with that BIOS UUID.
func ProviderID(uuid string) string { return providerIDPrefix + strings.ToLower(uuid) }

// ParseProviderID returns the lower-case UUID in a vSphere provider ID, and whether there is one.
func ParseProviderID(providerID string) (uuid string, ok bool) {
	uuid, ok = strings.CutPrefix(providerID, providerIDPrefix)
	if uuid = strings.ToLower(uuid); !ok || !uuidPattern.MatchString(uuid) {
		return "", false
	}
	return uuid, true
}

// SwapUUID returns a UUID in the other byte order, in lower case. Guests from hardware
// version 13 on read SMBIOS that way. What is no UUID gives the empty string.
func SwapUUID(uuid string) string {
	u := strings.ToLower(uuid)
	if !uuidPattern.MatchString(u) {
		return ""
	}
	return u[6:8] + u[4:6] + u[2:4] + u[0:2] + "-" + u[11:13] + u[9:11] + "-" + u[16:18] + u[14:16] + u[18:]
}

// SameUUID reports whether two UUIDs are equal in either byte order, ignoring case.
func SameUUID(a, b string) bool {
	swapped := SwapUUID(a)
	return swapped != "" && (strings.EqualFold(a, b) || strings.EqualFold(swapped, b))
}

// ShortHostname is the first label of the guest's host name, in lower case.
func (vm *VM) ShortHostname() string {
	short, _, _ := strings.Cut(vm.Hostname, ".")
	return strings.ToLower(short)
}
