// Package reconfigure brings cluster.yaml's settings to a running control plane, and to kube-proxy and CoreDNS.
//
// Each comparison has four sides: what kubeadm makes without our settings, with those last applied, with today's, and what is there.
// So only what we set is ever removed, and anybody else's edit stays, or is named before it is overwritten.
package reconfigure

import (
	"fmt"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// The subjects of a change, besides the components.
const (
	CertSANs      = "certSANs"
	KubeVIP       = "kube-vip"
	KubeadmConfig = "kubeadm-config"
	KubeProxy     = controlplane.KubeProxy
	CoreDNS       = controlplane.CoreDNS
)

// Change lists what differs in one subject, a setting to a line. It shows no secret.
type Change = controlplane.Change

// Changes has each subject once.
type Changes []Change

// Add appends the lines that a subject lacks so far.
func (c *Changes) Add(subject string, lines ...string) {
	if len(lines) == 0 {
		return
	}
	at := slices.IndexFunc(*c, func(change Change) bool { return change.Subject == subject })
	if at < 0 {
		at, *c = len(*c), append(*c, Change{Subject: subject})
	}
	(*c)[at].Lines = lists.Union((*c)[at].Lines, lists.Map(lines, term.Line)...)
}

// Join adds all of other.
func (c *Changes) Join(other Changes) {
	for _, change := range other {
		c.Add(change.Subject, change.Lines...)
	}
}

// describe words a difference alike for a pod and for kubeadm-config, so that one setting gives one line.
func describe(d threeway.Difference) string {
	if d.Path[len(d.Path)-1] == wellknown.FilesAnnotation {
		return newFiles
	}
	name, from, to := nameOf(d.Path), valueOf(d.Path, d.From), valueOf(d.Path, d.To)
	switch {
	case d.From == nil:
		return "add " + assigned(name, to)
	case d.To == nil:
		return "remove " + assigned(name, from)
	}
	return changed(name, from, to)
}

const newFiles = "restart with the changed controlPlane.files"

func changed(name, from, to string) string {
	if from == to { // secrets, or values that are not shown
		return "change " + name
	}
	return fmt.Sprintf("change %s from %s to %s", name, from, to)
}

func assigned(name, value string) string {
	if value == "" {
		return name
	}
	return name + "=" + value
}

// listAndKey returns the last two parts of a path.
func listAndKey(path []string) (list, key string) {
	padded := append([]string{""}, path...)
	return padded[len(padded)-2], padded[len(padded)-1]
}

func nameOf(path []string) string {
	switch list, key := listAndKey(path); list {
	case "extraArgs":
		return "--" + key
	case "command", "args":
		if !strings.HasPrefix(key, "-") {
			return "a word of the command" // it may be a whole script
		}
		return key
	case "extraEnvs", "env":
		return "the variable " + key
	case "extraVolumes", "volumes":
		return "the volume " + key
	case "volumeMounts":
		return "the mount " + key
	case "containers", "initContainers":
		return "the container " + key
	case "tolerations":
		return "the toleration " + key
	case "certSANs":
		return key
	}
	// What is in a container is named from there on.
	if at := slices.Index(path, "containers"); at >= 0 {
		path = path[at+2:]
	}
	return strings.Join(path, ".")
}

// valueOf is empty for a value that is not shown.
func valueOf(path []string, node *kyaml.Node) string {
	list, key := listAndKey(path)
	switch {
	case node == nil:
		return ""
	case list == "extraArgs", list == "extraEnvs", list == "env", threeway.IsCommandLine(list):
		shown := func(arg controlplane.Arg) string { return redact.Value(arg.Name, arg.Value) }
		return strings.Join(lists.Map(namedValues(path, node), shown), " ")
	case node.Kind == kyaml.ScalarNode && node.ShortTag() == kyaml.NodeTagNull, node.Value == "" && node.Kind == kyaml.ScalarNode:
		return "unset"
	case node.Kind == kyaml.ScalarNode && key == "image":
		return node.Value
	case node.Kind == kyaml.ScalarNode:
		return redact.Value(key, node.Value)
	case slices.Contains([]string{"extraVolumes", "volumes", "volumeMounts", "containers", "initContainers", "tolerations", "certSANs"}, list):
		return ""
	}
	return redact.Value(key, threeway.Text(node))
}

// namedValues reads the flags or variables of a difference.
func namedValues(path []string, node *kyaml.Node) controlplane.Args {
	if list, _ := listAndKey(path); threeway.IsCommandLine(list) {
		return controlplane.ParseArgs(lists.Map(node.Content, threeway.Text))
	}
	return lists.Map(node.Content, func(element *kyaml.Node) controlplane.Arg {
		return controlplane.Arg{Name: threeway.Text(threeway.At(element, "name")), Value: threeway.Text(threeway.At(element, "value"))}
	})
}
