package cloudconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/gcfg.v1/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// interpreter holds a file's known settings while the Config is built from them.
type interpreter struct {
	*Config
	name     string
	settings []Setting
	taken    map[int]bool
	problems diag.Problems
}

func interpret(reader Reader, name string, settings []Setting) (*Config, error) {
	r := &interpreter{Config: &Config{Reader: reader}, name: name, taken: map[int]bool{}}
	for _, setting := range settings {
		if ignored, ok := recognise(reader, &setting); ok {
			r.add(setting)
		} else if setting.Key != "" {
			r.Ignored = append(r.Ignored, ignored)
		}
	}
	r.readWorkspace()
	r.readVCenters()
	r.readRules()
	r.readLabels()
	r.SecretsDirectory = r.text(global, "", "secrets-directory")
	r.ClusterID = r.text(global, "", "cluster-id")

	for i, setting := range r.settings {
		if !r.taken[i] && setting.Key != "" {
			r.Rest = append(r.Rest, setting)
		}
	}
	slices.SortStableFunc(r.Ignored, func(a, b Ignored) int { return cmp.Compare(a.Line, b.Line) })
	return r.Config, r.problems.Err()
}

// add keeps the last of repeated keys, as the readers do.
func (r *interpreter) add(setting Setting) {
	i := r.index(setting.section, setting.Subsection, setting.key)
	if i < 0 {
		r.settings = append(r.settings, setting)
	} else if setting.Key != "" {
		r.Ignored = append(r.Ignored, Ignored{Setting: r.settings[i], Why: fmt.Sprintf("line %d sets it again", setting.Line)})
		r.settings[i] = setting
	}
}

func (r *interpreter) index(section, subsection, key string) int {
	return slices.IndexFunc(r.settings, func(s Setting) bool { return s.section == section && s.Subsection == subsection && s.key == key })
}

func (r *interpreter) take(section, subsection, key string) Setting {
	i := r.index(section, subsection, key)
	if i < 0 {
		return Setting{}
	}
	r.taken[i] = true
	setting := r.settings[i]
	if setting.nested && key != "user" && key != "password" {
		r.reject(setting, "must be a value or a list of values", "fill in any {{ placeholder }}, and quote a value that starts with a brace")
	}
	return setting
}

func (r *interpreter) text(section, subsection, key string) string {
	return r.take(section, subsection, key).Value.Reveal()
}

func (r *interpreter) reject(s Setting, message, fix string) {
	r.problems = lists.Union(r.problems, diag.Problem{File: r.name, Line: s.Line, Field: s.String(), Message: message, Fix: fix})
}

