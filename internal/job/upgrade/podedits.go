package upgrade

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/patches"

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
		stock := &corev1.Pod{ObjectMeta: pod.Pod.ObjectMeta, Spec: *controlplane.StockPod(name, &pod.Pod.Spec, extra)}
		stock.Spec.Containers[0].Command, stock.Spec.Containers[0].Args = []string{name}, nil
		next := patched(p, stock, name)
		configured = append(configured, controlplane.ArgsOf(next, name)...)

		for _, arg := range pod.Args() {
			// kubeadm's own value gives way to a configured one, so to have it is an edit too.
			stays := slices.Contains(configured, arg) || controlplane.IsStockFlag(pod.Component, arg) && !p.config.Args(pod.Component).Has(arg.Name)
			if !stays && len(removedFlags(name, p.minor, arg)) == 0 && arg != (controlplane.Arg{Name: "cloud-provider", Value: "vsphere"}) {
				message := fmt.Sprintf("is %s in %s, which kubeadm writes anew from %s",
					controlplane.Shown(arg.Name, arg.Value), pod.place, configPlace(pod.Component))
				p.add(checks.EditWillBeLost.Finding("--"+arg.Name, message, controlplane.KeepArg(pod.Component, arg)))
			}
		}
		if edits, names := controlplane.LostInPod(name, &pod.Pod.Spec, &next.Spec); len(names) > 0 {
			message := fmt.Sprintf("has its own %s in %s, which kubeadm writes anew", strings.Join(names, ", "), pod.place)
			p.add(checks.EditWillBeLost.Finding(name, message, controlplane.KeepInStaticPod(name, edits)))
		}
	}
}

func (p *planner) findAddonEdits() {
	const resets = "kubeadm puts its own template back, which drops the edits to "
	if proxy := p.objects.DaemonSet("kube-system", "kube-proxy"); proxy != nil && len(proxy.Spec.Template.Spec.Containers) > 0 {
		live := &proxy.Spec.Template.Spec
		_, names := controlplane.LostInPod(proxy.Name, live, controlplane.StockPod(proxy.Name, live, nil))
		if len(names) > 0 && !p.unmanaged("proxy") {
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
	stock.Spec.Template.Spec = *controlplane.StockPod(dns.Name, live, nil)
	edits, names := controlplane.LostInPod(dns.Name, live, &patched(p, stock, patches.CoreDNSDeployment).Spec.Template.Spec)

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
		p.add(checks.EditWillBeLost.Finding(dns.Name, resets+strings.Join(names, ", "), controlplane.KeepInCoreDNS(edits, names)))
	}
}

func (p *planner) unmanaged(addon string) bool {
	return p.config != nil && p.config.Text(addon, "disabled") == "true"
}
