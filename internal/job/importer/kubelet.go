package importer

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// layer is the kubelet's order: a later one hides an earlier.
type layer int

const (
	fileLayer layer = iota
	dropInLayer
	flagLayer
)

type kubeletSetting struct {
	value kubelet.Value
	from  place
	layer layer
}

func (s kubeletSetting) hides(other kubeletSetting) bool {
	if s.layer == dropInLayer && other.layer == dropInLayer {
		return path.Base(s.from.source) > path.Base(other.from.source)
	}
	return s.layer > other.layer
}

// kubeletSettings holds KubeletConfiguration fields by path.
type kubeletSettings map[string]kubeletSetting

func (m *Import) setKubelet(target kubeletSettings, name string, next kubeletSetting) {
	earlier, present := target[name]
	switch {
	case name == "providerID":
		m.perNode(name, next.from)
	case kubelet.FitsOneNode(name, next.value):
		m.oneNodesValue(name, next.from)
		m.oneNodesFields[name] = true
	case name == "registerWithTaints":
		m.notImported(name, next.from, "taints belong to a pool", "list them under the pool's taints")
	case slices.ContainsFunc(controlplane.InTreeGates, func(gate string) bool { return name == "featureGates."+gate }):
		m.inTreeGate(name, next.from)
	case kubelet.Shown(name, next.value) != next.value:
		m.secretLeftOut(name, next.from)
	case !present:
		target[name] = next
	case earlier.value == next.value:
		if next.hides(earlier) {
			target[name] = next
		}
	case next.hides(earlier):
		m.hidden(name, earlier, next)
		target[name] = next
	case earlier.hides(next):
		m.hidden(name, next, earlier)
	default:
		m.notImported(name, next.from, earlier.from.String()+" gives it another value, which is kept",
			"if the two are for different nodes, set it under a pool's kubelet")
	}
}

func (m *Import) hidden(name string, setting, by kubeletSetting) {
	m.notInEffect(name, setting.from, by.from.String()+" hides it", "check that the value in effect is the one you want")
}

// hideReplacedEntries takes out what files put into a map that a flag sets: the flag replaces it whole, unless it holds gates.
func (m *Import) hideReplacedEntries() {
	flags := map[string]kubeletSetting{}
	names := slices.Sorted(maps.Keys(m.kubelet))
	for _, name := range names {
		if whole := kubelet.MapOf(name); m.kubelet[name].layer == flagLayer && whole != "featureGates" {
			flags[whole] = m.kubelet[name]
		}
	}
	for _, name := range names {
		if flag, set := flags[kubelet.MapOf(name)]; set && flag.hides(m.kubelet[name]) {
			m.hidden(name, m.kubelet[name], flag)
			delete(m.kubelet, name)
		}
	}
}

func (m *Import) addKubeletFile(d document) error {
	settings, err := m.kubeletFields(d)
	if err != nil {
		return err
	}
	if path.Ext(d.File) == ".conf" {
		m.addKubeletFields(d, settings, dropInLayer)
		return nil
	}
	// People do not write a zero for a duration. kubeadm does, beside all of its defaults.
	if settings["syncFrequency"] == `"0s"` || settings["fileCheckFrequency"] == `"0s"` {
		dropKubeletDefaults(settings)
	}
	m.addKubeletFields(d, settings, fileLayer)
	return nil
}

// runtimeDefaults holds what a running kubelet reports for fields that nobody set.
var runtimeDefaults = kubelet.Fields{
	"containerLogMaxWorkers": "1", "containerLogMonitorInterval": `"10s"`, "crashLoopBackOff.maxContainerRestartPeriod": `"5m0s"`,
	"imagePullCredentialsVerificationPolicy": `"NeverVerifyPreloadedImages"`,
	"memoryReservationPolicy":                `"None"`,
	"memoryThrottlingFactor":                 "0.9",
	"podLogsDir":                             `"/var/log/pods"`,
	"tlsCertFile":                            `"/var/lib/kubelet/pki/kubelet.crt"`,
	"tlsPrivateKeyFile":                      `"/var/lib/kubelet/pki/kubelet.key"`,
}

