package report

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
)

// kind is the first part of an alias. A name keeps the kind as which it was first replaced.
type kind string

const (
	categoryKind   kind = "category"
	clusterKind    kind = "cluster"
	datacenterKind kind = "dc"
	datastoreKind  kind = "datastore"
	domainKind     kind = "domain"
	fileKind       kind = "file"
	folderKind     kind = "folder"
	hostKind       kind = "host"
	idKind         kind = "id"
	namespaceKind  kind = "namespace"
	networkKind    kind = "network"
	nodeKind       kind = "node"
	objectKind     kind = "object"
	podKind        kind = "pod"
	policyKind     kind = "policy"
	poolKind       kind = "pool"
	serverKind     kind = "vcenter"
	tagKind        kind = "tag"
	userKind       kind = "user"
	uuidKind       kind = "uuid"
	vmKind         kind = "vm"
	// wordKind is for what free text holds beside known names and the vocabulary.
	wordKind kind = "word"
	// secretKind gets no alias, only a mask.
	secretKind kind = "secret"
)

// components are also the start of their pods' names.
var components = []string{
	"coredns", "etcd", "kube-apiserver", "kube-controller-manager", "kube-flannel-ds", "kube-proxy", "kube-scheduler", "kube-vip",
	"vsphere-cloud-controller-manager", "vsphere-csi-controller", "vsphere-csi-node",
}

// publicNames tell no site from another.
var publicNames = slices.Concat(components, []string{
	"vm", "host", "datastore", "network", "resources", "control-plane", "default",
	"kube-flannel", "kube-node-lease", "kube-public", "kube-system", "kubeadm-vsphere", "vmware-system-csi",
	// Many sites call a thing what it is. An alias for such a name would spoil every sentence about those things.
	"api", "cloud", "cluster", "controller", "csi", "datacenter", "folder", "kubernetes", "node", "nodes", "pool", "provider",
	"region", "server", "template", "vcenter", "vsphere", "worker", "workers", "zone",
})

func isPublic(name string) bool { return slices.Contains(publicNames, strings.ToLower(name)) }

var (
	uuidPattern = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	// labelPattern splits a host's or a user's name, so that a shared domain or short name still shows.
	labelPattern = regexp.MustCompile(`[^.@]+`)
)

// replacer gives each name an alias, numbered in the order of first use. An alias is not derived from its name, so no guess can be tested.
type replacer struct {
	aliases map[string]string
	counts  map[kind]int
	// known holds the names to look for in text, by their phrase. The longest has mostWords words.
	known     map[string]knownName
	mostWords int
	// flipped says, for each prefix of an address, whether the next bit is inverted.
	flipped map[netip.Prefix]bool
}

type knownName struct {
	kind kind
	name string
	// before and after are the separators at its ends, which are no part of its phrase.
	before, after string
}

func newReplacer() *replacer {
	return &replacer{
		aliases: map[string]string{}, counts: map[kind]int{}, known: map[string]knownName{}, mostWords: 1, flipped: map[netip.Prefix]bool{},
	}
}

// name replaces a name, here and in all later text.
func (r *replacer) name(k kind, name string) string {
	r.learn(k, name)
	return r.replace(k, name)
}

// names and paths return a function for lists.Map.
func (r *replacer) names(k kind) func(string) string {
	return func(name string) string { return r.name(k, name) }
}

func (r *replacer) paths(k kind) func(string) string {
	return func(path string) string { return r.path(k, path) }
}

// path replaces each part of a path to an object of that kind.
func (r *replacer) path(k kind, path string) string {
	parts := strings.Split(path, "/")
	last := len(parts) - 1
	for i, part := range parts[:last] {
		parts[i] = r.name(folderKind, part)
	}
	parts[last] = r.name(k, parts[last])
	return strings.Join(parts, "/")
}

func (r *replacer) replace(k kind, name string) string {
	if k == secretKind {
		return redact.Mask
	}
	if address, err := netip.ParseAddr(name); err == nil {
		return r.address(address).String()
	}
	switch {
	case isPublic(name):
		return name
	case uuidPattern.MatchString(name):
		return r.uuid(name)
	case k == wordKind && strings.Contains(name, ":"): // only a MAC address or a thumbprint is such a word
		return r.alias(idKind, name)
	case k == podKind:
		for _, component := range components {
			if rest, found := strings.CutPrefix(name, component+"-"); found {
				return component + "-" + r.labels(k, rest)
			}
		}
	}
	return r.labels(k, name)
}

func (r *replacer) labels(k kind, name string) string {
	return labelPattern.ReplaceAllStringFunc(name, func(label string) string {
		if k == wordKind || k == domainKind || !isPublic(label) {
			label = r.alias(k, label)
		}
		if k != wordKind && k != fileKind {
			k = domainKind
		}
		return label
	})
}

// alias is in upper case for a name that has any, since some faults are a difference in case alone.
func (r *replacer) alias(k kind, name string) string {
	if unescaped, err := url.PathUnescape(name); err == nil { // as in an inventory path
		name = unescaped
	}
	key := strings.ToLower(name)
	if r.aliases[key] == "" {
		r.counts[k]++
		r.aliases[key] = fmt.Sprintf("%s-%d", k, r.counts[k])
	}
	if key != name {
		return strings.ToUpper(r.aliases[key])
	}
	return r.aliases[key]
}

// uuid shows where one is another in the byte order of old SMBIOS.
func (r *replacer) uuid(uuid string) string {
	lower := strings.ToLower(uuid)
	for _, spelling := range identity.Spellings(lower) {
		if alias := r.aliases[spelling]; alias != "" && spelling != lower {
			return alias + "-swapped"
		}
	}
	return r.alias(uuidKind, uuid)
}
