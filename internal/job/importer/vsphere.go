package importer

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

const httpsPort = 443

// addVSphere adds the file of either cloud provider, or of the CSI driver.
func (m *Import) addVSphere(config *cloudconfig.Config, from place) {
	for _, ignored := range config.Ignored {
		fix := cmp.Or(ignored.Fix, noAction)
		if ignored.Meant != "" {
			fix = fmt.Sprintf("%s was probably meant; it never applied, so it is not turned on here either", ignored.Meant)
		}
		m.notInEffect(ignored.String(), from.at(ignored.Line), ignored.Why, fix)
	}
	for _, vcenter := range config.VCenters {
		m.addVCenter(config.Reader, vcenter, from.at(vcenter.Line))
	}
	if config.Reader == cloudconfig.CSI {
		m.addCSIConfig(config, from)
		return
	}

	m.addZones(config.Zones, from)
	if config.Reader == cloudconfig.InTree {
		m.usesInTree("vsphere.conf", from)
		m.addWorkspace(config)
	} else {
		m.addRules(config.Rules, from)
	}
	if config.SecretsDirectory != "" {
		m.notImported("secretsDirectory", from, "the rendered provider reads its login from a Secret", noAction+"; `apply` writes that Secret")
	}
	for _, setting := range config.Rest {
		if setting.IsNSX() {
			m.notImported("NSX", from, "the rendered provider makes no load balancers and no routes",
				"if Services or pods depend on them, keep your own provider, or replace them before `apply --adopt`")
			continue
		}
		why, fix := "cluster.yaml has no key for it, and the external provider needs none", noAction
		switch strings.ToLower(setting.Key) {
		case "default-datastore", "datastore":
			why = "the CSI driver has no default datastore"
			fix = "name it in csi.storageClasses[].datastore; in-tree classes take its URL from migration-datastore-url under csi.sections"
		case "public-network":
			why = "the external provider chooses addresses by other rules"
			fix = "if the nodes' addresses are on that port group, set network.nodeNetwork"
		}
		m.notImported(setting.String(), from.at(setting.Line), why, fix)
	}
}

// vcenter returns the entry for a server, and its field in cluster.yaml.
func (m *Import) vcenter(server string) (*bootstrap.VCenter, string) {
	host, port, err := bootstrap.ParseServer(server)
	if err != nil {
		// It stays for the user to correct, without any login in it.
		host = server[strings.LastIndexByte(server, '@')+1:]
	}
	i := slices.IndexFunc(m.cluster.VCenters, func(v bootstrap.VCenter) bool { return v.Server == host })
	if i < 0 {
		i = len(m.cluster.VCenters)
		m.cluster.VCenters = append(m.cluster.VCenters, bootstrap.VCenter{Server: host, Port: nonDefaultPort(port), Folders: []string{}})
	}
	return &m.cluster.VCenters[i], fmt.Sprintf("vcenters[%d]", i)
}

func nonDefaultPort(port int) int {
	if port == httpsPort {
		return 0
	}
	return port
}

// trust is how a vCenter's certificate is judged: by one of these, or by the system's roots.
type trust struct {
	insecure           bool
	thumbprint, caFile string
}

func (m *Import) addVCenter(reader cloudconfig.Reader, given cloudconfig.VCenter, from place) {
	vcenter, field := m.vcenter(given.Server)
	mergeValue(m, field+".port", &vcenter.Port, nonDefaultPort(given.Port), from)
	vcenter.Datacenters = lists.Union(vcenter.Datacenters, given.Datacenters...)
	if slices.ContainsFunc(given.Datacenters, hasLiteralQuotes) {
		m.valueNeeded(field+".datacenters",
			"in "+from.String()+" has quotes that "+string(reader)+" takes for part of the name: only \" quotes a value",
			"write the datacenter's real name")
	}
	if given.Account != (bootstrap.Account{}) || given.SecretName != "" {
		m.loginLeftOut(vcenter.Server, from)
	}

	wanted := trust{given.Insecure, given.Thumbprint, given.CAFile}
	switch {
	case wanted.insecure && wanted != trust{insecure: true}:
		m.notInEffect(field+": the thumbprint or CA file", from, "verification is turned off",
			"to verify the certificate, put it in the place of insecure")
		wanted = trust{insecure: true}
	case wanted.thumbprint != "" && wanted.caFile != "" && reader == cloudconfig.CSI:
		m.notInEffect(field+".thumbprint", from, "the CSI driver takes the CA file instead", noAction)
		wanted.thumbprint = ""
	case wanted.thumbprint != "" && wanted.caFile != "":
		m.notImported(field+".caFile", from,
			"cluster.yaml takes one kind of trust, and has the thumbprint",
			"swap the two if the certificate is renewed often")
		wanted.caFile = ""
	}
	if tidy, err := bootstrap.ParseThumbprint(wanted.thumbprint); err == nil {
		wanted.thumbprint = tidy
	}
	m.mergeTrust(vcenter, field, wanted, from)
}

func hasLiteralQuotes(value string) bool { return strings.Trim(value, "'‘’“”") != value }

func trustOf(vcenter *bootstrap.VCenter) trust {
	return trust{vcenter.Insecure, vcenter.Thumbprint, vcenter.CAFile}
}

func (t trust) applyTo(vcenter *bootstrap.VCenter) {
	vcenter.Insecure, vcenter.Thumbprint, vcenter.CAFile = t.insecure, t.thumbprint, t.caFile
}

const trustKeys = ": insecure, thumbprint or caFile"

