package rollout

import (
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// allowlist holds the fields that the agent takes from the API server: capacity, eviction, images, logs and timing.
// None names a path, a socket or an address, turns a feature gate, or touches authentication or a pod's confinement.
var allowlist = []string{
	"configMapAndSecretChangeDetectionStrategy",
	"containerLogMaxFiles", "containerLogMaxSize", "containerLogMaxWorkers", "containerLogMonitorInterval",
	"cpuCFSQuota", "cpuCFSQuotaPeriod", "cpuManagerPolicy", "cpuManagerPolicyOptions", "cpuManagerReconcilePeriod",
	"crashLoopBackOff", "eventBurst", "eventRecordQPS",
	"evictionHard", "evictionMaxPodGracePeriod", "evictionMinimumReclaim", "evictionPressureTransitionPeriod",
	"evictionSoft", "evictionSoftGracePeriod",
	"failSwapOn", "fileCheckFrequency",
	"imageGCHighThresholdPercent", "imageGCLowThresholdPercent", "imageMaximumGCAge", "imageMinimumGCAge",
	"kubeAPIBurst", "kubeAPIQPS", "kubeReserved",
	"logging.flushFrequency", "logging.format", "logging.verbosity",
	"maxOpenFiles", "maxParallelImagePulls", "maxPods",
	"memoryManagerPolicy", "memorySwap", "memoryThrottlingFactor", "mergeDefaultEvictionSettings",
	"nodeLeaseDurationSeconds", "nodeStatusMaxImages", "nodeStatusReportFrequency", "nodeStatusUpdateFrequency",
	"podPidsLimit", "podsPerCore", "qosReserved", "registryBurst", "registryPullQPS", "reservedMemory", "reservedSystemCPUs",
	"runtimeRequestTimeout", "serializeImagePulls",
	"shutdownGracePeriod", "shutdownGracePeriodByPodPriority", "shutdownGracePeriodCriticalPods",
	"singleProcessOOMKill", "syncFrequency", "systemReserved",
	"topologyManagerPolicy", "topologyManagerPolicyOptions", "topologyManagerScope", "volumeStatsAggPeriod",
}

func allowed(name string) bool {
	return slices.ContainsFunc(allowlist, func(field string) bool { return kubelet.Within(name, field) })
}

// split divides fields into those that the agent takes and the rest.
func split(fields kubelet.Fields) (taken, rest kubelet.Fields) {
	taken, rest = maps.Clone(fields), maps.Clone(fields)
	maps.DeleteFunc(taken, func(name string, _ kubelet.Value) bool { return !allowed(name) })
	maps.DeleteFunc(rest, func(name string, _ kubelet.Value) bool { return allowed(name) })
	return taken, rest
}
