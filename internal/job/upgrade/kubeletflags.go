package upgrade

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	kubeletConfigName = "ConfigMap kube-system/" + wellknown.KubeletConfigMap
	gatesField        = "featureGates"
	providerIDField   = "providerID"
	// runtimeEndpointField is one that kubeadm keeps for each node apart.
	runtimeEndpointField = "containerRuntimeEndpoint"
	// readsKubeadmFlags is the release whose kubeadm begins to read and rewrite kubeadm-flags.env.
	readsKubeadmFlags = 34
)

func (p *planner) checkKubelet(node *Files) {
	if node.Kubelet == nil {
		p.notChecked(node.subject(kubelet.Unit), "the copy holds none of the kubelet's files, so its flags and settings were not checked", "")
		return
	}
	for _, finding := range node.Kubelet.Findings() {
		// A copy may lack a file by chance.
		if finding.Severity == bootstrap.SeverityError && !node.live {
			finding.Severity = bootstrap.SeverityWarning
		}
		switch folder := node.Flag("config-dir").Value; {
		case finding.Check == checks.KubeletConfigDirUnused.ID && (folder == "" || folder == host.DropInDir && node.Kubelet.DropInDir != ""):
			p.addRepaired(finding)
		case finding.Check != checks.KubeletSettingHidden.ID:
			p.add(finding)
		}
	}
	p.checkKubeadmFlags(node)

	var found placedRefusals
	for _, flag := range node.Kubelet.CommandLine.Flags {
		for _, r := range refusedFlags(kubeletProgram, p.minor, controlplane.Arg{Name: flag.Name, Value: flag.Value}) {
			found.add(r, fileOn(node.Name, flag.Source))
		}
	}
	for _, layer := range append([]kubelet.Layer{node.Kubelet.File}, node.Kubelet.DropIns...) {
		// kubeadm writes the one file anew from kubelet-config, and this tool the other from cluster.yaml.
		if layer.Path == host.KubeletConfig && p.kubeletConfig != nil || layer.Path == host.PoolDropIn && p.pool(node.Name).Name != "" {
			continue
		}
		for _, r := range p.refusedGates(layer.Fields) {
			p.add(r.finding(checks.KubeletFlagRemoved, kubeletProgram, fileOn(node.Name, layer.Path)))
		}
	}
	for _, placed := range found {
		finding := placed.finding(checks.KubeletFlagRemoved, kubeletProgram, placed.places...)
		if _, err := withoutRefused(node.Kubelet.CommandLine, placed.refusedFlag); err != nil || placed.Instead != "" {
			p.add(finding)
			continue
		}
		p.Repairs.dropped = append(p.Repairs.dropped, placed.refusedFlag)
		p.addRepaired(finding)
	}
}

// checkKubeletConfig looks at the settings that kubeadm hands to every node.
func (p *planner) checkKubeletConfig() {
	// Some releases of kubeadm uploaded the first node's patches with the rest.
	if id := p.kubeletConfig[providerIDField]; !id.Unset() && id.Text() != "" {
		p.add(checks.ProviderIDWrong.As(bootstrap.SeverityWarning).Finding(providerIDField,
			fmt.Sprintf("is %s in %s, which kubeadm hands to every node: one that registers without --provider-id is bound to that VM",
				id.Text(), kubeletConfigName),
			"remove it with `kubectl -n kube-system edit configmap kubelet-config`, and give each kubelet its own --provider-id"))
	}
	wanted := p.refusedGates(p.wantedKubelet)
	for _, r := range p.refusedGates(p.kubeletConfig) {
		if !slices.Contains(wanted, r) {
			delete(p.nextKubelet, gatesField+"."+r.Item)
			p.addRepairedInCluster(r.finding(checks.KubeletFlagRemoved, kubeletProgram, kubeletConfigName))
		}
	}
	if p.Templates != nil {
		for _, pool := range p.Cluster.Pools {
			wanted = append(wanted, p.refusedGates(dropInFields(p.Templates.Pools[pool.Name]))...)
		}
	}
	for _, r := range wanted {
		finding := r.finding(checks.KubeletFlagRemoved, kubeletProgram, "cluster.yaml")
		finding.Fix = inClusterYAML
		p.add(finding)
	}
}

