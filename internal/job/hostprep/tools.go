package hostprep

import (
	"context"
	"path"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

const toolsFile = "/etc/vmware-tools/tools.conf"

// podInterfaces replaces Tools' own list, and so starts with that.
var podInterfaces = []string{
	"docker*", "veth*", "virbr*", "antrea-*", "cali*", "vxlan.calico", "tunl*", "cilium_*", "lxc*", "flannel*", "cni*", "kube-ipvs*",
}

// Tools keeps the pods' interfaces from VMware Tools, which reports only 16. Tools notices the file by itself.
func (p *Preparation) Tools(ctx context.Context) ([]Step, error) {
	if p.Host.LookPath("vmtoolsd") == "" {
		return nil, nil
	}
	file, err := owned.Read(p.Host, toolsFile)
	if err != nil {
		return nil, err
	}
	options := ini.LoadOptions{IgnoreInlineComment: true, SkipUnrecognizableLines: true}
	if settings, err := ini.LoadSources(options, file.Content); err == nil {
		if section := settings.Section("guestinfo"); section.HasKey("exclude-nics") || section.HasKey("primary-nics") {
			return nil, nil
		}
	}
	section := "[guestinfo]\nprimary-nics=eth*,ens*\nexclude-nics=" + strings.Join(p.excludedInterfaces(), ",")
	if !p.replaceable(ctx, file) {
		p.note(advice.Finding(toolsFile, "lets the pods' interfaces crowd out the node's own in what VMware Tools reports", "add:\n"+section))
		return nil, nil
	}
	// A section that comes twice counts as one, so the package's own settings stay.
	return []Step{p.write(toolsFile, strings.TrimLeft(string(file.Content)+"\n", "\n")+owned.Header+section+"\n")}, nil
}

// excludedInterfaces leaves out a pattern that would hide a node IP from the cloud provider.
func (p *Preparation) excludedInterfaces() []string {
	interfaces, _ := p.Host.Interfaces() // init and join report that
	patterns := slices.Clone(podInterfaces)
	for _, ip := range p.ips {
		nic, _ := interfaces.Holder(ip)
		patterns = slices.DeleteFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, nic.Name)
			return matches
		})
	}
	return patterns
}
