package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// knob is one setting as a flag and as YAML. Each %d is a digit from 2 to 9, each %t is true or false.
type knob struct{ flag, yaml string }

var knobs = []knob{
	{"--allowed-unsafe-sysctls=net.a%d", "allowedUnsafeSysctls: [net.b%d]"},
	{"--authentication-token-webhook-cache-ttl=%dm", "authentication: {webhook: {cacheTTL: %d0s}}"},
	{"--authorization-webhook-cache-authorized-ttl=%dm", "authorization: {webhook: {cacheAuthorizedTTL: %d0s}}"},
	{"--authorization-webhook-cache-unauthorized-ttl=%dm", "authorization: {webhook: {cacheUnauthorizedTTL: %d0s}}"},
	{"--cluster-dns=192.0.2.%d,192.0.2.1%d", "clusterDNS: [192.0.2.2%d]"},
	{"--cluster-domain=flag%d.test", "clusterDomain: file%d.test"},
	{"--container-log-max-files=%d", "containerLogMaxFiles: 1%d"},
	{"--container-log-max-size=%dMi", "containerLogMaxSize: 1%dMi"},
	{"--contention-profiling=%t", "enableContentionProfiling: %t"},
	{"--cpu-cfs-quota=%t", "cpuCFSQuota: %t"},
	{"--cpu-manager-reconcile-period=%ds", "cpuManagerReconcilePeriod: 1%ds"},
	{"--enable-controller-attach-detach=%t", "enableControllerAttachDetach: %t"},
	{"--event-burst=%d", "eventBurst: 1%d"},
	{"--event-qps=%d", "eventRecordQPS: 0"},
	{"--eviction-hard=memory.available<%dMi, pid.available<%d", "evictionHard: {nodefs.available: %dMi}"},
	{"--eviction-hard=imagefs.available<%dMi", "evictionHard: {memory.available: 1%dMi}"},
	{"--eviction-max-pod-grace-period=%d", "evictionMaxPodGracePeriod: 1%d"},
	{"--eviction-minimum-reclaim=memory.available=%dMi", "evictionMinimumReclaim: {nodefs.available: %dMi}"},
	{"--eviction-pressure-transition-period=%dm", "evictionPressureTransitionPeriod: 0s"},
	{"--eviction-soft-grace-period=memory.available=%dm", "evictionSoftGracePeriod: {nodefs.available: %ds}"},
	{"--feature-gates=MemoryQoS=%t", "featureGates: {MemoryQoS: %t, QOSReserved: %t}"},
	{"--file-check-frequency=%ds", "fileCheckFrequency: 1%ds"},
	{"--hairpin-mode=none", "hairpinMode: hairpin-veth"},
	{"--healthz-port=1100%d", "healthzPort: 1200%d"},
	{"--http-check-frequency=%ds", "httpCheckFrequency: 1%ds"},
	{"--image-gc-high-threshold=9%d", "imageGCHighThresholdPercent: 8%d"},
	{"--image-gc-low-threshold=%d", "imageGCLowThresholdPercent: 1%d"},
	{"--kernel-memcg-notification=%t", "kernelMemcgNotification: %t"},
	{"--kube-api-burst=%d", "kubeAPIBurst: 0"},
	{"--kube-api-content-type=application/json", "contentType: application/yaml"},
	{"--kube-api-qps=%d", "kubeAPIQPS: 1%d"},
	{"--kube-reserved=cpu=%dm", "kubeReserved: {memory: %dMi}"},
	{"--local-storage-capacity-isolation=%t", "localStorageCapacityIsolation: %t"},
	{"--log-flush-frequency=%ds", "logging: {flushFrequency: 1%ds}"},
	{"--make-iptables-util-chains=%t", "makeIPTablesUtilChains: %t"},
	{"--max-open-files=%d000", "maxOpenFiles: 1%d000"},
	{"--max_pods=%d0", "maxPods: 1%d0"},
	{"--minimum-image-ttl-duration=%dm", "imageMinimumGCAge: %dh"},
	{"--node-status-max-images=%d", "nodeStatusMaxImages: 1%d"},
	{"--node-status-update-frequency=%ds", "nodeStatusUpdateFrequency: 1%ds"},
	{"--oom-score-adj=%d", "oomScoreAdj: 1%d"},
	{"--pod-cidr=10.%d.0.0/24", "podCIDR: 10.1%d.0.0/24"},
	{"--pod-manifest-path=/pods%d", "staticPodPath: pods%d"},
	{"--pod-max-pids=%d000", "podPidsLimit: 1%d000"},
	{"--pods-per-core=%d", "podsPerCore: 1%d"},
	{"--provider-id=vsphere://flag %d", "providerID: vsphere://file%d"},
	{"--read-only-port=1300%d", "readOnlyPort: 1400%d"},
	{"--register-node=%t", "registerNode: %t"},
	{"--register-with-taints=a=%d:NoSchedule", "registerWithTaints: [{key: b%d, effect: NoExecute}]"},
	{"--registry-burst=%d", "registryBurst: 1%d"},
	{"--registry-qps=%d", "registryPullQPS: 1%d"},
	{"--resolv-conf=/etc/hosts", "resolvConf: ''"},
	{"--runtime-request-timeout=%dm", "runtimeRequestTimeout: 1%d0s"},
	{"--seccomp-default=%t", "seccompDefault: %t"},
	{"--serialize-image-pulls=%t", "serializeImagePulls: %t"},
	{"--streaming-connection-idle-timeout=%dh", "streamingConnectionIdleTimeout: %dm"},
	{"--sync-frequency=%d0s", "syncFrequency: %dm"},
	{"--system-reserved=cpu=%dm,memory=%dMi", "systemReserved: {pid: '%d'}"},
	{"--tls-min-version=VersionTLS13", "tlsMinVersion: VersionTLS12"},
	{"--topology-manager-policy=best-effort", "topologyManagerPolicy: restricted"},
	{"--topology-manager-scope=pod", "topologyManagerScope: container"},
	{"--v=1", "logging: {verbosity: 2}"},
	{"--vmodule=none%d=%d", "logging: {vmodule: [{filePattern: other, verbosity: %d}]}"},
	{"--volume-plugin-dir=/tmp/flag%d", "volumePluginDir: /tmp/file%d"},
	{"--volume-stats-agg-period=%dm", "volumeStatsAggPeriod: %d0s"},
}

