package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// dropsV1beta3 is the release whose kubeadm no longer reads that API version.
const dropsV1beta3 = 37

// inClusterYAML is the fix for a refused flag that no repair could remove for good.
const inClusterYAML = "remove it from cluster.yaml and render again"

func argsField(component controlplane.Component) string {
	return strings.Join(component.Field(), ".") + ".extraArgs"
}

func configPlace(component controlplane.Component) string {
	return argsField(component) + " of " + controlplane.ConfigName
}

func (p *planner) checkControlPlane() error {
	if p.config != nil {
		p.checkConfigFormat()
		p.checkKubeadmGates()
	}
	p.checkProxyGates()
	for _, component := range controlplane.Components() {
		if err := p.checkComponent(component); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) checkConfigFormat() {
	api, check := p.config.Text("apiVersion"), checks.KubeadmConfigUnreadable
	if !p.afterFirst {
		check = check.As(bootstrap.SeverityWarning) // it is rewritten before kubeadm runs
	}
	if !p.config.IsCurrent() && p.minor >= dropsV1beta3 {
		p.addRepairedInCluster(check.Finding("apiVersion",
			fmt.Sprintf("is %s in %s, which kubeadm 1.37 does not read", api, controlplane.ConfigName),
			"convert it to v1beta4 with `kubeadm config migrate` of 1.35"))
	}
	shape := "a map"
	if p.config.IsCurrent() {
		shape = "a list of name and value"
	}
	for _, component := range controlplane.Components() {
		if p.config.Misshapen(component) {
			p.addRepairedInCluster(check.Finding("extraArgs",
				fmt.Sprintf("%s has the wrong shape for %s, so kubeadm cannot read it", configPlace(component), api),
				"write it as "+shape+", with each value in quotes"))
		}
	}
}

func (p *planner) checkKubeadmGates() {
	for _, set := range p.config.Gates() {
		refusal, refused := release.RefusedKubeadmGate(p.minor, set.Name, set.Value)
		if !refused {
			continue
		}
		r := refusedFlag{refusal}
		if finding := r.finding(checks.ControlPlaneFlagRemoved, "kubeadm", "featureGates of "+controlplane.ConfigName); r.Instead != "" {
			p.add(finding)
		} else {
			p.next.DropGate(set.Name)
			p.addRepairedInCluster(finding)
		}
	}
}

func (p *planner) checkProxyGates() {
	configMap, err := p.objects.ConfigMap("kube-system", "kube-proxy")
	if err != nil {
		return
	}
	var config struct{ FeatureGates map[string]bool }
	if err := yaml.Unmarshal([]byte(configMap.Data["config.conf"]), &config); err != nil {
		p.notChecked("kube-proxy", "its ConfigMap cannot be read, so its feature gates could not be checked", "")
	}
	for _, name := range slices.Sorted(maps.Keys(config.FeatureGates)) {
		for _, r := range refusedGate("kube-proxy", name, fmt.Sprint(config.FeatureGates[name]), p.minor) {
			p.add(r.finding(checks.ControlPlaneFlagRemoved, "kube-proxy", "ConfigMap kube-system/kube-proxy"))
		}
	}
}

func (p *planner) checkComponent(component controlplane.Component) error {
	var found placedRefusals
	collect := func(args controlplane.Args, place string) {
		for _, r := range refusedFlags(string(component), p.minor, args...) {
			found.add(r, place)
		}
	}
	collect(p.wanted.Args(component), "clusterConfiguration."+argsField(component)+" of cluster.yaml")
	if p.Templates != nil {
		// Each list that kubeadm's pod has is there, so that a JSON patch can append to it.
		name := string(component)
		container := corev1.Container{Name: name, Command: []string{name}, VolumeMounts: []corev1.VolumeMount{{}}}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{}}}}
		collect(controlplane.ArgsOf(patched(p, pod, name), name), "patches of cluster.yaml")
	}
	wanted := len(found)
	if p.config != nil {
		collect(p.config.Args(component), configPlace(component))
	}
	configured := len(found)
	for _, pod := range p.staticPods() {
		if pod.Component == component {
			// kubeadm drops the flags that it wrote itself.
			args := slices.DeleteFunc(pod.Args(), func(arg controlplane.Arg) bool {
				return strings.HasPrefix(arg.Name, "experimental-") && controlplane.IsStockFlag(component, arg)
			})
			for _, r := range removedFlags(string(component), p.minor, args...) {
				found.add(r, pod.place)
			}
		}
	}

	for i, s := range found {
		finding := s.finding(checks.ControlPlaneFlagRemoved, string(component), s.places...)
		switch {
		case i < wanted:
			finding.Fix = s.Fix(inClusterYAML)
			p.add(finding)
		case p.config == nil:
			finding.Fix = "kubeadm makes that file from " + configPlace(component) + ": " + finding.Fix
			p.add(finding)
		case i >= configured:
			finding.Severity = bootstrap.SeverityWarning
			finding.Fix = "kubeadm drops it, since " + controlplane.ConfigName + " does not hold it; do not put it back, by hand or with a patch"
			// That is how every control plane after the first looks, once the configuration is repaired.
			p.add(finding)
			p.repaired[finding] = p.afterFirst
		case s.Unknown:
			finding.Severity = bootstrap.SeverityWarning // the cluster may run a vendor's build that has it
			p.add(finding)
		case s.Instead != "":
			finding.Fix = s.Fix("remove it with `kubectl -n kube-system edit configmap kubeadm-config`")
			p.add(finding)
		default:
			finding.Fix = "remove it with `kubectl -n kube-system edit configmap kubeadm-config`"
			p.addRepairedInCluster(finding)
			if err := p.next.SetArgs(component, s.dropFrom(p.next.Args(component))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r refusedFlag) dropFrom(args controlplane.Args) controlplane.Args {
	if r.Item == "" {
		return args.Without(r.Flag)
	}
	return args.WithoutItem(r.Flag, r.Item)
}
