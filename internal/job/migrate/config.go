package migrate

import (
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	flagProvider = "cloud-provider"
	flagConfig   = "cloud-config"
	fieldGates   = "featureGates"

	inTree   = "vsphere"
	external = "external"
)

// components are in the order in which they restart: the controller manager gives up its lease when the API server goes.
var components = []controlplane.Component{controlplane.APIServer, controlplane.ControllerManager, controlplane.Scheduler}

// withoutInTree returns a component's flags as the external provider needs them.
func withoutInTree(component controlplane.Component, args controlplane.Args) controlplane.Args {
	switch {
	case component == controlplane.APIServer:
		args = args.Without(flagProvider) // from 1.33 on it refuses even external
	case args.Value(flagProvider) == inTree:
		args = args.With(flagProvider, external)
	}
	args = args.Without(flagConfig).Without("external-cloud-volume-plugin")
	for _, gate := range controlplane.InTreeGates {
		args = args.WithoutItem(controlplane.GatesFlag, gate)
	}
	return args
}

// ConfigEdits takes the in-tree provider out of what kubeadm keeps in the cluster, so that no join or upgrade brings it back.
func ConfigEdits(objects *kube.Snapshot) ([]controlplane.ConfigMapEdit, error) {
	config, err := controlplane.ReadConfig(objects)
	if err != nil {
		return nil, err
	}
	next := config.Copy()
	for _, component := range components {
		args := config.Args(component)
		next.Unmount(component, args.Value(flagConfig))
		if err := next.SetArgs(component, withoutInTree(component, args)); err != nil {
			return nil, err
		}
	}
	edits, err := config.EditTo(next)
	if err != nil {
		return nil, err
	}

	old, err := objects.KubeletConfig()
	if err != nil {
		return nil, err
	}
	edited, err := withoutInTreeGates(old)
	if err == nil && !slices.Equal(edited, old) {
		edits = append(edits, controlplane.KubeletConfigEdit(old, edited))
	}
	return edits, err
}

// withoutInTreeGates edits a KubeletConfiguration as a tree, which keeps its comments and the fields of other releases.
func withoutInTreeGates(text []byte) ([]byte, error) {
	fields, _, err := kubelet.ParseFields(text)
	if err != nil {
		return nil, err
	}
	gates := fields.Below(fieldGates).Names()
	others := slices.DeleteFunc(slices.Clone(gates), isInTreeGate)
	if len(others) == len(gates) {
		return text, nil
	}
	tree, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, err
	}
	for _, gate := range controlplane.InTreeGates {
		if err := tree.PipeE(kyaml.Lookup(fieldGates), kyaml.Clear(gate)); err != nil {
			return nil, err
		}
	}
	if len(others) == 0 {
		if err := tree.PipeE(kyaml.Clear(fieldGates)); err != nil {
			return nil, err
		}
	}
	return toyaml.Edited(tree.Document())
}

// isInTreeGate takes the path of a kubelet's field.
func isInTreeGate(field string) bool {
	gate, isGate := strings.CutPrefix(field, fieldGates+".")
	return isGate && slices.Contains(controlplane.InTreeGates, gate)
}
