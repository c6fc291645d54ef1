package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/patches"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// findStaticPodEdits reports what a control plane's manifests hold beyond kubeadm's configuration and patches.
func (p *planner) findStaticPodEdits() {
	if p.config == nil {
		return
	}
	for _, pod := range p.staticPods() {
		name := string(pod.Component)
		configured := slices.Concat(p.config.Args(pod.Component), p.next.Args(pod.Component))
		extra := slices.Concat(p.next.Names(pod.Component, "extraVolumes"), p.next.Names(pod.Component, "extraEnvs"))
		if p.inTree {
			extra = append(extra, pod.VolumeAt(pod.Args().Value("cloud-config"))) // nobody wants that one kept
		}
		stock := &corev1.Pod{ObjectMeta: pod.Pod.ObjectMeta, Spec: *stockPod(name, &pod.Pod.Spec, extra)}
		stock.Spec.Containers[0].Command, stock.Spec.Containers[0].Args = []string{name}, nil
		next := patched(p, stock, name)
		configured = append(configured, argsOf(next, name)...)

		for _, arg := range pod.Args() {
			// kubeadm's own value gives way to a configured one, so to have it is an edit too.
			stays := slices.Contains(configured, arg) || isStockFlag(pod.Component, arg) && !p.config.Args(pod.Component).Has(arg.Name)
			if !stays && len(removedFlags(name, p.minor, arg)) == 0 && arg != (controlplane.Arg{Name: "cloud-provider", Value: "vsphere"}) {
				message := fmt.Sprintf("is %s in %s, which kubeadm writes anew from %s",
					shown(arg.Name, arg.Value), pod.place, configPlace(pod.Component))
				p.add(checks.EditWillBeLost.Finding("--"+arg.Name, message, keepArg(pod.Component, arg)))
			}
		}
		if edits, names := lostInPod(name, &pod.Pod.Spec, &next.Spec); len(names) > 0 {
			message := fmt.Sprintf("has its own %s in %s, which kubeadm writes anew", strings.Join(names, ", "), pod.place)
			p.add(checks.EditWillBeLost.Finding(name, message, keepInStaticPod(name, edits)))
		}
	}
}

func (p *planner) findAddonEdits() {
	const resets = "kubeadm puts its own template back, which drops the edits to "
	if proxy := p.objects.DaemonSet("kube-system", "kube-proxy"); proxy != nil && len(proxy.Spec.Template.Spec.Containers) > 0 {
		live := &proxy.Spec.Template.Spec
		if _, names := lostInPod(proxy.Name, live, stockPod(proxy.Name, live, nil)); len(names) > 0 && !p.unmanaged("proxy") {
			p.add(checks.EditWillBeLost.Finding(proxy.Name, resets+strings.Join(names, ", "),
				"make them again afterwards, or take kube-proxy out of kubeadm's hands with `proxy: {disabled: true}` in "+controlplane.ConfigName))
		}
	}

	dns := p.objects.Deployment("kube-system", "coredns")
	p.reportUnread("coredns", p.objects.Unread(kube.Deployments), "edits to CoreDNS")
	if dns == nil || p.unmanaged("dns") {
		return
	}
	live := &dns.Spec.Template.Spec
	stock := dns.DeepCopy()
	stock.Spec.Template.Spec = *stockPod(dns.Name, live, nil)
	edits, names := lostInPod(dns.Name, live, &patched(p, stock, patches.CoreDNSDeployment).Spec.Template.Spec)

	// The tool's own patch brings that one toleration back.
	all := len(edits.Tolerations)
	edits.Tolerations = slices.DeleteFunc(edits.Tolerations, func(t corev1.Toleration) bool { return t.Key == kube.TaintUninitialized })
	if _, err := p.objects.ConfigMap(kube.Namespace, kube.NodeIDsName); len(edits.Tolerations) < all && p.Templates == nil && err != nil {
		p.add(checks.EditWillBeLost.Finding(dns.Name,
			resets+"tolerations: CoreDNS no longer tolerates "+kube.TaintUninitialized+", and waits for the cloud provider",
			"upgrade with `kubeadm-vsphere upgrade apply`, whose patch keeps that toleration; cluster.yaml needs no line for it"))
	}
	if len(edits.Tolerations) == 0 {
		names = slices.DeleteFunc(names, func(name string) bool { return name == "tolerations" })
	}
	if len(names) > 0 {
		p.add(checks.EditWillBeLost.Finding(dns.Name, resets+strings.Join(names, ", "), keepInCoreDNS(edits, names)))
	}
}

func (p *planner) unmanaged(addon string) bool {
	return p.config != nil && p.config.Text(addon, "disabled") == "true"
}

