package addons

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

const csiConfigKey = "csi-vsphere.conf"

// section is the header of a section of csi-vsphere.conf. Only some kinds have a name.
type section struct{ kind, name string }

// ini is a file in gcfg's dialect.
type ini map[section]map[string]string

// set leaves out an empty value.
func (file ini) set(s section, key, value string) {
	if value == "" {
		return
	}
	if file[s] == nil {
		file[s] = map[string]string{}
	}
	file[s][key] = value
}

// These are all the escapes that gcfg knows; Go's %q would write others.
var iniEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)

// fitsINI reports whether gcfg reads a text back as written. It drops a carriage return, and stops at the rest.
func fitsINI(text string) bool { return utf8.ValidString(text) && !strings.ContainsAny(text, "\r\x00") }

func (file ini) encode() []byte {
	var text []byte
	order := func(a, b section) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name)) }
	for _, s := range slices.SortedFunc(maps.Keys(file), order) {
		if len(text) > 0 {
			text = append(text, '\n')
		}
		if s.name == "" {
			text = fmt.Appendf(text, "[%s]\n", s.kind)
		} else {
			text = fmt.Appendf(text, "[%s \"%s\"]\n", s.kind, iniEscapes.Replace(s.name))
		}
		for _, key := range slices.Sorted(maps.Keys(file[s])) {
			text = fmt.Appendf(text, "%s = \"%s\"\n", key, iniEscapes.Replace(file[s][key]))
		}
	}
	return text
}

// csiConfig returns csi-vsphere.conf without the logins.
func csiConfig(cluster *bootstrap.Cluster) ini {
	file, global := ini{}, section{kind: "Global"}
	for header, values := range cluster.CSI.Sections {
		for key, value := range values {
			file.set(parseSection(header), key, value)
		}
	}
	if !cluster.CSI.ClusterIDInConfigMap {
		file.set(global, "cluster-id", cluster.CSI.ClusterID)
	}
	for i, vcenter := range cluster.VCenters {
		own := section{"VirtualCenter", vcenter.Server}
		file.set(own, "port", strconv.Itoa(vcenter.Port))
		file.set(own, "datacenters", strings.Join(datacentersOf(vcenter), ","))
		if vcenter.Insecure {
			file.set(own, "insecure-flag", "true")
		}
		// One part of the syncer reads trust from Global alone. With several vCenters, the others would inherit it.
		for _, s := range []section{own, global} {
			if s == own || len(cluster.VCenters) == 1 {
				file.set(s, "thumbprint", vcenter.Thumbprint)
				file.set(s, "ca-file", caPath(i, vcenter))
			}
		}
	}
	setTopology(file, cluster)
	return file
}

func setTopology(file ini, cluster *bootstrap.Cluster) {
	labels, topology, categories := section{kind: "Labels"}, cluster.CSI.Topology, cluster.CSICategories()
	if topology == nil || topology.ZoneLabel == "" {
		file.set(labels, "topology-categories", strings.Join(categories, ","))
		return
	}
	region, zone := cluster.Zones.RegionCategory, cluster.Zones.ZoneCategory
	file.set(labels, "region", region)
	file.set(labels, "zone", zone)
	file.set(section{"TopologyCategory", region}, "label", topology.RegionLabel)
	file.set(section{"TopologyCategory", zone}, "label", topology.ZoneLabel)
}

// valueRule is what the driver accepts for a key.
type valueRule struct {
	pattern *regexp.Regexp
	wanted  string
}

var (
	anyText = valueRule{regexp.MustCompile(`.`), "printable text"}
	number  = valueRule{regexp.MustCompile(`^(0|[1-9][0-9]{0,8})$`), "a whole number"}

	// passedThrough lists the driver's keys that cluster.yaml has no setting for.
	passedThrough = map[string]map[string]valueRule{
		"Global": {
			"cluster-distribution": anyText, "query-limit": number, "list-volume-threshold": number,
			"csi-auth-check-intervalinmin": number, "csi-fetch-preferred-datastores-intervalinmin": number,
			"cnsregistervolumes-cleanup-intervalinmin": number, "cnspvcprotection-cleanup-intervalinmin": number,
			"cnsvolumeoperationrequest-cleanup-intervalinmin": number, "volumemigration-cr-cleanup-intervalinmin": number,
		},
		"VirtualCenter": {"migration-datastore-url": anyText, "targetvSANFileShareClusters": anyText},
		"NetPermissions": {
			"ips":         anyText,
			"permissions": {regexp.MustCompile(`^(READ_WRITE|READ_ONLY|NO_ACCESS)$`), "READ_WRITE, READ_ONLY or NO_ACCESS"},
			"rootsquash":  {regexp.MustCompile(`^(?i:true|false|yes|no|on|off|1|0)$`), "true or false"},
		},
		"Snapshot": {
			"global-max-snapshots-per-block-volume":        number,
			"granular-max-snapshots-per-block-volume-vsan": number, "granular-max-snapshots-per-block-volume-vvol": number,
		},
	}
)

// parseSection reads a key of csi.sections, whose form was checked on loading.
func parseSection(header string) section {
	kind, name, _ := strings.Cut(header, " ")
	return section{kind, strings.Trim(name, `"`)}
}

// checkCSIConfig finds what the driver would ignore in silence or stop at.
func checkCSIConfig(cluster *bootstrap.Cluster) (problems diag.Problems) {
	problem := func(field, message, fix string) {
		problems = append(problems, kustomize.ProblemAt(cluster, field, message, fix))
	}
	if topology := cluster.CSI.Topology; topology != nil {
		for _, label := range []string{topology.RegionLabel, topology.ZoneLabel} {
			if domain, _, _ := strings.Cut(label, "/"); label != "" && !slices.Contains(topologyDomains, domain) {
				problem("csi.topology", "the CSI driver does not start with the label "+label, "use one in "+strings.Join(topologyDomains, ", "))
			}
		}
	}
	for _, header := range slices.Sorted(maps.Keys(cluster.CSI.Sections)) {
		values, rules := cluster.CSI.Sections[header], passedThrough[parseSection(header).kind]
		known := slices.Sorted(maps.Keys(rules))
		for _, key := range slices.Sorted(maps.Keys(values)) {
			field := "csi.sections." + header + "." + key
			// Like gcfg, this ignores the case of keys.
			if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, key) }); i < 0 {
				problem(field, "is not a key of that section, so the driver would ignore it", input.Suggest(key, known))
			} else if rule := rules[known[i]]; !fitsINI(values[key]) || !rule.pattern.MatchString(values[key]) {
				problem(field, "must be "+rule.wanted, "correct the value")
			}
		}
	}
	return problems
}

var topologyDomains = []string{"topology.kubernetes.io", "failure-domain.beta.kubernetes.io", "topology.csi.vmware.com"}