// mixer makes a node's files at random.
type mixer struct{ *rand.Rand }

func (m mixer) fill(text string) string {
	for strings.Contains(text, "%") {
		text = strings.Replace(text, "%d", fmt.Sprint(2+m.IntN(8)), 1)
		text = strings.Replace(text, "%t", fmt.Sprint(m.IntN(2) == 0), 1)
	}
	return text
}

func (m mixer) some() []knob {
	return slices.DeleteFunc(slices.Clone(knobs), func(knob) bool { return m.IntN(4) > 0 })
}

// flags returns a variable's value, in single quotes where systemd needs any.
func (m mixer) flags() string {
	var words []string
	for _, k := range m.some() {
		name, value, _ := strings.Cut(m.fill(k.flag), "=")
		if strings.Contains(value, " ") || m.IntN(5) == 0 {
			value = "'" + value + "'"
		}
		if isSwitch := strings.HasSuffix(k.flag, "%t") && name != "--feature-gates"; isSwitch && value == "true" {
			words = append(words, name)
		} else if !isSwitch && m.IntN(3) == 0 {
			words = append(words, name, value)
		} else {
			words = append(words, name+"="+value)
		}
	}
	return strings.Join(words, " ")
}

func (m mixer) config(t *testing.T, base string, withNulls bool) string {
	var changes []string
	for _, k := range m.some() {
		changes = append(changes, m.fill(k.yaml))
	}
	text := lab.MergeYAML(t, base, changes...)
	for _, k := range m.some() {
		field, _, _ := strings.Cut(k.yaml, ":")
		if withNulls && !strings.HasPrefix(field, "auth") && !strings.Contains(text, field+":") && m.IntN(3) == 0 {
			text += field + ": null\n"
		}
	}
	return text
}