// podPatch is a strategic merge patch of a PodSpec. A PodSpec itself would say `containers: null`, which deletes them.
type podPatch struct {
	Containers []containerPatch `json:"containers,omitempty"`
	corev1.PodSpec
}

type containerPatch struct {
	corev1.Container
	Resources *resourcesPatch `json:"resources,omitempty"`
}

// resourcesPatch replaces them whole, since a merge would bring back a limit that was removed.
type resourcesPatch struct {
	Directive string `json:"$patch"`
	corev1.ResourceRequirements
}

// lostInPod returns what live has and next lacks, as a patch, and the names of those fields.
func lostInPod(name string, live, next *corev1.PodSpec) (edits podPatch, names []string) {
	from, to := mainContainer(live, name), mainContainer(next, name)
	container := containerPatch{Container: corev1.Container{Name: from.Name}}
	containerName := func(c corev1.Container) string { return c.Name }

	resources := changed(&names, "resources", from.Resources, to.Resources)
	if len(names) > 0 {
		container.Resources = &resourcesPatch{"replace", resources}
	}
	container.Env = missing(&names, "env", from.Env, to.Env, func(v corev1.EnvVar) string { return v.Name + "=" + v.Value })
	container.VolumeMounts = missing(&names, "volumeMounts", from.VolumeMounts, to.VolumeMounts,
		func(m corev1.VolumeMount) string { return m.MountPath })
	for i, variable := range container.Env {
		container.Env[i].Value = shown(variable.Name, variable.Value)
	}
	if len(names) > 0 {
		edits.Containers = []containerPatch{container}
	}
	// Another container's own variables and flags may hold secrets, so only its name and image are shown.
	for _, other := range missing(&names, "containers", live.Containers, next.Containers, containerName) {
		edits.Containers = append(edits.Containers, containerPatch{Container: corev1.Container{Name: other.Name, Image: other.Image}})
	}
	edits.Volumes = missing(&names, "volumes", live.Volumes, next.Volumes, func(v corev1.Volume) string { return v.Name })
	for i, volume := range edits.Volumes {
		edits.Volumes[i] = shownVolume(volume)
	}
	edits.Tolerations = missing(&names, "tolerations", live.Tolerations, next.Tolerations, func(t corev1.Toleration) string {
		return cmp.Or(map[string]string{wellknown.MasterRole: kube.LabelControlPlane}[t.Key], t.Key) + string(t.Effect)
	})
	edits.NodeSelector = changed(&names, "nodeSelector", live.NodeSelector, next.NodeSelector)
	edits.Affinity = changed(&names, "affinity", live.Affinity, next.Affinity)
	edits.TopologySpreadConstraints = changed(&names, "topologySpreadConstraints",
		live.TopologySpreadConstraints, next.TopologySpreadConstraints)
	edits.HostAliases = changed(&names, "hostAliases", live.HostAliases, next.HostAliases)
	edits.ImagePullSecrets = changed(&names, "imagePullSecrets", live.ImagePullSecrets, next.ImagePullSecrets)
	edits.PriorityClassName = changed(&names, "priorityClassName", live.PriorityClassName, next.PriorityClassName)
	edits.DNSPolicy = changed(&names, "dnsPolicy", live.DNSPolicy, next.DNSPolicy)
	edits.HostNetwork = changed(&names, "hostNetwork", live.HostNetwork, next.HostNetwork)
	return edits, names
}

// changed returns a value that is set and would not stay, and notes its name.
func changed[T any](names *[]string, name string, live, next T) (none T) {
	if equality.Semantic.DeepEqual(live, none) || equality.Semantic.DeepEqual(live, next) {
		return none
	}
	*names = append(*names, name)
	return live
}

// missing returns the elements of live that next lacks, and notes the name if there are any.
func missing[T any](names *[]string, name string, live, next []T, key func(T) string) []T {
	gone := slices.DeleteFunc(slices.Clone(live), func(element T) bool {
		return slices.ContainsFunc(next, func(other T) bool { return key(other) == key(element) })
	})
	return changed(names, name, gone, nil)
}

// shown keeps what may be a secret out of a finding. The name is a flag's or a variable's, or a dotted path that ends in one.
func shown(name, value string) string {
	for _, list := range []string{".extraArgs.", ".extraEnvs."} {
		if _, own, found := strings.Cut(name, list); found {
			return redact.Value(own, value)
		}
	}
	return redact.Value(name, value)
}

// shownVolume hides secrets among a volume's free-form options.
func shownVolume(volume corev1.Volume) corev1.Volume {
	volume = *volume.DeepCopy()
	var options map[string]string
	if volume.CSI != nil {
		options = volume.CSI.VolumeAttributes
	} else if volume.FlexVolume != nil {
		options = volume.FlexVolume.Options
	}
	for name, value := range options {
		options[name] = redact.Value(name, value)
	}
	return volume
}
