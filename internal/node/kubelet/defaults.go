package kubelet

import (
	"maps"
	"slices"
)

// defaults holds what every supported kubelet takes for a field that nothing sets. Any other field is then zero.
var defaults = Fields{
	"address":                                    `"0.0.0.0"`,
	"authentication.anonymous.enabled":           `false`,
	"authentication.webhook.cacheTTL":            `"2m0s"`,
	"authentication.webhook.enabled":             `true`,
	"authorization.mode":                         `"Webhook"`,
	"authorization.webhook.cacheAuthorizedTTL":   `"5m0s"`,
	"authorization.webhook.cacheUnauthorizedTTL": `"30s"`,
	"cgroupDriver":                               `"cgroupfs"`,
	"cgroupsPerQOS":                              `true`,
	"configMapAndSecretChangeDetectionStrategy":  `"Watch"`,
	"containerLogMaxFiles":                       `5`,
	"containerLogMaxSize":                        `"10Mi"`,
	"containerRuntimeEndpoint":                   `"unix:///run/containerd/containerd.sock"`,
	"contentType":                                `"application/vnd.kubernetes.protobuf"`,
	"cpuCFSQuota":                                `true`,
	"cpuCFSQuotaPeriod":                          `"100ms"`,
	"cpuManagerPolicy":                           `"none"`,
	"cpuManagerReconcilePeriod":                  `"10s"`,
	"enableControllerAttachDetach":               `true`,
	"enableDebugFlagsHandler":                    `true`,
	"enableDebuggingHandlers":                    `true`,
	"enableProfilingHandler":                     `true`,
	"enableServer":                               `true`,
	"enableSystemLogHandler":                     `true`,
	"enforceNodeAllocatable":                     `["pods"]`,
	"eventBurst":                                 `100`,
	"eventRecordQPS":                             `50`,
	"evictionPressureTransitionPeriod":           `"5m0s"`,
	"failSwapOn":                                 `true`,
	"fileCheckFrequency":                         `"20s"`,
	"hairpinMode":                                `"promiscuous-bridge"`,
	"healthzBindAddress":                         `"127.0.0.1"`,
	"healthzPort":                                `10248`,
	"httpCheckFrequency":                         `"20s"`,
	"imageGCHighThresholdPercent":                `85`,
	"imageGCLowThresholdPercent":                 `80`,
	"imageMinimumGCAge":                          `"2m0s"`,
	"iptablesDropBit":                            `15`,
	"iptablesMasqueradeBit":                      `14`,
	"kubeAPIBurst":                               `100`,
	"kubeAPIQPS":                                 `50`,
	"localStorageCapacityIsolation":              `true`,
	"logging.flushFrequency":                     `"5s"`,
	"logging.format":                             `"text"`,
	"logging.verbosity":                          `0`,
	"makeIPTablesUtilChains":                     `true`,
	"maxOpenFiles":                               `1000000`,
	"maxPods":                                    `110`,
	"memoryManagerPolicy":                        `"None"`,
	"nodeLeaseDurationSeconds":                   `40`,
	"nodeStatusMaxImages":                        `50`,
	"nodeStatusReportFrequency":                  `"5m0s"`,
	"nodeStatusUpdateFrequency":                  `"10s"`,
	"oomScoreAdj":                                `-999`,
	"podPidsLimit":                               `-1`,
	"port":                                       `10250`,
	"registerNode":                               `true`,
	"registryBurst":                              `10`,
	"registryPullQPS":                            `5`,
	"resolvConf":                                 `"/etc/resolv.conf"`,
	"runtimeRequestTimeout":                      `"2m0s"`,
	"seccompDefault":                             `false`,
	"serializeImagePulls":                        `true`,
	"streamingConnectionIdleTimeout":             `"4h0m0s"`,
	"syncFrequency":                              `"1m0s"`,
	"topologyManagerPolicy":                      `"none"`,
	"topologyManagerScope":                       `"container"`,
	"volumePluginDir":                            `"/usr/libexec/kubernetes/kubelet-plugins/volume/exec/"`,
	"volumeStatsAggPeriod":                       `"1m0s"`,
}

// evictionDefaults apply only while the configuration file is read: no drop-in brings them back.
var evictionDefaults = Fields{
	"evictionHard.imagefs.available":  `"15%"`,
	"evictionHard.imagefs.inodesFree": `"5%"`,
	"evictionHard.memory.available":   `"100Mi"`,
	"evictionHard.nodefs.available":   `"10%"`,
	"evictionHard.nodefs.inodesFree":  `"5%"`,
}

// CgroupV1Fails is the release from which failCgroupV1 is true by default.
const CgroupV1Fails = 35

// defaultsWithoutFile are the older, open defaults of a kubelet that has no --config.
var defaultsWithoutFile = Fields{
	"authentication.anonymous.enabled": `true`,
	"authentication.webhook.enabled":   `false`,
	"authorization.mode":               `"AlwaysAllow"`,
	"readOnlyPort":                     `10255`,
}

// defaults returns the defaults, two of which follow other fields.
func (s Settings) defaults() Fields {
	given := maps.Clone(defaults)
	if update := s["nodeStatusUpdateFrequency"].Value; !update.isZero() {
		given["nodeStatusReportFrequency"] = update
	}
	if pulls := s["maxParallelImagePulls"].Value; !pulls.isZero() && pulls != "1" {
		given["serializeImagePulls"] = "false"
	}
	return given
}

// meansDefault reports whether the kubelet puts a field's default in place of this value.
func meansDefault(name string, value Value) bool {
	_, has := defaults[name]
	return has && value != "[]" && (value.Unset() || value.isZero() && !schema()[name].pointer)
}

// filledIn lists fields whose default depends on the kubelet's version or on the machine. Only /configz can tell them.
var filledIn = []string{
	"cgroupRoot", "containerLogMaxWorkers", "containerLogMonitorInterval", "crashLoopBackOff", "failCgroupV1",
	"imagePullCredentialsVerificationPolicy", "imageServiceEndpoint", "logging.options", "memoryReservationPolicy",
	"memoryThrottlingFactor", "podLogsDir", "tlsCertFile", "tlsPrivateKeyFile",
}

// leftToKubelet reports whether a field is one of those, and this value does not set it.
func leftToKubelet(name string, value Value) bool {
	unset := value.Unset() || value.isZero() && !schema()[name].pointer
	return unset && slices.ContainsFunc(filledIn, func(field string) bool { return Within(name, field) })
}
