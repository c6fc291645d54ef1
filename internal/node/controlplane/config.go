package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// ConfigName says where a cluster keeps its ClusterConfiguration.
const ConfigName = "ConfigMap kube-system/kubeadm-config"

const currentAPI = "kubeadm.k8s.io/v1beta4"

// Config is a ClusterConfiguration of any API version. kubeadm's own types know only the newest.
type Config struct {
	tree *kyaml.RNode
	// source is the text that it was parsed from.
	source []byte
}

// ParseConfig reads a ClusterConfiguration, or the part of one that cluster.yaml holds.
func ParseConfig(name string, text []byte) (*Config, error) {
	tree, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	return &Config{tree, text}, nil
}

// Copy returns a Config that can be edited on its own.
func (c *Config) Copy() *Config { return &Config{c.tree.Copy(), c.source} }

// Marshal returns the YAML.
func (c *Config) Marshal() ([]byte, error) { return encode(c.tree) }

// Text returns the scalar at a path, or the empty string.
func (c *Config) Text(path ...string) string { return text(c.tree, path...) }

// Version is the cluster's release, or nil.
func (c *Config) Version() *version.Version {
	parsed, _ := version.ParseGeneric(c.Text("kubernetesVersion"))
	return parsed
}

// SetVersion changes the cluster's release.
func (c *Config) SetVersion(release string) error {
	return set(c.tree, kyaml.NewStringRNode(release), "kubernetesVersion")
}

// IsCurrent reports whether the API version is v1beta4 or later, in which extraArgs is a list.
func (c *Config) IsCurrent() bool {
	return !slices.Contains([]string{"v1beta1", "v1beta2", "v1beta3"}, strings.TrimPrefix(c.Text("apiVersion"), "kubeadm.k8s.io/"))
}

func (c *Config) field(component Component, name string) *kyaml.RNode {
	return lookup(c.tree, append(component.Field(), name)...)
}

// Args reads a component's extraArgs in either shape.
func (c *Config) Args(component Component) Args { return argsIn(c.field(component, "extraArgs")) }

// argsIn reads a list of name and value, or a map.
func argsIn(extra *kyaml.RNode) (args Args) {
	if extra == nil {
		return nil
	}
	for i, node := range extra.Content() {
		switch {
		case extra.YNode().Kind == kyaml.SequenceNode:
			args = append(args, Arg{text(kyaml.NewRNode(node), "name"), text(kyaml.NewRNode(node), "value")})
		case i%2 == 1:
			args = append(args, Arg{extra.Content()[i-1].Value, node.Value})
		}
	}
	return args
}

// Misshapen reports whether kubeadm cannot read a component's extraArgs: for the shape of the other API version, say, or a bare number.
func (c *Config) Misshapen(component Component) bool {
	extra := c.field(component, "extraArgs")
	switch {
	case extra == nil:
		return false
	case c.IsCurrent():
		return decodeAsKubeadm(extra, &Args{}) != nil
	}
	return decodeAsKubeadm(extra, &map[string]string{}) != nil
}

// argsAreReadable reports whether [Config.Args] reads all that a component's extraArgs says.
func (c *Config) argsAreReadable(component Component) bool {
	extra := c.field(component, "extraArgs")
	if extra == nil {
		return true
	}
	list, asList := decode[Args](extra)
	_, asMap := decode[map[string]string](extra)
	return asList == nil && !list.Has("") || asMap == nil
}

// Decode returns what kubeadm makes of the configuration, with its defaults, once it is converted.
func (c *Config) Decode() (*kubeadm.ClusterConfiguration, error) {
	converted, typed := c.Copy(), &kubeadm.ClusterConfiguration{}
	if err := converted.Convert(); err != nil {
		return nil, err
	}
	if err := decodeAsKubeadm(converted.tree, typed); err != nil {
		return nil, err
	}
	kubeadm.SetDefaults_ClusterConfiguration(typed)
	return typed, nil
}

// SetArgs replaces a component's extraArgs, in the shape of the API version.
func (c *Config) SetArgs(component Component, args Args) error {
	if slices.Equal(args, c.Args(component)) && !c.Misshapen(component) {
		return nil
	}
	if !c.argsAreReadable(component) {
		return fmt.Errorf("%s.extraArgs is neither a list of name and value nor a map", strings.Join(component.Field(), "."))
	}
	if len(args) == 0 {
		remove(lookup(c.tree, component.Field()...), "extraArgs")
		return nil
	}
	extra, err := treeOf(args)
	if !c.IsCurrent() {
		byName := map[string]string{}
		for _, arg := range args {
			if _, repeated := byName[arg.Name]; repeated {
				return fmt.Errorf("%s has --%s twice, which %s cannot hold: convert %s to %s",
					component, arg.Name, c.Text("apiVersion"), ConfigName, currentAPI)
			}
			byName[arg.Name] = arg.Value
		}
		extra, err = treeOf(byName)
	}
	if err != nil {
		return err
	}
	return set(c.tree, extra, append(component.Field(), "extraArgs")...)
}

// Convert rewrites an older API version as v1beta4, and gives every extraArgs that version's shape.
func (c *Config) Convert() error {
	if !c.IsCurrent() {
		// These moved out of the ClusterConfiguration, or lost their meaning.
		remove(lookup(c.tree, "apiServer"), "timeoutForControlPlane")
		remove(lookup(c.tree, "dns"), "type")
		remove(c.tree, "useHyperKubeImage")
		c.tree.SetApiVersion(currentAPI)
	}
	for _, component := range Components() {
		if err := c.SetArgs(component, c.Args(component)); err != nil {
			return err
		}
	}
	return nil
}

// Names lists the names in a component's extraVolumes or extraEnvs.
func (c *Config) Names(component Component, list string) []string {
	var names []string
	if found := c.field(component, list); found != nil {
		for _, element := range found.Content() {
			names = append(names, text(kyaml.NewRNode(element), "name"))
		}
	}
	return names
}

// Unmount drops the extra volume that gives a component a file, by the path that the component sees.
func (c *Config) Unmount(component Component, file string) {
	if file != "" {
		dropElements(c.field(component, "extraVolumes"), "mountPath", file)
	}
}

// Gates lists kubeadm's own feature gates.
func (c *Config) Gates() Args { return argsIn(lookup(c.tree, "featureGates")) }

// DropGate removes one of kubeadm's own feature gates.
func (c *Config) DropGate(name string) { remove(lookup(c.tree, "featureGates"), name) }
