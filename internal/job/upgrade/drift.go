package upgrade

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Drift is a setting that one of kubeadm's ConfigMaps has otherwise than cluster.yaml. Its values are fit to print.
type Drift struct{ ConfigMap, Name, Have, Want string }

func (d Drift) String() string { return d.Name + " from " + d.Have + " to " + d.Want }

// findDrift reports each setting in which kubeadm's ConfigMaps, once repaired, still differ from cluster.yaml.
func (p *planner) findDrift() error {
	if p.Templates == nil || p.inTree {
		return nil // migrate will change them first
	}
	p.findKubeletDrift()
	if err := p.findProxyDrift(); err != nil || p.next == nil {
		return err
	}
	have, err := p.clusterSettings(p.next)
	if err != nil {
		return err
	}
	want, err := p.clusterSettings(p.wanted)
	if err != nil {
		return err
	}
	p.reportDrift("kubeadm-config", have, want)
	return p.findCarried(have)
}

func (p *planner) findCarried(next controlplane.Settings) error {
	now, err := p.clusterSettings(p.config)
	if err != nil {
		return err
	}
	for _, name := range now.Unlike(next) {
		if now[name] != reported && next[name] != reported {
			p.Carried = append(p.Carried, Drift{"kubeadm-config", name, now.ShownOrUnset(name), next.ShownOrUnset(name)})
		}
	}
	return nil
}

// clusterSettings leaves out the release, and marks the flags that have a finding of their own.
func (p *planner) clusterSettings(config *controlplane.Config) (controlplane.Settings, error) {
	typed, err := config.Decode()
	if err != nil {
		return nil, err
	}
	typed.KubernetesVersion = ""
	typed.APIServer.CertSANs = slices.Sorted(slices.Values(config.SANs()))
	// The steps that look after its keys speak for this flag.
	isEncryption := func(arg kubeadm.Arg) bool { return controlplane.Arg(arg) == controlplane.Encryption }
	typed.APIServer.ExtraArgs = slices.DeleteFunc(typed.APIServer.ExtraArgs, isEncryption)
	all := settingsOf(typed)
	for _, component := range controlplane.Components() {
		for _, arg := range config.Args(component) {
			if len(removedFlags(string(component), p.minor, arg)) > 0 {
				all[argsField(component)+"."+arg.Name] = reported
			}
		}
	}
	return all, nil
}

func (p *planner) findKubeletDrift() {
	if p.nextKubelet == nil {
		return
	}
	for _, name := range slices.Concat(p.nextKubelet.Names(), p.wantedKubelet.Names()) {
		stored, wanted := p.nextKubelet[name], p.wantedKubelet[name]
		switch {
		case stored == wanted, kubelet.IsKubeadmDefault(name, stored) && kubelet.IsKubeadmDefault(name, wanted):
		case stored.Unset() && kubelet.KubeadmDrops(wanted):
		case wanted.Unset() && (kubelet.KubeadmDerives(name, stored) || name == runtimeEndpointField):
		case name == providerIDField, len(p.refusedGates(kubelet.Fields{name: stored})) > 0: // each has a finding of its own
		default:
			p.addDrift(wellknown.KubeletConfigMap, name, kubelet.Shown(name, stored).String(), kubelet.Shown(name, wanted).String())
		}
	}
}

func (p *planner) findProxyDrift() error {
	configMap, err := p.objects.ConfigMap("kube-system", "kube-proxy")
	if err != nil {
		if p.Templates.KubeProxyConfiguration != "" {
			p.reportUnread("kube-proxy", err, "cluster.yaml's kubeProxy")
		}
		return nil
	}
	var stored, wanted kubeproxy.KubeProxyConfiguration
	if yaml.Unmarshal([]byte(configMap.Data["config.conf"]), &stored) != nil {
		p.notChecked("kube-proxy", "its ConfigMap cannot be read, so cluster.yaml's kubeProxy could not be checked", "")
		return nil
	}
	if err := yaml.Unmarshal([]byte(p.Templates.KubeProxyConfiguration), &wanted); err != nil {
		return err
	}
	// kubeadm fills these in.
	wanted.BindAddress = cmp.Or(wanted.BindAddress, stored.BindAddress)
	wanted.ClusterCIDR = cmp.Or(wanted.ClusterCIDR, stored.ClusterCIDR)
	wanted.ClientConnection.Kubeconfig = cmp.Or(wanted.ClientConnection.Kubeconfig, stored.ClientConnection.Kubeconfig)
	// No mode means iptables, which kubeadm writes out from 1.37 on.
	if cmp.Or(wanted.Mode, controlplane.DefaultProxyMode) == cmp.Or(stored.Mode, controlplane.DefaultProxyMode) {
		wanted.Mode = stored.Mode
	}
	p.reportDrift("kube-proxy", settingsOf(stored), settingsOf(wanted))
	return nil
}

func (p *planner) reportDrift(configMap string, have, want controlplane.Settings) {
	for _, name := range have.Unlike(want) {
		if have[name] != reported && want[name] != reported {
			p.addDrift(configMap, name, have.ShownOrUnset(name), want.ShownOrUnset(name))
		}
	}
}

func (p *planner) addDrift(configMap, name, have, want string) {
	if drift := (Drift{configMap, name, have, want}); !slices.Contains(p.Drift, drift) {
		p.Drift = append(p.Drift, drift)
	}
	fix := "`kubeadm-vsphere plan` says whether `up` changes it, or which lines of cluster.yaml keep it"
	if configMap == wellknown.KubeletConfigMap {
		fix = "make cluster.yaml agree, or make the change with `kubectl -n kube-system edit configmap " + configMap + "` before the upgrade"
	}
	p.add(checks.Drift.Finding(name,
		fmt.Sprintf("is %s by cluster.yaml and %s in ConfigMap kube-system/%s, which kubeadm goes by; the upgrade does not change it",
			want, have, configMap),
		fix))
}

// reported stands for a value that another finding is about.
const reported = "\x00"

// settingsOf leaves out the document's type, which cluster.yaml does not set.
func settingsOf[T any](document T) controlplane.Settings {
	data, _ := json.Marshal(document) // API types always encode
	all := controlplane.Flatten(data)
	delete(all, "apiVersion")
	delete(all, "kind")
	return all
}