// addConfigz adds what a kubelet's /configz shows to differ from the defaults.
func (m *Import) addConfigz(dump input.Document) error {
	d := m.editableCopy(dump)
	d.Root = d.node("kubeletconfig")
	settings, err := m.kubeletFields(d)
	if err != nil {
		return err
	}
	// Its default changes with the release, so an imported false would override a later default.
	delete(settings, "failCgroupV1")
	usual := kubelet.Resolve(kubelet.KubeadmDefaults())
	maps.DeleteFunc(settings, func(name string, value kubelet.Value) bool {
		return value == runtimeDefaults[name] || usual[name] == "" && value.Same("") && kubelet.MapOf(name) == name
	})
	// The dump omits an empty list. Without these cgroups, a kubelet runs with no other.
	if settings["cgroupsPerQOS"] == "false" && settings["enforceNodeAllocatable"].Unset() {
		settings["enforceNodeAllocatable"] = "[]"
	}
	dropKubeletDefaults(settings)
	m.addKubeletFields(d, settings, fileLayer)
	return nil
}

func dropKubeletDefaults(settings kubelet.Fields) {
	const thresholds = "evictionHard"
	usualThresholds := maps.Equal(settings.Below(thresholds), kubelet.Resolve(nil).Below(thresholds))
	maps.DeleteFunc(settings, func(name string, value kubelet.Value) bool {
		return kubelet.IsKubeadmDefault(name, value) || usualThresholds && kubelet.Within(name, thresholds) ||
			kubelet.Within(name, "logging.options") && value.Text() == "0" ||
			name == "resolvConf" && kubelet.KubeadmDerives(name, value) || name == "containerRuntimeEndpoint" && isDefaultSocket(value.Text())
	})
}

func (m *Import) kubeletFields(d document) (kubelet.Fields, error) {
	data, err := d.JSON()
	if err != nil {
		return nil, err
	}
	settings, unknown, err := kubelet.ParseFields(data)
	if err != nil {
		return nil, diag.Problems{{File: d.File, Line: d.Root.Line, Message: fmt.Sprintf("the kubelet cannot read it: %v", err),
			Fix: "correct the value"}}
	}
	for _, key := range unknown {
		m.notInEffect(key, d.place(key), "the kubelet does not know that key there", kubelet.SuggestField(key))
	}
	return settings, nil
}

func (m *Import) addKubeletFields(d document, settings kubelet.Fields, layer layer) {
	for _, name := range settings.Names() {
		// In a drop-in even a zero replaces the file's value.
		if value := settings[name]; !value.Unset() && (layer == dropInLayer || !kubelet.LeavesDefault(name, value)) {
			m.setKubelet(m.kubelet, name, kubeletSetting{value, d.place(name), layer})
		}
	}
}

// kubeletJSON returns the settings for cluster.yaml, without the two that kubeadm works out from the network.
func (m *Import) kubeletJSON(settings kubeletSettings) bootstrap.Settings {
	m.dropHalfKeyPair(settings)
	values := kubelet.Fields{}
	for name, setting := range settings {
		values[name] = setting.value
	}
	domain := `"cluster.local"`
	if given, ok := m.kubeadm["networking.dnsDomain"]; ok {
		domain = string(given)
	}
	if string(values["clusterDomain"]) == domain {
		delete(values, "clusterDomain")
	}
	var servers []netip.Addr
	err := json.Unmarshal([]byte(values["clusterDNS"]), &servers)
	if err == nil && slices.Equal(servers, []netip.Addr{kubelet.DNSAddress(m.cluster.Network.Services()[0])}) {
		delete(values, "clusterDNS")
	}

	var object map[string]json.RawMessage
	_ = json.Unmarshal(values.JSON(), &object) // it is an object
	maps.DeleteFunc(object, func(key string, _ json.RawMessage) bool { return key == "apiVersion" || key == "kind" })
	if len(object) == 0 {
		return nil
	}
	return bootstrap.Settings(encode(object))
}
