package upgrade

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

var errChangedMeanwhile = errors.New("it has changed since it was read; run the command again")

// Repairs is what must change before kubeadm runs.
type Repairs struct {
	// ConfigMaps holds the edits to kubeadm's configuration in the cluster.
	ConfigMaps []ConfigMapEdit
	// SkipSystemCheck says that the node stays on cgroup v1, which kubeadm's preflight refuses.
	SkipSystemCheck bool

	// config is what kubeadm-config then holds.
	config *controlplane.Config

	dropped []obstacle
	tidy    bool
}

// ConfigMapEdit replaces one key of a ConfigMap in kube-system.
type ConfigMapEdit struct {
	Name, Key string
	Old, New  []byte
}

// KubeadmConfigEdit returns the edit that turns the cluster's ClusterConfiguration into next, or none if they are the same.
func KubeadmConfigEdit(objects *kube.Snapshot, config, next *controlplane.Config) ([]ConfigMapEdit, error) {
	before, err := config.Marshal()
	if err != nil {
		return nil, err
	}
	after, err := next.Marshal()
	if err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	old, err := objects.KubeadmConfig()
	return []ConfigMapEdit{{"kubeadm-config", "ClusterConfiguration", old, after}}, err
}

// kubeletConfigEdit is KubeadmConfigEdit for the cluster-wide KubeletConfiguration.
func kubeletConfigEdit(objects *kube.Snapshot, config, next kubelet.Fields) ([]ConfigMapEdit, error) {
	if maps.Equal(config, next) {
		return nil, nil
	}
	old, err := objects.KubeletConfig()
	return []ConfigMapEdit{{"kubelet-config", "kubelet", old, next.YAML()}}, err
}

func (p *planner) finishRepairs() error {
	if p.Repairs.config = p.next; p.following {
		return nil
	}
	edits, err := kubeletConfigEdit(p.objects, p.kubeletConfig, p.nextKubelet)
	if p.Repairs.ConfigMaps = edits; err != nil || p.config == nil {
		return err
	}
	edits, err = KubeadmConfigEdit(p.objects, p.config, p.next)
	p.Repairs.ConfigMaps = append(p.Repairs.ConfigMaps, edits...)
	return err
}

// Write makes the edit, unless somebody else has made one since the ConfigMap was read.
func (e ConfigMapEdit) Write(ctx context.Context, client *kube.Client, gate *change.Gate) error {
	what := "edit ConfigMap kube-system/" + e.Name
	if keys := e.keys(); len(keys) > 0 {
		what += " (" + strings.Join(keys, ", ") + ")"
	}
	return gate.Do(what, func() error {
		configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
		configMap, err := configMaps.Get(ctx, e.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if configMap.Data[e.Key] != string(e.Old) {
			return errChangedMeanwhile
		}
		configMap.Data[e.Key] = string(e.New)
		_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
		return err
	})
}

// keys names what is on the lines that go and come. Values stay out, since a flag may hold a secret.
func (e ConfigMapEdit) keys() []string {
	var keys []string
	before, after := strings.Split(string(e.Old), "\n"), strings.Split(string(e.New), "\n")
	for _, line := range slices.Concat(before, after) {
		key, value, isField := strings.Cut(strings.TrimLeft(line, " -"), ":")
		if key == "name" {
			key = strings.TrimSpace(value)
		}
		if isField && key != "value" && slices.Contains(before, line) != slices.Contains(after, line) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// KubeletFlags returns the node's command line as the target release needs it.
func (r Repairs) KubeletFlags(line *kubelet.CommandLine, node bootstrap.Node) (_ *kubelet.CommandLine, err error) {
	if r.tidy {
		if line, err = line.WithTidyKubeadmFlags(); err != nil {
			return nil, err
		}
	}
	for _, o := range r.dropped {
		if line, err = withoutObstacle(line, o); err != nil {
			return nil, err
		}
	}
	return Pin(line, node, true)
}

// Pin gives a kubelet the flags that tie it to its VM, its address and, if asked for, the drop-ins. A drop-in folder of the user's stays in use.
func Pin(line *kubelet.CommandLine, node bootstrap.Node, dropIns bool) (_ *kubelet.CommandLine, err error) {
	wanted := controlplane.Args{{Name: "cloud-provider", Value: "external"}, {Name: "provider-id", Value: node.ProviderID}, {Name: "node-ip", Value: node.NodeIP()}}
	if dropIns {
		wanted = wanted.With("config-dir", line.Value("config-dir", host.DropInDir))
	}
	for _, flag := range wanted {
		if line.Value(flag.Name, "") == flag.Value {
			continue
		}
		if line, err = line.With(flag.Name, flag.Value); err != nil {
			return nil, err
		}
	}
	return line, nil
}

func withoutObstacle(line *kubelet.CommandLine, o obstacle) (*kubelet.CommandLine, error) {
	if o.item == "" {
		return line.Without(o.flag)
	}
	return WithoutGate(line, o.item)
}

// WithoutGate takes one feature gate off a kubelet's command line. Repeated flags add up, so they become one.
func WithoutGate(line *kubelet.CommandLine, gate string) (*kubelet.CommandLine, error) {
	var lists []string
	for _, flag := range line.Flags {
		if flag.Name == flagGates {
			lists = append(lists, flag.Value)
		}
	}
	switch all := strings.Join(lists, ","); controlplane.DropItem(all, gate) {
	case all:
		return line, nil
	case "":
		return line.Without(flagGates)
	default:
		return line.With(flagGates, strings.ReplaceAll(controlplane.DropItem(all, gate), " ", ""))
	}
}
