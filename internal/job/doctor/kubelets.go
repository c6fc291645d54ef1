package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Agents is what the nodes' kubelet agents report.
type Agents struct {
	// Findings are those of `kubelet status`.
	Findings bootstrap.Findings
	// Faulty holds the Nodes that those findings name as failed or overruled.
	Faulty map[string]bool
	// Applied holds, by Node, the cluster's and then the pool's settings of the revision that it has applied.
	Applied map[string][]kubelet.Fields
}

func (d *diagnosis) checkKubelets() {
	for _, finding := range d.agents.Findings {
		switch finding.Check {
		case checks.KubeletSettingHidden.ID:
		case checks.KubeletRevisionFailed.ID:
			finding.Severity = bootstrap.SeverityWarning // the agent has put the last good settings back
		default:
			continue
		}
		d.add(finding)
	}
	pools := d.declaredSettings()
	// differing holds the nodes by how they differ from cluster.yaml, which is often the same for a whole pool.
	differing := map[string][]string{}
	for _, n := range d.nodes {
		if d.agents.Faulty[n.Name] || n.dead() {
			continue
		}
		if unmet := unmetSettings(n.Node, d.agents.Applied[n.Name]); unmet != "" {
			d.add(checks.KubeletSettingHidden.As(bootstrap.SeverityError).Finding(n.Name,
				"has applied its kubelet revision, but a flag or a later file hides a part of it: "+unmet,
				"run `kubeadm-vsphere kubelet explain` on the node, which names it; remove it there and restart the kubelet"))
		} else if unmet := unmetSettings(n.Node, pools[d.poolOf(n)]); unmet != "" {
			differing[unmet] = append(differing[unmet], n.Name)
		}
	}
	for _, unmet := range slices.Sorted(maps.Keys(differing)) {
		d.add(checks.KubeletSettingHidden.Finding(term.List(differing[unmet]),
			"a kubelet setting of cluster.yaml is not in effect, since a flag or file hides it or it has not reached the node: "+unmet,
			"`kubeadm-vsphere kubelet explain` on the node names what sets it; `kubelet rollout` or `kubelet apply` brings a change there"))
	}
}

// declaredSettings returns each pool's layers of kubelet settings. What cannot be rendered is for `check` to report.
func (d *diagnosis) declaredSettings() map[string][]kubelet.Fields {
	if d.declared == nil {
		return nil
	}
	clusterWide, dropIns, err := templates.Kubelet(d.declared)
	if err != nil {
		d.notChecked("kubelet", err, "whether the Nodes show the kubelet settings of cluster.yaml")
		return nil
	}
	shared, _, _ := kubelet.ParseFields([]byte(clusterWide))
	pools := map[string][]kubelet.Fields{}
	for pool, dropIn := range dropIns {
		own, _, _ := kubelet.ParseFields([]byte(dropIn))
		pools[pool] = []kubelet.Fields{shared, own}
	}
	return pools
}

func (d *diagnosis) poolOf(n *node) string {
	if d.declared != nil && n.vm != nil && n.vm.inFolders {
		if pool := d.declaredPool(n.vm.Name); pool != nil {
			return pool.Name
		}
	}
	return n.Labels[templates.PoolLabel]
}

// unmetSettings compares a Node's status with the settings that it can show, or returns nothing. Later layers win.
func unmetSettings(node *corev1.Node, layers []kubelet.Fields) string {
	value := func(name string) (last string) {
		for _, layer := range layers {
			if found, set := layer[name]; set {
				last = found.Text()
			}
		}
		return last
	}
	var unmet []string
	capacity, allocatable := node.Status.Capacity, node.Status.Allocatable
	maxPods, _ := strconv.ParseInt(value("maxPods"), 10, 64)
	wanted := maxPods
	if perCore, _ := strconv.ParseInt(value("podsPerCore"), 10, 64); perCore > 0 {
		wanted = min(maxPods, perCore*capacity.Cpu().Value())
	}
	if pods := capacity.Pods().Value(); wanted > 0 && pods > 0 && pods != wanted {
		unmet = append(unmet, fmt.Sprintf("maxPods is %d, and the Node has room for %d pods", maxPods, pods))
	}
	// Eviction thresholds and huge pages hold back more, so only too little proves anything.
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		free, known := allocatable[name]
		if !known || free.IsZero() || name == corev1.ResourceCPU && value("reservedSystemCPUs") != "" {
			continue
		}
		held := capacity[name].DeepCopy()
		held.Sub(free)
		forKube, _ := resource.ParseQuantity(value("kubeReserved." + string(name)))
		reserved, _ := resource.ParseQuantity(value("systemReserved." + string(name)))
		reserved.Add(forKube)
		if held.Sign() >= 0 && held.Cmp(reserved) < 0 {
			unmet = append(unmet,
				fmt.Sprintf("kubeReserved and systemReserved ask for %s of %s, and the Node holds back %s", &reserved, name, &held))
		}
	}
	return strings.Join(unmet, "; ")
}