func list(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (r *interpreter) readWorkspace() {
	r.Workspace = Workspace{
		Server:     r.text("workspace", "", "server"),
		Datacenter: cmp.Or(r.text("workspace", "", "datacenter"), r.text(global, "", "datacenter")),
		Folder:     cmp.Or(r.text("workspace", "", "folder"), r.text(global, "", "working-dir")),
	}
}

func (r *interpreter) readVCenters() {
	for _, header := range slices.Clone(r.settings) {
		if header.section != virtualCenter || header.Key != "" || header.Subsection == "" {
			continue
		}
		server := r.text(virtualCenter, header.Subsection, "server")
		if server == "" && header.yaml {
			r.reject(header, "has no server; the label above it is only a name", "add server: HOST")
			continue
		}
		r.VCenters = append(r.VCenters, r.readVCenter(header.Subsection, cmp.Or(server, header.Subsection), header.Line))
	}
	setting := r.take(global, "", "server")
	server := setting.Value.Reveal()
	if len(r.VCenters) == 0 {
		server = cmp.Or(server, r.Workspace.Server)
	}
	if server != "" && !slices.ContainsFunc(r.VCenters, func(v VCenter) bool { return v.Server == server }) {
		r.VCenters = append(r.VCenters, r.readVCenter("", server, setting.Line))
	}
}

func (r *interpreter) readVCenter(label, server string, line int) VCenter {
	inherited := func(key string) Setting {
		own, shared := r.take(virtualCenter, label, key), r.take(global, "", key)
		for _, setting := range []Setting{own, shared} {
			// In YAML the port is a number, which is 0 when it is not set.
			if setting.Value != "" && (!setting.yaml || key != "port" || setting.Value != "0") {
				return setting
			}
		}
		return Setting{}
	}
	text := func(key string) string { return inherited(key).Value.Reveal() }
	vcenter := VCenter{
		Server: server, Port: 443, Insecure: r.insecure(label), CAFile: text("ca-file"), Thumbprint: text("thumbprint"),
		Datacenters: list(cmp.Or(text("datacenters"), r.Workspace.Datacenter)),
		Account:     bootstrap.Account{User: text("user"), Password: inherited("password").Value},
		SecretName:  text("secret-name"), SecretNamespace: text("secret-namespace"), Line: line,
	}
	if port := inherited("port"); port.Value != "" {
		var err error
		if vcenter.Port, err = strconv.Atoi(port.Value.Reveal()); err != nil || vcenter.Port < 1 || vcenter.Port > 65535 {
			r.reject(port, "is no port number", "write 443, or leave it out")
		}
	}
	if families := inherited("ip-family"); len(r.Rules.Families) == 0 {
		for _, family := range list(strings.ToLower(families.Value.Reveal())) {
			r.Rules.Families = append(r.Rules.Families, bootstrap.Family(family))
			if family != "ipv4" && family != "ipv6" {
				r.reject(families, "is no list of IP families", "use ipv4, ipv6 or both")
			}
		}
	}
	return vcenter
}

// insecure follows the readers, which cannot tell a vCenter's false from no value and so take the global one.
func (r *interpreter) insecure(label string) bool {
	own, shared := r.take(virtualCenter, label, "insecure-flag"), r.take(global, "", "insecure-flag")
	ownOn, sharedOn := r.flag(own), r.flag(shared)
	if own.Value != "" && !ownOn && sharedOn {
		r.Ignored = append(r.Ignored, Ignored{
			Setting: own, Why: fmt.Sprintf("line %d turns verification off for every vCenter", shared.Line),
			Fix: "to verify this vCenter's certificate, turn verification off only under the vCenters that need it",
		})
	}
	return ownOn || sharedOn
}

func (r *interpreter) flag(s Setting) bool {
	if s.Value == "" {
		return s.bare && !s.yaml // gcfg reads a key alone as true
	}
	value, err := types.ParseBool(s.Value.Reveal())
	if err != nil {
		r.reject(s, "is neither true nor false", "write true or false, in double quotes or none")
	}
	return value
}

func (r *interpreter) readRules() {
	if len(r.Rules.Families) == 0 {
		r.Rules.Families = []bootstrap.Family{bootstrap.IPv4}
	}
	r.Rules.InternalSubnets = r.subnets("internal-network-subnet-cidr")
	r.Rules.ExternalSubnets = r.subnets("external-network-subnet-cidr")
	r.Rules.ExcludeInternal = r.subnets("exclude-internal-network-subnet-cidr")
	r.Rules.ExcludeExternal = r.subnets("exclude-external-network-subnet-cidr")
	r.Rules.InternalNetwork = r.text("nodes", "", "internal-vm-network-name")
	r.Rules.ExternalNetwork = r.text("nodes", "", "external-vm-network-name")
}

func (r *interpreter) subnets(key string) []netip.Prefix {
	setting := r.take("nodes", "", key)
	var subnets []netip.Prefix
	for _, text := range list(setting.Value.Reveal()) {
		subnet, err := netip.ParsePrefix(text)
		if err != nil {
			r.reject(setting, "is no list of subnets", "write it like 192.0.2.0/24,2001:db8::/64")
		}
		subnets = append(subnets, subnet.Masked())
	}
	return subnets
}

func (r *interpreter) readLabels() {
	r.Zones = bootstrap.Zones{RegionCategory: r.text("labels", "", "region"), ZoneCategory: r.text("labels", "", "zone")}
	r.TopologyCategories = list(r.text("labels", "", "topology-categories"))
	for _, setting := range r.settings {
		if setting.section != "topologycategory" || setting.key != "label" {
			continue
		}
		label := r.text(setting.section, setting.Subsection, setting.key)
		if category := setting.Subsection; category != r.Zones.RegionCategory && category != r.Zones.ZoneCategory {
			r.Ignored = append(r.Ignored, Ignored{Setting: setting, Why: "the driver reads it only for the categories of [Labels] zone and region"})
		} else if r.TopologyLabels == nil {
			r.TopologyLabels = map[string]string{category: label}
		} else {
			r.TopologyLabels[category] = label
		}
	}
}
