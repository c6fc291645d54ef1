package release

import (
	"cmp"
	"encoding/json"
	"math"
	"net/netip"
	"slices"
	"time"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/cpuset"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

type kubeletConfig = kubeletv1beta1.KubeletConfiguration

// CheckKubelet checks all of a node's KubeletConfiguration, as JSON, for what the kubelet of
// that release would refuse. A field that is not there has its default.
// kubeadm does not check them, and the kubelet's own validation cannot be imported alone.
func CheckKubelet(minor int, settings []byte) diag.Problems {
	if len(settings) == 0 {
		return nil
	}
	var config kubeletConfig
	if err := json.Unmarshal(settings, &config); err != nil {
		return diag.Problems{{Message: err.Error(), Fix: "correct the value"}}
	}
	found := validator(unknownFields(minor, "KubeletConfiguration", "", settings))
	found = append(found, unknownGates(minor, componentGates, settings)...)
	found.kubeletNumbers(minor, &config)
	found.kubeletChoices(minor, &config)
	found.kubeletResources(&config)
	found.kubeletCombinations(&config)
	return diag.Problems(found)
}

func (v *validator) kubeletNumbers(minor int, c *kubeletConfig) {
	const none, maxPort = math.MaxInt32, 65535
	for _, number := range []struct {
		field    string
		value    *int32
		min, max int32
	}{
		{"maxPods", &c.MaxPods, 0, none},
		{"podsPerCore", &c.PodsPerCore, 0, none},
		{"port", &c.Port, 0, maxPort},
		{"readOnlyPort", &c.ReadOnlyPort, 0, maxPort},
		{"healthzPort", c.HealthzPort, 0, maxPort},
		{"eventBurst", &c.EventBurst, 0, none},
		{"eventRecordQPS", c.EventRecordQPS, 0, none},
		{"kubeAPIBurst", &c.KubeAPIBurst, 0, none},
		{"kubeAPIQPS", c.KubeAPIQPS, 0, none},
		{"registryBurst", &c.RegistryBurst, 0, none},
		{"registryPullQPS", c.RegistryPullQPS, 0, none},
		{"nodeLeaseDurationSeconds", &c.NodeLeaseDurationSeconds, 0, none},
		{"nodeStatusMaxImages", c.NodeStatusMaxImages, -1, none},
		{"imageGCHighThresholdPercent", c.ImageGCHighThresholdPercent, 0, 100},
		{"imageGCLowThresholdPercent", c.ImageGCLowThresholdPercent, 0, 100},
		{"iptablesDropBit", c.IPTablesDropBit, 0, 31},
		{"iptablesMasqueradeBit", c.IPTablesMasqueradeBit, 0, 31},
		{"oomScoreAdj", c.OOMScoreAdj, -1000, 1000},
		{"maxParallelImagePulls", c.MaxParallelImagePulls, 1, none},
		{"containerLogMaxFiles", c.ContainerLogMaxFiles, 2, none},
		{"containerLogMaxWorkers", c.ContainerLogMaxWorkers, 1, none},
	} {
		switch {
		case number.value == nil || *number.value >= number.min && *number.value <= number.max:
		case number.max == none:
			v.add(number.field, "use %d or more", number.min)
		default:
			v.add(number.field, "use %d to %d", number.min, number.max)
		}
	}
	if c.MaxOpenFiles < 0 {
		v.add("maxOpenFiles", "use 0 or more")
	}
	if factor := c.MemoryThrottlingFactor; factor != nil && (*factor <= 0 || *factor > 1) {
		v.add("memoryThrottlingFactor", "use more than 0 and at most 1")
	}
	if c.RunOnce && minor >= 32 {
		v.add("runOnce", "remove it")
	}
	if interval := c.ContainerLogMonitorInterval; interval != nil && interval.Duration < 3*time.Second {
		v.add("containerLogMonitorInterval", "use 3s or more")
	}
	restart := c.CrashLoopBackOff.MaxContainerRestartPeriod
	if restart != nil && (restart.Duration < time.Second || restart.Duration > 5*time.Minute) {
		v.add("crashLoopBackOff.maxContainerRestartPeriod", "use 1s to 5m")
	}
	if period := c.CPUCFSQuotaPeriod; period != nil && (period.Duration < time.Millisecond || period.Duration > time.Second) {
		v.add("cpuCFSQuotaPeriod", "use 1ms to 1s")
	}
	if _, err := cpuset.Parse(c.ReservedSystemCPUs); err != nil {
		v.add("reservedSystemCPUs", "list CPUs by number, such as 0-1,4")
	}
	v.zeroOrAtLeast("shutdownGracePeriod", c.ShutdownGracePeriod.Duration, time.Second)
	v.zeroOrAtLeast("shutdownGracePeriodCriticalPods", c.ShutdownGracePeriodCriticalPods.Duration, time.Second)
	v.zeroOrAtLeast("imageMaximumGCAge", c.ImageMaximumGCAge.Duration, time.Second)
	v.zeroOrAtLeast("imageMinimumGCAge", c.ImageMinimumGCAge.Duration, 0)
	v.zeroOrAtLeast("syncFrequency", c.SyncFrequency.Duration, 0)
}

func (v *validator) kubeletChoices(minor int, c *kubeletConfig) {
	v.oneOf("authorization.mode", string(c.Authorization.Mode), "Webhook", "AlwaysAllow")
	v.oneOf("cgroupDriver", c.CgroupDriver, "systemd", "cgroupfs")
	v.oneOf("configMapAndSecretChangeDetectionStrategy", string(c.ConfigMapAndSecretChangeDetectionStrategy), "Get", "Cache", "Watch")
	v.oneOf("cpuManagerPolicy", c.CPUManagerPolicy, "none", "static")
	v.oneOf("hairpinMode", c.HairpinMode, "promiscuous-bridge", "hairpin-veth", "none")
	v.oneOf("imagePullCredentialsVerificationPolicy", string(c.ImagePullCredentialsVerificationPolicy),
		"NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify")
	v.oneOf("logging.format", c.Logging.Format, "text", "json")
	v.oneOf("memoryManagerPolicy", c.MemoryManagerPolicy, "None", "Static")
	v.oneOf("memoryReservationPolicy", string(c.MemoryReservationPolicy), "None", "TieredReservation")
	v.oneOf("tlsMinVersion", c.TLSMinVersion, "VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")
	v.oneOf("topologyManagerPolicy", c.TopologyManagerPolicy, "none", "best-effort", "restricted", "single-numa-node")
	v.oneOf("topologyManagerScope", c.TopologyManagerScope, "container", "pod")
	if minor >= 30 {
		v.oneOf("memorySwap.swapBehavior", c.MemorySwap.SwapBehavior, "NoSwap", "LimitedSwap")
	}
	for _, enforced := range c.EnforceNodeAllocatable {
		v.oneOf("enforceNodeAllocatable", enforced,
			"pods", "none", "system-reserved", "kube-reserved", "system-reserved-compressible", "kube-reserved-compressible")
	}
	if len(c.EnforceNodeAllocatable) > 1 && slices.Contains(c.EnforceNodeAllocatable, "none") {
		v.add("enforceNodeAllocatable", "list none alone")
	}
	for _, server := range c.ClusterDNS {
		if _, err := netip.ParseAddr(server); err != nil {
			v.add("clusterDNS", "list IP addresses")
		}
	}
}

// kubeletCombinations checks the fields that depend on others.
func (v *validator) kubeletCombinations(c *kubeletConfig) {
	v.imageThresholds(c)
	if c.ShutdownGracePeriodCriticalPods.Duration > c.ShutdownGracePeriod.Duration {
		v.add("shutdownGracePeriodCriticalPods", "keep it within shutdownGracePeriod, of which it is a part")
	}
	if len(c.ShutdownGracePeriodByPodPriority) > 0 && c.ShutdownGracePeriod.Duration > 0 {
		v.add("shutdownGracePeriodByPodPriority", "remove it or shutdownGracePeriod")
	}
	if c.SerializeImagePulls != nil && *c.SerializeImagePulls && c.MaxParallelImagePulls != nil && *c.MaxParallelImagePulls > 1 {
		v.add("maxParallelImagePulls", "set serializeImagePulls: false too")
	}
	if oldest := c.ImageMaximumGCAge.Duration; oldest > 0 && oldest <= cmp.Or(c.ImageMinimumGCAge.Duration, 2*time.Minute) {
		v.add("imageMaximumGCAge", "keep it above imageMinimumGCAge, which is 2m by default")
	}
	if c.SystemCgroups != "" && c.CgroupRoot == "" {
		v.add("systemCgroups", "set cgroupRoot too")
	}
	if slices.Contains(c.EnforceNodeAllocatable, "system-reserved") && c.SystemReservedCgroup == "" {
		v.add("enforceNodeAllocatable", "set systemReservedCgroup too")
	}
	if slices.Contains(c.EnforceNodeAllocatable, "kube-reserved") && c.KubeReservedCgroup == "" {
		v.add("enforceNodeAllocatable", "set kubeReservedCgroup too")
	}
	if c.CPUManagerPolicy == "static" && c.ReservedSystemCPUs == "" && c.KubeReserved["cpu"] == "" && c.SystemReserved["cpu"] == "" {
		v.add("cpuManagerPolicy", "reserve some CPU too, with kubeReserved, systemReserved or reservedSystemCPUs")
	}
	for _, signal := range evictionSignals {
		if _, soft := c.EvictionSoft[signal]; soft && c.EvictionSoftGracePeriod[signal] == "" {
			v.add("evictionSoft."+signal, "give it a time under evictionSoftGracePeriod too")
		}
	}
}

func (v *validator) imageThresholds(c *kubeletConfig) {
	low, high, field := int32(80), int32(85), "imageGCHighThresholdPercent"
	if c.ImageGCHighThresholdPercent != nil {
		high = *c.ImageGCHighThresholdPercent
	}
	if c.ImageGCLowThresholdPercent != nil {
		low, field = *c.ImageGCLowThresholdPercent, "imageGCLowThresholdPercent"
	}
	if low >= high {
		v.add(field, "keep imageGCLowThresholdPercent (%d) below imageGCHighThresholdPercent (%d)", low, high)
	}
}