func (p *planner) refusedGates(fields kubelet.Fields) (found []refusedFlag) {
	for _, name := range fields.Names() {
		if gate, ok := strings.CutPrefix(name, gatesField+"."); ok && !fields[name].Unset() {
			found = append(found, refusedGate(kubeletProgram, gate, fields[name].Text(), p.minor)...)
		}
	}
	return found
}

func (p *planner) checkKubeadmFlags(node *Files) {
	if node.kubeadmFlags == nil && !node.live {
		return
	}
	// kubeadm reads the file whether or not the unit uses it, which is another check's finding.
	given := lists.Map(kubelet.KubeadmFlags(node.kubeadmFlags), kubelet.Flag.String)
	problem := kubeadmFlagsProblem(node.kubeadmFlags, given, p.minor)
	if problem == "" {
		return
	}
	check := checks.KubeadmFlagsUnreadable
	if p.minor < readsKubeadmFlags {
		check = check.As(bootstrap.SeverityWarning)
	}
	finding := check.Finding(host.KubeletFlagsEnv,
		fmt.Sprintf("%s %s. From 1.34 on kubeadm rewrites the file in an upgrade, and then stops or changes the kubelet's flags",
			fileOn(node.Name, host.KubeletFlagsEnv), problem),
		`make it one line of UTF-8 with no comment: KUBELET_KUBEADM_ARGS="--flag=value ..."`)
	if _, err := node.Kubelet.CommandLine.WithTidyKubeadmFlags(); err != nil {
		finding.Fix += "; " + err.Error() + ": " + diag.Fix(err)
		p.add(finding)
		return
	}
	p.Repairs.tidy = true
	p.addRepaired(finding)
}

// kubeadmFlagsProblem reads the file as kubeadm does, and says why that does not give the flags that systemd reads.
func kubeadmFlagsProblem(content []byte, given []string, minor int) string {
	text, assigned := strings.CutPrefix(strings.TrimSpace(string(content)), "KUBELET_KUBEADM_ARGS=")
	var read []string
	for words := strings.Fields(strings.Trim(text, `"`)); len(words) > 0; words = words[1:] {
		flag := words[0]
		if !strings.Contains(flag, "=") {
			if len(words) == 1 {
				break
			}
			words = words[1:]
			flag += "=" + words[0]
		}
		name, value, _ := strings.Cut(flag, "=")
		read = append(read, strings.ReplaceAll(name, "_", "-")+"="+value)
	}

	switch {
	case content == nil:
		return "does not exist"
	case assigned && slices.Equal(read, given) && (len(read) > 0 || minor != readsKubeadmFlags):
		return ""
	case bytes.IndexByte(content, 0) >= 0:
		return "is UTF-16 text"
	case bytes.HasPrefix(content, []byte("\ufeff")):
		return "starts with a byte order mark (BOM)"
	case slices.ContainsFunc(strings.Fields(string(content)), func(word string) bool { return word[0] == '#' || word[0] == ';' }):
		return "holds a comment"
	case !assigned:
		return "does not start with KUBELET_KUBEADM_ARGS="
	case strings.HasPrefix(text, "'"):
		return "uses single quotes"
	case len(read)+len(given) == 0:
		return "holds no flag"
	}
	for i, flag := range given {
		if i >= len(read) || read[i] != flag {
			name, _, _ := strings.Cut(flag, "=")
			return "has " + name + " in a form that kubeadm misreads: it knows only --flag=value, on one line and without quotes"
		}
	}
	return "holds more than the one variable"
}
