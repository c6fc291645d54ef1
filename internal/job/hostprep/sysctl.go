package hostprep

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

const sysctlFile = "/etc/sysctl.d/90-kubeadm-vsphere.conf"

// sysctl is a setting. Its key is its path below /proc/sys.
type sysctl struct{ key, value string }

// swapSeparators turns a dotted name into a path, and back. In a name, a slash stands for the dot of an interface's own.
var swapSeparators = strings.NewReplacer(".", "/", "/", ".")

func (s sysctl) String() string { return swapSeparators.Replace(s.key) + " = " + s.value }

// onceLoaded reports whether the setting comes with br_netfilter, which turns it on.
func (s sysctl) onceLoaded() bool { return strings.HasPrefix(s.key, "net/bridge/") }

const forwardIPv4 = "net/ipv4/ip_forward"

func parseSysctls(text string) (settings []sysctl) {
	for line := range strings.Lines(text) {
		key, value, assigns := strings.Cut(line, "=")
		key = strings.TrimPrefix(strings.TrimSpace(key), "-")
		if !assigns || key == "" || key[0] == '#' || key[0] == ';' {
			continue
		}
		if first := strings.IndexAny(key, "./"); first >= 0 && key[first] == '.' {
			key = swapSeparators.Replace(key)
		}
		if key == "net/ipv4/conf/all/forwarding" {
			key = forwardIPv4
		}
		settings = append(settings, sysctl{key, strings.TrimSpace(value)})
	}
	return settings
}

// wantedSysctls keeps those of our earlier file, so that a run which knows less takes nothing away.
func (p *Preparation) wantedSysctls(file owned.File) (wanted []sysctl) {
	if file.Ours {
		wanted = parseSysctls(string(file.Content))
	}
	wanted = lists.Union(wanted, sysctl{forwardIPv4, "1"}, sysctl{"net/bridge/bridge-nf-call-iptables", "1"})
	if p.IPv6 {
		wanted = lists.Union(wanted, p.keepAdvertisedRoutes()...)
		wanted = lists.Union(wanted, sysctl{"net/ipv6/conf/all/forwarding", "1"}, sysctl{"net/bridge/bridge-nf-call-ip6tables", "1"})
	}
	return wanted
}

// keepAdvertisedRoutes finds interfaces on which the kernel has learnt a default route from a router. Forwarding would drop it.
func (p *Preparation) keepAdvertisedRoutes() (settings []sysctl) {
	const columns, flagsColumn, learntDefault = 10, 8, 0x50000 // RTF_ADDRCONF and RTF_DEFAULT
	for line := range strings.Lines(p.text("/proc/net/ipv6_route")) {
		route := strings.Fields(line)
		if len(route) != columns {
			continue
		}
		flags, _ := strconv.ParseUint(route[flagsColumn], 16, 32)
		key := "net/ipv6/conf/" + route[columns-1] + "/accept_ra"
		if flags&learntDefault == learntDefault && p.sysctlNow(key) == "1" {
			settings = append(settings, sysctl{key, "2"})
		}
	}
	return settings
}

func (p *Preparation) sysctlNow(key string) string {
	return strings.TrimSpace(p.text("/proc/sys/" + key))
}

// sysctlAtBoot returns the last assignment to a key among the files for the boot, and its file.
func (p *Preparation) sysctlAtBoot(key string) (value, file string) {
	for _, name := range p.bootFiles("sysctl.d") {
		for _, setting := range parseSysctls(p.text(name)) {
			if setting.key == key {
				value, file = setting.value, name
			}
		}
	}
	return value, file
}

// sysctls sets each by itself: loading every file would also apply whatever else they have come to say.
func (p *Preparation) sysctls() (steps []Step, _ error) {
	file, err := owned.Read(p.Host, sysctlFile)
	if err != nil {
		return nil, err
	}
	if p.IPv6 && !p.Host.Exists("/proc/sys/net/ipv6") {
		p.note(p.blocking().Finding("IPv6", "is turned off in the kernel, and the cluster uses it", "take ipv6.disable=1 off its command line"))
	}
	wanted := p.wantedSysctls(file)
	needsFile := false
	for _, setting := range wanted {
		switch value, from := p.sysctlAtBoot(setting.key); {
		case value == setting.value, from == "" && setting.onceLoaded():
		case from != "" && path.Base(from) > path.Base(sysctlFile):
			p.note(p.blocking().Finding(from, fmt.Sprintf("sets %s at boot, which cuts off the pods", sysctl{setting.key, value}),
				"change that line to "+setting.String()))
		case file.Foreign():
			p.note(p.blocking().Finding(sysctlFile, "has been edited, and after a boot the pods would be cut off", "add "+setting.String()))
		default:
			needsFile = true
		}
		// A key is absent until its module is loaded, or once its interface has gone.
		if now := p.sysctlNow(setting.key); now != setting.value && now != "" {
			steps = append(steps, p.setSysctl(setting))
		}
	}
	if needsFile {
		steps = slices.Insert(steps, 0, p.write(sysctlFile, owned.Header+lists.Join(wanted, "\n")+"\n"))
	}
	return steps, nil
}

func (p *Preparation) setSysctl(setting sysctl) Step {
	return step("set "+setting.String(), func(context.Context) error {
		name, err := p.Host.Resolve("/proc/sys/" + setting.key)
		if err != nil {
			return err
		}
		return os.WriteFile(name, []byte(setting.value+"\n"), 0o600)
	})
}
