package hostprep

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

const (
	multipathConfig    = "/etc/multipath.conf"
	multipathBlacklist = "blacklist {\n    device {\n        vendor \"VMware\"\n        product \"Virtual disk\"\n    }\n}\n"
)

var (
	multipathComment = regexp.MustCompile(`(?m)^\s*[#!].*`)
	multipathFolder  = regexp.MustCompile(`(?m)^\s*config_dir\s+"?([^"\s]+)`)
	// blacklistSection captures the section's content, in which braces go one level deep.
	blacklistSection = regexp.MustCompile(`(?m)^\s*blacklist\s*\{((?:[^{}]|\{[^{}]*\})*)\}`)
	// coversVMware matches the usual ways to list the virtual disks: by vendor, as all SCSI disks, or as everything.
	coversVMware = regexp.MustCompile(`vendor\s+"?\^?VMware|devnode\s+"?\^?sd\[a-z|(devnode|wwid)\s+"?\^?\.?\*`)
)

// Multipath keeps multipathd from claiming the disks that the CSI driver attaches.
func (p *Preparation) Multipath(context.Context) (steps []Step, _ error) {
	if p.Host.LookPath("multipathd") == "" {
		return nil, nil
	}
	folder := "/etc/multipath/conf.d"
	if named := multipathFolder.FindStringSubmatch(p.text(multipathConfig)); named != nil {
		folder = named[1]
	}
	file, err := owned.Read(p.Host, path.Join(folder, "kubeadm-vsphere.conf"))
	if err != nil {
		return nil, err
	}
	const mayClaim = "may claim the disks that the CSI driver attaches, which then cannot be mounted"
	switch claimed := p.claimedDisk(); {
	case slices.ContainsFunc(append(p.Host.Glob(folder+"/*.conf"), multipathConfig), p.blacklistsVMware):
	case claimed != "":
		// The host may boot from it, by a name that only multipathd gives it.
		p.note(advice.Finding("multipathd", "has claimed the virtual disk "+claimed+", and "+mayClaim,
			"see that "+fstab+" names no multipath device; drain the node, add this to "+multipathConfig+", and reboot:\n"+multipathBlacklist))
	case file.Foreign():
		p.note(advice.Finding("multipathd", mayClaim, "add this to "+file.Path+", and reload multipathd:\n"+multipathBlacklist))
	default:
		steps = append(steps, p.needingRestart(file.Path, p.write(file.Path, owned.Header+multipathBlacklist)))
	}
	if p.isDue(file.Path) {
		steps = append(steps, step("reload multipathd.service", func(ctx context.Context) error {
			if err := p.Host.Systemctl(ctx, "try-reload-or-restart", "multipathd.service"); err != nil {
				return err
			}
			return p.restarted(file.Path)
		}))
	}
	return steps, nil
}

func (p *Preparation) blacklistsVMware(name string) bool {
	sections := blacklistSection.FindAllString(multipathComment.ReplaceAllString(p.text(name), ""), -1)
	return slices.ContainsFunc(sections, coversVMware.MatchString)
}

// claimedDisk returns a VMware disk that is part of a multipath device, if there is one.
func (p *Preparation) claimedDisk() string {
	devices, _ := p.Host.ReadDir("/sys/block") // no folder, no devices
	for _, device := range devices {
		if !strings.HasPrefix(p.text("/sys/block/"+device.Name()+"/dm/uuid"), "mpath-") {
			continue
		}
		disks, _ := p.Host.ReadDir("/sys/block/" + device.Name() + "/slaves")
		for _, disk := range disks {
			if strings.HasPrefix(p.text("/sys/block/"+disk.Name()+"/device/vendor"), "VMware") {
				return disk.Name()
			}
		}
	}
	return ""
}
