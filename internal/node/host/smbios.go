package host

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const (
	productSerial = "/sys/class/dmi/id/product_serial"
	productUUID   = "/sys/class/dmi/id/product_uuid"
)

// ErrNoSMBIOS says that the machine does not tell its UUID.
var ErrNoSMBIOS = errors.New("SMBIOS gives no UUID in " + productSerial + " or " + productUUID)

// SMBIOS is what the VM's firmware says about it. Each UUID is in lower case, or empty.
type SMBIOS struct {
	// Serial is the UUID in VMware's serial number, which has vCenter's byte order.
	Serial string
	// UUID is the system UUID, whose byte order depends on the hardware version.
	UUID string
}

// SMBIOS reads the VM's UUIDs, which only root may do.
func (h *Host) SMBIOS() (SMBIOS, error) {
	serial, serialErr := h.ReadFile(productSerial)
	uuid, uuidErr := h.ReadFile(productUUID)
	found := ParseSMBIOS(string(serial), string(uuid))
	switch {
	case found != SMBIOS{}:
		return found, nil
	case errors.Is(serialErr, fs.ErrPermission) || errors.Is(uuidErr, fs.ErrPermission):
		return found, fmt.Errorf("only root can read which VM this is from %s: %w", productSerial, fs.ErrPermission)
	}
	return found, ErrNoSMBIOS
}

// ParseSMBIOS takes the content of the files product_serial and product_uuid.
func ParseSMBIOS(serial, uuid string) SMBIOS {
	return SMBIOS{Serial: parseSerial(serial), UUID: parseUUID(uuid)}
}

// Candidates lists what the VM's BIOS UUID may be, the surest first.
func (s SMBIOS) Candidates() []string {
	var candidates []string
	for _, uuid := range []string{s.Serial, s.UUID, bootstrap.SwapUUID(s.UUID)} {
		if uuid != "" && !slices.Contains(candidates, uuid) {
			candidates = append(candidates, uuid)
		}
	}
	return candidates
}

// parseSerial reads "VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e 0f".
func parseSerial(serial string) string {
	digits, ok := strings.CutPrefix(strings.TrimSpace(serial), "VMware-")
	if !ok {
		return ""
	}
	return parseUUID(digits)
}

var uuidDigits = regexp.MustCompile(`^[0-9a-f]{32}$`)

func parseUUID(text string) string {
	d := strings.NewReplacer(" ", "", "-", "").Replace(strings.ToLower(strings.TrimSpace(text)))
	// SMBIOS writes "none" as all zeros or all ones.
	if !uuidDigits.MatchString(d) || strings.Trim(d, "0") == "" || strings.Trim(d, "f") == "" {
		return ""
	}
	return strings.Join([]string{d[:8], d[8:12], d[12:16], d[16:20], d[20:]}, "-")
}
