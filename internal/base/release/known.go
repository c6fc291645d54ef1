package release

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

//go:embed known.txt
var knownText string

// span is the minor releases that know a name.
type span struct{ first, last int }

func (s span) has(minor int) bool { return minor >= s.first && minor <= s.last }

// explain says why a release outside the span does not know the name.
func (s span) explain(field string, minor int) diag.Problem {
	if minor < s.first {
		message := fmt.Sprintf("is not known to Kubernetes 1.%d; it came with 1.%d", minor, s.first)
		return diag.Problem{Field: field, Message: message, Fix: "remove it, or upgrade first"}
	}
	message := fmt.Sprintf("is not known to Kubernetes 1.%d; it was removed in 1.%d", minor, s.last+1)
	return diag.Problem{Field: field, Message: message, Fix: "remove it"}
}

// known holds the spans by table and name.
var known = sync.OnceValue(func() map[string]map[string]span {
	tables := map[string]map[string]span{}
	for line := range strings.Lines(knownText) {
		words := strings.Fields(line)
		if words[0] == "#" {
			continue
		}
		if tables[words[0]] == nil {
			tables[words[0]] = map[string]span{}
		}
		first, _ := strconv.Atoi(words[1])
		last, _ := strconv.Atoi(words[2])
		for _, name := range words[3:] {
			tables[words[0]][name] = span{first, last}
		}
	}
	return tables
})

const (
	componentGates = "gate"
	kubeadmGates   = "kubeadm-gate"
)

// HasGate reports whether the kubelet and the control plane of a minor release know a feature gate.
func HasGate(minor int, name string) bool {
	return name == "AllAlpha" || name == "AllBeta" || known()[componentGates][name].has(min(minor, Newest))
}

// CheckKubeadm checks a kubeadm document of that kind, as JSON, for fields and gates that the release does not know.
func CheckKubeadm(minor int, kind string, document []byte) diag.Problems {
	return slices.Concat(unknownFields(minor, kind, "", document), unknownGates(minor, kubeadmGates, document))
}

// CheckKubeProxy checks a KubeProxyConfiguration, as JSON, for a mode, fields and gates that the release does not know.
func CheckKubeProxy(minor int, settings []byte) diag.Problems {
	var proxy struct{ Mode string }
	_ = json.Unmarshal(settings, &proxy) // the caller has decoded it strictly
	var values validator
	values.oneOf("mode", proxy.Mode, "iptables", "ipvs", "nftables")
	unknown := slices.Concat(unknownFields(minor, "KubeProxyConfiguration", "", settings), unknownGates(minor, componentGates, settings))
	return append(unknown, values...)
}

func unknownFields(minor int, table, prefix string, object []byte) diag.Problems {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil // a value without fields
	}
	var found diag.Problems
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if s, varies := known()[table][prefix+name]; varies && !s.has(min(minor, Newest)) {
			found = append(found, s.explain(prefix+name, minor))
		} else {
			found = append(found, unknownFields(minor, table, prefix+name+".", fields[name])...)
		}
	}
	return found
}

func unknownGates(minor int, table string, document []byte) diag.Problems {
	var settings struct{ FeatureGates map[string]json.RawMessage }
	_ = json.Unmarshal(document, &settings) // the caller has decoded it strictly
	var found diag.Problems
	for _, name := range slices.Sorted(maps.Keys(settings.FeatureGates)) {
		s, exists := known()[table][name]
		switch field := "featureGates." + name; {
		case minor > Newest, table == componentGates && HasGate(minor, name), s.has(minor):
		case exists:
			found = append(found, s.explain(field, minor))
		default:
			found = append(found, diag.Problem{
				Field:   field,
				Message: fmt.Sprintf("is no feature gate of Kubernetes 1.%d", minor),
				Fix:     input.Suggest(name, namesIn(table, minor)),
			})
		}
	}
	return found
}
