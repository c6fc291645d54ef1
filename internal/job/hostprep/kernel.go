package hostprep

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

const modulesFile = "/etc/modules-load.d/kubeadm-vsphere.conf"

// Kernel sets the sysctls and loads the modules, now and at boot. The sysctls come first, since loading a module applies its own.
func (p *Preparation) Kernel(context.Context) ([]Step, error) {
	sysctls, err := p.sysctls()
	if err != nil {
		return nil, err
	}
	modules, err := p.modules()
	return append(sysctls, modules...), err
}

// modules goes by what each provides, since one that is built in need not show anywhere else.
func (p *Preparation) modules() (steps []Step, _ error) {
	hasOverlay := slices.Contains(strings.Fields(p.text("/proc/filesystems")), "overlay")
	hasFilter := p.Host.Exists("/proc/sys/net/bridge/bridge-nf-call-iptables")
	builtIn := hasFilter && !strings.Contains("\n"+p.text("/proc/modules"), "\nbr_netfilter ")

	// The kernel loads overlay by itself for the first mount, so only br_netfilter needs listing.
	if !builtIn && !p.loadsAtBoot("br_netfilter") {
		file, err := owned.Read(p.Host, modulesFile)
		if err != nil {
			return nil, err
		}
		if file.Foreign() {
			p.note(p.blocking().Finding(modulesFile, "has been edited, and no file loads br_netfilter at boot, without which Services fail",
				"add the line br_netfilter"))
		} else {
			steps = append(steps, p.write(modulesFile, owned.Header+"overlay\nbr_netfilter\n"))
		}
	}
	if !hasOverlay {
		steps = append(steps, p.modprobe("overlay"))
	}
	if !hasFilter {
		steps = append(steps, p.modprobe("br_netfilter"))
	}
	return steps, nil
}

func (p *Preparation) modprobe(module string) Step {
	return step("load the kernel module "+module, func(ctx context.Context) error {
		return diag.WithFix(p.Host.Run(ctx, change.Command{Name: "modprobe", Args: []string{module}}),
			"install the running kernel's modules, which some distributions keep in a package of extras, or boot the kernel that is installed")
	})
}

func (p *Preparation) loadsAtBoot(module string) bool {
	for _, name := range append(p.bootFiles("modules-load.d"), "/etc/modules") {
		for line := range strings.Lines(p.text(name)) {
			if words := strings.Fields(line); len(words) > 0 && strings.ReplaceAll(words[0], "-", "_") == module {
				return true
			}
		}
	}
	return false
}

// bootFiles lists the files of one of systemd's folders in the order in which they apply. /run does not outlast a boot.
func (p *Preparation) bootFiles(folder string) (names []string) {
	byName := map[string]string{}
	for _, parent := range []string{"/lib", "/usr/lib", "/usr/local/lib", "/etc"} {
		for _, name := range p.Host.Glob(path.Join(parent, folder, "*.conf")) {
			byName[path.Base(name)] = name
		}
	}
	for _, base := range slices.Sorted(maps.Keys(byName)) {
		names = append(names, byName[base])
	}
	return names
}

// text reads a file that says nothing if it is absent, or a link to /dev/null.
func (p *Preparation) text(name string) string {
	content, _ := p.Host.ReadFile(name)
	return string(content)
}
