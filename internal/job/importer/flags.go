package importer

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// anyRole stands for the nodes of a file that does not say which it is from.
const anyRole bootstrap.Role = ""

// keptFlags have no field, and every supported kubelet takes them.
var keptFlags = []string{
	"cert-dir", "exit-on-lock-contention", "experimental-allocatable-ignore-eviction", "experimental-mounter-path", "housekeeping-interval",
	"image-credential-provider-bin-dir", "image-credential-provider-config", "lock-file", "root-dir", "runtime-cgroups",
}

// defaultFlags are given by kubeadm's packages or by the bundle.
var defaultFlags = map[string]string{
	"config": host.KubeletConfig, "kubeconfig": host.KubeletKubeconfig, "bootstrap-kubeconfig": host.BootstrapKubeletKubeconfig,
	"cloud-provider": "external", "config-dir": host.DropInDir,
}

// addFlagsFile adds an environment file, or the kubelet's unit or a drop-in of it.
func (m *Import) addFlagsFile(name string, text []byte) error {
	flags, ignored := kubelet.FlagsIn(name, text)
	if len(flags)+len(ignored) > input.MaxSettings || bytes.Count(text, []byte("=")) > input.MaxSettings {
		return input.TooManySettings(name)
	}
	for _, variable := range ignored {
		m.notInEffect(variable, place{source: name}, "systemd takes no such assignment", "it is not a shell: write NAME=value, without export")
	}
	for i, flag := range flags {
		repeated := slices.ContainsFunc(flags[i+1:], func(later kubelet.Flag) bool { return later.Name == flag.Name })
		if repeated && !flag.AddsUp() {
			m.notInEffect("--"+flag.Name, place{source: name}, "it is given again", "check that the later value is the one you want")
		} else {
			m.addFlag(flag, place{source: name}, anyRole)
		}
	}
	if others := nonFlagSettings(name, text); len(others) > 0 {
		m.notImported(strings.Join(others, ", "), place{source: name},
			"cluster.yaml has no key for the kubelet's unit and environment",
			"keep the file on the nodes, and give it to new ones")
	}
	return nil
}

var unitKey = regexp.MustCompile(`(?m)^[ \t]*([A-Z][A-Za-z]+)[ \t]*=`)

// nonFlagSettings names a unit's settings and the variables that hold no flags.
func nonFlagSettings(name string, text []byte) (names []string) {
	variables := systemd.ParseEnvironmentFile(name, text)
	if bytes.Contains(text, []byte("[Service]")) {
		variables, _ = systemd.ParseFragment(name, text)
		for _, match := range unitKey.FindAllSubmatch(text, -1) {
			if key := string(match[1]); !slices.Contains([]string{"Environment", "EnvironmentFile", "ExecStart"}, key) {
				names = lists.Union(names, key)
			}
		}
	}
	for _, variable := range variables {
		if value := strings.TrimSpace(variable.Value); variable.Valid() && value != "" && !strings.HasPrefix(value, "-") {
			names = lists.Union(names, variable.Name)
		}
	}
	return names
}

// addFlag carries a kubelet flag as a field where it has one, since a flag would hide every later change.
func (m *Import) addFlag(flag kubelet.Flag, from place, role bootstrap.Role) {
	subject := "--" + flag.Name
	switch {
	case strings.HasPrefix(flag.Name, "-"):
		m.notInEffect(subject, from, "it has too many dashes, with which the kubelet does not start",
			"write two dashes on a command line, and none in kubeadm's files")
	case flag.Value != "" && defaultFlags[flag.Name] == flag.Value, flag.Name == "container-runtime-endpoint" && isDefaultSocket(flag.Value):
	case flag.Name == "cloud-provider" && flag.Value == "vsphere":
		m.usesInTree(subject, from)
	case flag.Name == "cloud-config":
		m.notImported(subject, from, "only the in-tree provider reads it", importInTreeFile)
	case slices.Contains([]string{"node-ip", "provider-id", "hostname-override"}, flag.Name):
		m.perNode(subject, from)
	case flag.Name == "pod-infra-container-image":
		m.notImported(subject, from,
			"kubeadm sets it for each release that has it",
			"the container runtime's own sandbox image is the one that counts")
	case flag.Name == "node-labels" || flag.Name == "register-with-taints":
		m.addPoolFlag(flag, from, role)
	case kubelet.FieldOf(flag.Name) != "":
		m.addFieldFlag(flag, from, role)
	case slices.Contains(keptFlags, flag.Name):
		for _, name := range []bootstrap.Role{bootstrap.RoleControlPlane, bootstrap.RoleWorker} {
			if role == name || role == anyRole {
				kept := m.role(name).flags[flag.Name]
				mergeValue(m, subject, &kept, flag.Value, from)
				m.role(name).flags[flag.Name] = kept
			}
		}
	default:
		m.notImported(subject, from, "it has no field, and is either gone from the kubelet or set by the bundle",
			"`kubeadm-vsphere upgrade plan` says whether the next kubelet refuses it")
	}
}

func (m *Import) addFieldFlag(flag kubelet.Flag, from place, role bootstrap.Role) {
	values, err := flag.Fields()
	if err != nil {
		m.notImported("--"+flag.Name, from, "its value does not fit the field "+kubelet.FieldOf(flag.Name), "set that field under kubelet")
		return
	}
	target := m.kubelet
	if role != anyRole {
		target = m.role(role).kubelet
	}
	for _, name := range values.Names() {
		m.setKubelet(target, name, kubeletSetting{values[name], from, flagLayer})
	}
}

func (m *Import) addPoolFlag(flag kubelet.Flag, from place, name bootstrap.Role) {
	if name == anyRole {
		m.notImported("--"+flag.Name, from,
			"it belongs to a pool, and the file does not say to which",
			"add "+flag.Value+" to that pool's labels or taints")
		return
	}
	role := m.role(name)
	if flag.Name == "node-labels" {
		for label := range strings.SplitSeq(flag.Value, ",") {
			if key, value, _ := strings.Cut(strings.TrimSpace(label), "="); isOneNodesLabel(key) {
				m.notImported("--node-labels: "+key, from, "it belongs to one node, and a pool's labels go to all of its nodes",
					"the kubelet sets the host name itself; for zone and region, set zones")
			} else if key != "" {
				role.labels[key] = value
			}
		}
		return
	}
	var taints []corev1.Taint
	if values, err := flag.Fields(); err != nil || json.Unmarshal([]byte(values["registerWithTaints"]), &taints) != nil {
		m.notImported("--"+flag.Name, from, "it is no list of taints", "list them under the pool's taints")
	}
	role.taints = lists.Union(role.taints, ownTaints(taints)...)
}
