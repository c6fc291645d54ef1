package cloudconfig

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

const (
	global        = "global"
	virtualCenter = "virtualcenter"
)

// iniKeys lists, by reader and section, the keys that have an effect.
var iniKeys = map[Reader]map[string]string{
	Provider: {
		global:        providerConnection + " secrets-directory api-disable api-binding",
		virtualCenter: providerConnection,
		"labels":      "zone region",
		"nodes": "internal-network-subnet-cidr external-network-subnet-cidr exclude-internal-network-subnet-cidr " +
			"exclude-external-network-subnet-cidr internal-vm-network-name external-vm-network-name",
	},
	InTree: {
		global: inTreeConnection + " server insecure-flag ca-file datacenter datastore working-dir vm-uuid vm-name " +
			"secret-name secret-namespace secret-not-managed",
		virtualCenter: inTreeConnection,
		"labels":      "zone region",
		"workspace":   "server datacenter folder default-datastore resourcepool-path",
		"disk":        "scsicontrollertype",
		"network":     "public-network",
	},
	CSI: {
		global: csiConnection + " cluster-id cluster-distribution query-limit list-volume-threshold csi-auth-check-intervalinmin " +
			"cnsregistervolumes-cleanup-intervalinmin volumemigration-cr-cleanup-intervalinmin " +
			"cnsvolumeoperationrequest-cleanup-intervalinmin csi-fetch-preferred-datastores-intervalinmin",
		virtualCenter:      csiConnection + " migration-datastore-url targetvsanfileshareclusters targetvsanfilesharedatastoreurls",
		"labels":           "zone region topology-categories",
		"topologycategory": "label",
		"netpermissions":   "ips permissions rootsquash",
		"snapshot": "global-max-snapshots-per-block-volume granular-max-snapshots-per-block-volume-vsan " +
			"granular-max-snapshots-per-block-volume-vvol",
	},
}

const (
	providerConnection = "user password server port insecure-flag datacenters soap-roundtrip-count " +
		"ca-file thumbprint secret-name secret-namespace ip-family"
	inTreeConnection = "user password port datacenters soap-roundtrip-count thumbprint"
	csiConnection    = "user password port insecure-flag ca-file thumbprint datacenters"
)

// nsxSections turn on the provider's load balancers and routes. Their keys are not looked at.
var nsxSections = []string{"loadbalancer", "loadbalancerclass", "nsxt", "route"}

// IsNSX reports whether the setting is in one of the provider's sections for NSX.
func (s Setting) IsNSX() bool { return slices.Contains(nsxSections, strings.ToLower(s.Section)) }

var yamlSections = map[string]string{"global": global, "vcenter": virtualCenter, "labels": "labels", "nodes": "nodes"}

// yamlName spells an INI key as the provider's YAML does.
func yamlName(iniKey string) string {
	words := strings.Split(iniKey, "-")
	for i := 1; i < len(words); i++ {
		words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
	}
	return strings.Join(words, "")
}

// recognise sets a setting's section and key, or says why the reader passes over it.
// INI names are read in any letter case, and YAML names only in the right one.
func recognise(reader Reader, s *Setting) (ignored Ignored, ok bool) {
	if reader == Provider && s.IsNSX() {
		s.section, s.key = strings.ToLower(s.Section), strings.ToLower(s.Key)
		return Ignored{}, true
	}
	sections, section := slices.Sorted(maps.Keys(iniKeys[reader])), strings.ToLower(s.Section)
	if s.yaml {
		sections, section = slices.Sorted(maps.Keys(yamlSections)), yamlSections[s.Section]
	}
	names := strings.Fields(iniKeys[reader][section])
	if len(names) == 0 {
		return Ignored{Setting: *s, Why: string(reader) + " does not read that section", Meant: input.Nearest(s.Section, sections)}, false
	}
	spellings := slices.Clone(names)
	for i, name := range names {
		if s.yaml {
			spellings[i] = yamlName(name)
		}
		if s.Key == spellings[i] || !s.yaml && strings.EqualFold(s.Key, name) {
			s.key = name
		}
	}
	s.section = section
	if s.key != "" || s.Key == "" {
		return Ignored{}, true
	}
	return Ignored{Setting: *s, Why: string(reader) + " does not know that key there", Meant: input.Nearest(s.Key, spellings)}, false
}

// guessReader goes by the keys that only one reader knows. Files are often copied from
// one reader to the next with their old sections, so the newer reader wins.
func guessReader(name string, settings []Setting) Reader {
	only := map[Reader]bool{}
	usesSecret := false
	for _, setting := range settings {
		if setting.yaml {
			return Provider
		}
		var readers []Reader
		for reader := range iniKeys {
			candidate := setting
			if _, ok := recognise(reader, &candidate); ok {
				readers = append(readers, reader)
			}
		}
		if len(readers) == 1 {
			only[readers[0]] = true
		}
		usesSecret = usesSecret || strings.EqualFold(setting.Key, "secret-name")
	}
	switch {
	case strings.Contains(strings.ToLower(filepath.Base(name)), "csi"), only[CSI] && !usesSecret:
		return CSI
	case only[InTree] && !only[Provider]:
		return InTree
	}
	return Provider
}