func (m mixer) files(t *testing.T) map[string]string {
	continued := func(flags string) string { return strings.ReplaceAll(flags, " --", " \\\n  --") }
	return map[string]string{
		kubeletFile:                            m.config(t, standaloneConfig, false),
		kubeletDropIns + "/50-pool.conf":       m.config(t, kubeletHead, true),
		kubeletDropIns + "/60-more/inner.conf": m.config(t, kubeletHead, true),
		kubeletDropIns + "/9-last.conf":        m.config(t, kubeletHead, true),
		kubeletDropIns + "/99-unread.yaml":     m.config(t, kubeletHead, false),
		kubeletFlagsEnv:                        `KUBELET_KUBEADM_ARGS="--config-dir=` + kubeletDropIns + " " + m.flags() + "\"\n",
		kubeletExtraArgs: []string{
			"", "KUBELET_EXTRA_ARGS=\n", "export KUBELET_EXTRA_ARGS=" + m.flags() + "\n",
			"KUBELET_EXTRA_ARGS=" + continued(m.flags()) + "\n", "KUBELET_EXTRA_ARGS=--v=9\nKUBELET_EXTRA_ARGS=\"" + m.flags() + "\"\r\n",
		}[m.IntN(5)],
		"/etc/systemd/system/kubelet.service.d/30-mix.conf": strings.ReplaceAll(
			"[Service]\nEnvironment=\"KUBELET_EXTRA_ARGS="+continued(m.flags())+"\"\n", "\n", []string{"\n", "\r\n", "\r"}[m.IntN(3)]),
	}
}

// filledInByTheKubelet are fields whose default follows the release or the machine. explain takes them from /configz.
var filledInByTheKubelet = []string{
	"containerLogMaxWorkers", "containerLogMonitorInterval", "crashLoopBackOff.", "imagePullCredentialsVerificationPolicy",
	"logging.options.", "memoryThrottlingFactor", "podLogsDir", "tlsCertFile", "tlsPrivateKeyFile",
}

func isFilledIn(name string) bool {
	return slices.ContainsFunc(filledInByTheKubelet, func(field string) bool { return strings.HasPrefix(name, field) })
}

func TestKubeletExplainAgreesWithConfigz(t *testing.T) {
	const mixesForEachRelease = 8
	t.Parallel()
	node := standaloneKubelet(t)
	for release, version := range testbin.Versions() {
		node.Use(t, version, "kubelet")
		for mix := range mixesForEachRelease {
			t.Run(fmt.Sprintf("%s/%d", version, mix), func(t *testing.T) {
				files := mixer{rand.New(rand.NewPCG(uint64(release), uint64(mix)))}.files(t)
				for name, content := range files {
					node.WriteFile(t, name, content)
				}
				running := restartStandalone(t, node)
				maps.DeleteFunc(running, func(name, _ string) bool { return isFilledIn(name) })

				// A setting's value comes from the files alone.
				var explanation struct {
					ReadBack bool
					Findings []struct{ Check, Message string }
					Settings []struct {
						Name  string
						Value json.RawMessage
					}
				}
				if err := json.Unmarshal([]byte(node.Run(t, "kubeadm-vsphere", "kubelet", "explain", "-o", "json")), &explanation); err != nil {
					t.Fatal(err)
				}
				explained := map[string]string{}
				for _, setting := range explanation.Settings {
					if !strings.HasPrefix(setting.Name, "--") && !isFilledIn(setting.Name) {
						addLeaves(explained, setting.Name, setting.Value)
					}
				}
				for name := range explained {
					if running[name] != explained[name] {
						t.Errorf("%s is %s in /configz, and explain says %s", name, running[name], explained[name])
					}
				}
				for name := range running {
					if explained[name] == "" {
						t.Errorf("%s is %s in /configz, and explain has no value", name, running[name])
					}
				}
				if !explanation.ReadBack || strings.Contains(fmt.Sprint(explanation.Findings), "kubelet-restart-pending") {
					t.Errorf("explain should read the kubelet, and find no restart pending: %t, %v", explanation.ReadBack, explanation.Findings)
				}
			})
		}
	}
}
