package controlplane

import (
	"encoding/json"
	"slices"
	"strings"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

// changeable lists the fields of a ClusterConfiguration that a running cluster can take a change to.
var changeable = lists.Map(strings.Fields(`
	imageRepository certificateValidityPeriod dns.imageRepository dns.imageTag
	apiServer.extraArgs apiServer.extraVolumes apiServer.extraEnvs apiServer.certSANs
	controllerManager.extraArgs controllerManager.extraVolumes controllerManager.extraEnvs
	scheduler.extraArgs scheduler.extraVolumes scheduler.extraEnvs
	etcd.local.extraArgs etcd.local.extraEnvs etcd.local.imageRepository`),
	func(field string) []string { return strings.Split(field, ".") })

// Encryption is the API server's flag with encryptSecrets. Only the steps that look after its keys add it, and nothing removes it.
var Encryption = Arg{wellknown.EncryptionFlag, wellknown.EncryptionConfig}

// Update is a document with cluster.yaml's settings brought into it.
type Update struct {
	threeway.Sides
	// Merged is Live afterwards.
	Merged *kyaml.Node
}

// Changes lists the settings that the update changes.
func (u Update) Changes() []threeway.Difference { return threeway.Diff(u.Live, u.Merged) }

// Foreign lists the settings that are somebody else's, and stay. From is what cluster.yaml would give.
func (u Update) Foreign() []threeway.Difference {
	return lists.Filter(threeway.Diff(u.Wanted, u.Merged), func(d threeway.Difference) bool { return d.To != nil })
}

// Update brings wanted's changeable fields into the cluster's configuration. It removes only what before has, which was last applied.
func (c *Config) Update(before, wanted *Config) (update Update, err error) {
	for side, config := range map[**kyaml.Node]*Config{
		&update.Stock: EmptyConfig(), &update.Before: before, &update.Wanted: wanted, &update.Live: c,
	} {
		if *side, err = config.changeable(c); err != nil {
			return update, err
		}
	}
	update.Merged = update.Merge()
	for _, path := range changeable {
		value := threeway.At(update.Merged, path...)
		if len(threeway.Diff(threeway.At(update.Live, path...), value, path...)) == 0 {
			continue
		}
		if err := c.setChangeable(path, value); err != nil {
			return update, err
		}
	}
	return update, nil
}

// EmptyConfig returns a configuration that sets nothing.
func EmptyConfig() *Config { return &Config{tree: kyaml.NewMapRNode(nil)} }

// changeable returns those fields as kubeadm would store them, as far as the cluster's own configuration can hold them.
func (c *Config) changeable(cluster *Config) (*kyaml.Node, error) {
	typed, err := c.Decode()
	if err != nil {
		return nil, err
	}
	typed.APIServer.CertSANs = lists.Map(typed.APIServer.CertSANs, NormalSAN)
	typed.APIServer.ExtraArgs = slices.DeleteFunc(typed.APIServer.ExtraArgs, func(arg kubeadm.Arg) bool { return Arg(arg) == Encryption })
	whole, err := treeOf(typed)
	if err != nil {
		return nil, err
	}
	part := kyaml.NewMapRNode(nil)
	for _, path := range changeable {
		value := lookup(whole, path...)
		switch {
		case value == nil, path[0] == "etcd" && cluster.HasExternalEtcd():
		case slices.Contains([]string{"extraEnvs", "certificateValidityPeriod"}, path[len(path)-1]) && !cluster.IsCurrent():
		default:
			if err := set(part, value, path...); err != nil {
				return nil, err
			}
		}
	}
	return part.YNode(), nil
}

// HasExternalEtcd reports whether etcd is not kubeadm's.
func (c *Config) HasExternalEtcd() bool { return lookup(c.tree, "etcd", "external") != nil }

func (c *Config) setChangeable(path []string, value *kyaml.Node) error {
	parent, key := path[:len(path)-1], path[len(path)-1]
	if key == "extraArgs" {
		component := ComponentAt(path)
		var args Args
		if value != nil {
			args = argsIn(kyaml.NewRNode(value))
		}
		if slices.Contains(c.Args(component), Encryption) {
			args = append(args, Encryption)
		}
		return c.SetArgs(component, args)
	}
	if value == nil {
		remove(lookup(c.tree, parent...), key)
		return nil
	}
	return set(c.tree, kyaml.NewRNode(value).Copy(), path...)
}

// With returns the cluster's configuration with other's changeable fields in place of its own, and without [Encryption].
func (c *Config) With(other *Config) (*Config, error) {
	result := c.Copy()
	if err := result.Convert(); err != nil {
		return nil, err
	}
	if err := result.SetArgs(APIServer, nil); err != nil {
		return nil, err
	}
	fields, err := other.changeable(result)
	if err != nil {
		return nil, err
	}
	for _, path := range changeable {
		if err := result.setChangeable(path, threeway.At(fields, path...)); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// Fixed returns all other settings, with kubeadm's defaults, and without the release.
func (c *Config) Fixed() (Settings, error) {
	bare, err := c.With(EmptyConfig())
	if err != nil {
		return nil, err
	}
	typed, err := bare.Decode()
	if err != nil {
		return nil, err
	}
	typed.KubernetesVersion, typed.APIVersion, typed.Kind = "", "", ""
	data, err := json.Marshal(typed)
	return Flatten(data), err
}

// ComponentAt returns the component whose section of a ClusterConfiguration a path is in, or nothing.
func ComponentAt(path []string) Component {
	for _, component := range Components() {
		if len(path) > 1 && path[0] == component.Field()[0] {
			return component
		}
	}
	return ""
}