// mergeTrust counts the system's roots as a choice too, so that verification is never turned off unreported.
func (m *Import) mergeTrust(vcenter *bootstrap.VCenter, field string, wanted trust, from place) {
	field += trustKeys
	kept := trustOf(vcenter)
	if _, known := m.origins[field]; !known {
		m.origins[field] = from
	} else if kept.insecure != wanted.insecure {
		m.conflict(field, from)
		return
	}
	// Two kinds of digest may well be of one certificate, since old providers know only SHA-1. The stronger is kept.
	switch lengths := [2]int{len(kept.thumbprint), len(wanted.thumbprint)}; lengths {
	case [2]int{sha256Length, sha1Length}:
	case [2]int{sha1Length, sha256Length}:
		kept, m.origins[field] = wanted, from
	default:
		mergeValue(m, field, &kept, wanted, from)
	}
	kept.applyTo(vcenter)
}

// The lengths of thumbprints as text, with colons.
const sha1Length, sha256Length = 20*3 - 1, 32*3 - 1

// AddVCenter adds a vCenter that the environment names. Beside other vCenters it is passed over. Its thumbprint
// or CA file replaces that of the sources, which may be a path in a container; it cannot turn their verification off.
func (m *Import) AddVCenter(given bootstrap.VCenter) {
	named := slices.ContainsFunc(m.cluster.VCenters, func(v bootstrap.VCenter) bool { return v.Server == given.Server })
	if given.Server == "" || !named && len(m.cluster.VCenters) > 0 {
		return
	}
	vcenter, field := m.vcenter(given.Server)
	vcenter.Port = cmp.Or(vcenter.Port, nonDefaultPort(given.Port))
	m.environmentCAFile = given.CAFile
	origin, known := m.origins[field+trustKeys]
	switch kept, wanted := trustOf(vcenter), trustOf(&given); {
	case wanted == trust{} || wanted == kept:
	case !known:
		wanted.applyTo(vcenter)
	case wanted.insecure:
		m.notImported("GOVC_INSECURE", place{source: "the environment"}, origin.String()+" verifies the certificate",
			"if it cannot be verified from here, set VSPHERE_THUMBPRINT or GOVC_TLS_CA_CERTS")
	default:
		m.notImported(field+trustKeys, origin,
			"the environment's trust takes its place",
			"to keep it, unset VSPHERE_THUMBPRINT and GOVC_TLS_CA_CERTS")
		wanted.applyTo(vcenter)
	}
}

// addWorkspace takes the in-tree provider's folder as the cluster's.
func (m *Import) addWorkspace(config *cloudconfig.Config) {
	workspace := config.Workspace
	if workspace.Folder == "" || len(config.VCenters) == 0 {
		return
	}
	vcenter, _ := m.vcenter(cmp.Or(workspace.Server, config.VCenters[0].Server))
	folder := path.Clean("/" + workspace.Folder)
	datacenter := cmp.Or(append([]string{workspace.Datacenter}, vcenter.Datacenters...)...)
	if !strings.Contains(folder[1:]+"/", "/vm/") && datacenter != "" {
		folder = path.Join("/", datacenter, "vm", strings.TrimPrefix(folder+"/", "/vm/"))
	}
	vcenter.Folders = lists.Union(vcenter.Folders, folder)
}

func (m *Import) addZones(zones bootstrap.Zones, from place) {
	if !m.hasBothCategories(zones, from) {
		return
	}
	if m.cluster.Zones == nil {
		m.cluster.Zones = &bootstrap.Zones{}
	}
	mergeValue(m, "zones", m.cluster.Zones, zones, from)
}

// hasBothCategories reports whether both categories are given, without which neither counts.
func (m *Import) hasBothCategories(zones bootstrap.Zones, from place) bool {
	whole := zones.RegionCategory != "" && zones.ZoneCategory != ""
	if !whole && zones != (bootstrap.Zones{}) {
		m.notInEffect("labels", from,
			"it names only one of region and zone, and so turns on neither",
			"to use zones, set both categories under zones")
	}
	return whole
}

func (m *Import) addRules(rules bootstrap.AddressRules, from place) {
	network := &m.cluster.Network
	mergeList(m, "ipFamily", &m.families, rules.Families, from)
	mergeList(m, "network.nodeSubnets", &network.NodeSubnets, rules.InternalSubnets, from)
	mergeList(m, "network.externalSubnets", &network.ExternalSubnets, rules.ExternalSubnets, from)
	mergeList(m, "network.excludeSubnets", &network.ExcludeSubnets, rules.ExcludeInternal, from)
	if rules.InternalNetwork != "" && len(network.NodeSubnets) > 0 {
		m.notImported("internalVmNetworkName", from,
			"cluster.yaml takes subnets or a port group, and subnets come first",
			"add the port group's subnets to network.nodeSubnets")
	} else {
		mergeValue(m, "network.nodeNetwork", &network.NodeNetwork, rules.InternalNetwork, from)
	}
	if rules.ExternalNetwork != "" {
		m.notImported("externalVmNetworkName", from,
			"cluster.yaml chooses an ExternalIP by subnet",
			"put that port group's subnets under network.externalSubnets")
	}
	if len(lists.Union(slices.Clone(rules.ExcludeInternal), rules.ExcludeExternal...)) > len(rules.ExcludeInternal) {
		m.notImported("excludeExternalNetworkSubnetCidr", from, "network.excludeSubnets would keep those addresses from being node IPs too",
			"add them there, or narrow network.externalSubnets")
	}
}
