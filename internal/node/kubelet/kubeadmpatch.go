package kubelet

import (
	"encoding/json"
	"net/netip"
	"path"
	"regexp"
	"slices"
)

// ResolvedConf is the resolvConf that kubeadm chooses on a node that runs systemd-resolved.
const ResolvedConf = "/run/systemd/resolve/resolv.conf"

// dnsOffset is the place of the DNS Service's address in the services' subnet.
const dnsOffset = 10

// DNSAddress returns the address that kubeadm gives the DNS Service.
func DNSAddress(services netip.Prefix) netip.Addr {
	address := services.Addr()
	for range dnsOffset {
		address = address.Next()
	}
	return address
}

// sharedFileName matches the names that every node's certificate and key can have, unlike worker-1.pem.
var sharedFileName = regexp.MustCompile(`(?i)^(kubelet|node|host|server|serving|current|tls|ssl|cert|crt|private|key|pem|[-_.])+$`)

// FitsOneNode reports whether other nodes would fail with a value, so that it has no place in a cluster's settings.
func FitsOneNode(name string, value Value) bool {
	switch text := value.Text(); name {
	case "address", "healthzBindAddress":
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return text != "" && text != "localhost"
		}
		return !ip.IsUnspecified() && !ip.IsLoopback()
	case "podCIDR":
		return text != ""
	case "tlsCertFile", "tlsPrivateKeyFile":
		return text != "" && !sharedFileName.MatchString(path.Base(text))
	}
	return false
}

// followOthers lists the fields whose default depends on another field, so that writing it out is no matter of form.
var followOthers = []string{"nodeStatusReportFrequency", "serializeImagePulls"}

// KubeadmPatch returns the merge patch that turns a configuration that kubeadm wrote, config.yaml or kubelet-config,
// into what it would write for the wanted settings. It is empty where the two differ only in form.
func KubeadmPatch(written, wanted Fields, services netip.Prefix) Fields {
	patch, usual := Fields{}, KubeadmDefaults()
	usual["clusterDNS"] = valueOf([]netip.Addr{DNSAddress(services)})
	isSet := func(name string) bool { return !LeavesDefault(name, wanted[name]) && !KubeadmDrops(wanted[name]) }
	for _, name := range written.NamesWith(wanted) {
		have, whole := written[name], MapOf(name)
		saysNothing := LeavesDefault(name, have) || IsKubeadmDefault(name, have) && !slices.Contains(followOthers, name)
		switch {
		case have == wanted[name]:
		case isSet(name):
			if !saysNothing || !IsKubeadmDefault(name, wanted[name]) || usual[name] != "" || slices.Contains(followOthers, name) {
				patch[name] = wanted[name]
			}
		case saysNothing, have == usual[name], notFromCluster(name, written):
		case usual[name] != "":
			patch[name] = usual[name]
		// A whole map goes if none of it is left: an empty evictionHard would mean no thresholds.
		case !slices.ContainsFunc(wanted.Below(whole).Names(), isSet):
			patch[whole] = Null
		case name != whole:
			patch[name] = Null
		}
	}
	return patch
}

// notFromCluster reports whether a written value is one that kubeadm derives, or that cluster.yaml could not have held.
func notFromCluster(name string, written Fields) bool {
	switch value := written[name]; name {
	case "providerID", "registerNode", "registerWithTaints", "containerRuntimeEndpoint":
		return true
	case "tlsCertFile", "tlsPrivateKeyFile":
		return FitsOneNode(name, written["tlsCertFile"]) || FitsOneNode(name, written["tlsPrivateKeyFile"])
	case "clusterDNS":
		return isDerivedDNS(value)
	default:
		return KubeadmDerives(name, value) || FitsOneNode(name, value) || Shown(name, value) != value
	}
}

// isDerivedDNS knows what kubeadm makes of any subnet. It stays if cluster.yaml names another, since the Service does not move.
func isDerivedDNS(value Value) bool {
	var servers []netip.Addr
	if json.Unmarshal([]byte(value), &servers) != nil || len(servers) != 1 || !servers[0].IsGlobalUnicast() {
		return false
	}
	const smallestSubnet = 4 // bits
	subnet, err := servers[0].Prefix(servers[0].BitLen() - smallestSubnet)
	return err == nil && DNSAddress(subnet) == servers[0]
}
