// Package crosscheck judges what only the finished files show, with every patch applied:
// whether the kubeadm files, the addons and the target release agree.
package crosscheck

import (
	"slices"
	"strings"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Run judges a plan's kubeadm files and its built addons.
func Run(plan *bootstrap.Plan, set *templates.Set, objects []*manifest.Object) (bootstrap.Findings, error) {
	config, err := decode[kubeadm.ClusterConfiguration](set.ClusterConfiguration)
	if err != nil {
		return nil, err
	}
	files := controlPlaneFiles(set)
	flags := controlPlaneFlags(config, files)
	kubeletDirs, err := csiKubeletDirs(plan.Cluster, set, objects)
	if err != nil {
		return nil, err
	}
	ranges := newPodRanges(plan.Cluster, flags[release.ControllerManager].all())
	return slices.Concat(
		refusedFlags(plan.Cluster.Minor(), flags), podSubnetsSmall(plan, ranges),
		secondPodNetwork(plan.Cluster, objects), podNetworks(ranges, objects), kubeletDirs,
		pathsNotMounted(config, files, flags), secretsInFiles(files),
	), nil
}

// flagsOf reads kubeadm's arguments as the program will: kubeadm joins name and value with =.
func flagsOf(args []kubeadm.Arg) []release.Flag {
	var flags []release.Flag
	for _, arg := range args {
		name, value, _ := strings.Cut(arg.Name+"="+arg.Value, "=")
		flags = append(flags, release.Flag{Name: name, Value: value})
	}
	return flags
}

// lastValue returns the value that counts, or the empty string.
func lastValue(flags []release.Flag, name string) (value string) {
	for _, flag := range flags {
		if strings.ReplaceAll(flag.Name, "_", "-") == name {
			value = flag.Value
		}
	}
	return value
}

// decode reads the first document of a rendered file.
func decode[T any](text string) (value T, err error) {
	err = yaml.Unmarshal([]byte(text), &value)
	return value, err
}
