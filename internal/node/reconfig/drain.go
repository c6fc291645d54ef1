package reconfig

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// stateFiles are the kubelet's records of pinned CPUs and memory, with the fields that each depends on, its policy first.
// The kubelet does not start while a record contradicts them.
var stateFiles = []struct {
	name   string
	fields []string
}{
	{"cpu_manager_state", []string{
		"cpuManagerPolicy", "cpuManagerPolicyOptions", "reservedSystemCPUs", "kubeReserved.cpu", "systemReserved.cpu",
	}},
	{"memory_manager_state", []string{"memoryManagerPolicy", "reservedMemory"}},
}

func (p *Plan) discardStateIf(drained bool) {
	if !drained {
		return
	}
	for _, file := range stateFiles {
		if slices.ContainsFunc(file.fields, p.changes) {
			p.staleState = append(p.staleState, kubelet.File{Path: path.Join(p.after.RootDir(), file.name), Absent: true})
		}
	}
	p.Findings = slices.DeleteFunc(p.Findings, func(f bootstrap.Finding) bool { return f.Check == checks.KubeletDrainAdvised.ID })
}

const (
	contradictsState = "may contradict the kubelet's record of pinned CPUs and memory; it then does not start, and the change is undone"
	mayEvict         = "can make the kubelet evict or reject pods that run now"
	newPodsOnly      = "does not reach pods that run now"
	losesPods        = "can make the kubelet lose track of pods that run now"
)

var drainReasons = map[string]string{
	"cpuManagerPolicy": contradictsState, "cpuManagerPolicyOptions": contradictsState, "reservedSystemCPUs": contradictsState,
	"memoryManagerPolicy": contradictsState, "reservedMemory": contradictsState,

	"evictionHard": mayEvict, "evictionSoft": mayEvict, "kubeReserved": mayEvict, "systemReserved": mayEvict, "maxPods": mayEvict,
	"podsPerCore": mayEvict, "topologyManagerPolicy": mayEvict, "topologyManagerPolicyOptions": mayEvict, "topologyManagerScope": mayEvict,

	"clusterDNS": newPodsOnly, "clusterDomain": newPodsOnly, "cpuCFSQuota": newPodsOnly, "cpuCFSQuotaPeriod": newPodsOnly,
	"memorySwap.swapBehavior": newPodsOnly, "podPidsLimit": newPodsOnly, "resolvConf": newPodsOnly, "seccompDefault": newPodsOnly,
	"singleProcessOOMKill": newPodsOnly,

	"cgroupDriver": losesPods, "cgroupRoot": losesPods, "cgroupsPerQOS": losesPods, "containerRuntimeEndpoint": losesPods,
	"podLogsDir": losesPods, "staticPodPath": losesPods, "userNamespaces.idsPerPod": losesPods,
}

// DrainReason says why a difference calls for a drain. It is empty if it does not.
func (d SettingChange) DrainReason() string {
	if d.Name == "maxPods" {
		from, _ := strconv.Atoi(d.From.Text())
		if to, _ := strconv.Atoi(d.To.Text()); to >= from {
			return ""
		}
	}
	return drainReasons[kubelet.MapOf(d.Name)]
}

func (p *Plan) drainAdvice() (findings bootstrap.Findings) {
	for _, difference := range p.Differences {
		if reason := difference.DrainReason(); reason != "" {
			findings = append(findings, checks.KubeletDrainAdvised.Finding(kubelet.MapOf(difference.Name),
				"this change "+reason, "drain the node first, and pass --drained"))
		}
	}
	return kubelet.FirstOfEachSubject(findings)
}

// NeedsDrain reports whether a change cannot be made under running pods. after holds the settings that it leads to.
func (d SettingChange) NeedsDrain(after kubelet.Fields) bool {
	for _, file := range stateFiles {
		policy := file.fields[0]
		pins := !strings.EqualFold(after[policy].Text(), "none")
		if d.Name == policy || pins && slices.ContainsFunc(file.fields, func(field string) bool { return kubelet.Within(d.Name, field) }) {
			return true
		}
	}
	return d.DrainReason() == losesPods
}

// ConcernsState reports whether a change calls for a drain only because of the record of pinned CPUs and memory.
func (d SettingChange) ConcernsState() bool { return d.DrainReason() == contradictsState }
