package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// beyondLimits holds, for each range, enumeration and dependency, a value just outside it.
// The kubelet refuses each as an "invalid configuration" of that field.
var beyondLimits = []string{
	"maxPods: -1", "podsPerCore: -1", "maxOpenFiles: -1", "port: 65536", "readOnlyPort: 65536", "healthzPort: 65536",
	"eventBurst: -1", "eventRecordQPS: -1", "kubeAPIBurst: -1", "kubeAPIQPS: -1", "registryBurst: -1", "registryPullQPS: -1",
	"nodeLeaseDurationSeconds: -1", "nodeStatusMaxImages: -2", "iptablesDropBit: 32", "iptablesMasqueradeBit: 32",
	"imageGCHighThresholdPercent: 101", "imageGCLowThresholdPercent: -1", "imageGCLowThresholdPercent: 85",
	"oomScoreAdj: 1001", "oomScoreAdj: -1001", "maxParallelImagePulls: 0", "maxParallelImagePulls: 2", "runOnce: true",
	"shutdownGracePeriod: 999ms", "shutdownGracePeriodCriticalPods: 1s", "imageMaximumGCAge: 1m", "cpuCFSQuotaPeriod: 2s",
	"topologyManagerPolicy: strict", "topologyManagerScope: node", "memorySwap: {swapBehavior: UnlimitedSwap}",
	"systemCgroups: /system.slice",
}

// beyondLimitsInOtherWords holds more of them, each with words of the kubelet's own error. The field at fault comes first.
var beyondLimitsInOtherWords = map[string]string{
	"imageGCHighThresholdPercent: 80": "must be less than imageGCHighThresholdPercent",
	"containerLogMaxFiles: 1":         "containerLogMaxFiles must",
	"containerLogMaxWorkers: 0":       "containerLogMaxWorkers must",
	"containerLogMonitorInterval: 2s": "containerLogMonitorInterval must",
	"containerLogMaxSize: 10MB":       "container log max size",
	"memoryThrottlingFactor: 0":       "memoryThrottlingFactor 0 must",
	"memoryThrottlingFactor: 1.1":     "memoryThrottlingFactor 1.1 must",
	"syncFrequency: -1s":              "invalid sync frequency",

	"shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 1}]\nshutdownGracePeriod: 1m": "Cannot specify both",
	"crashLoopBackOff: {maxContainerRestartPeriod: 301s}\nfeatureGates: {KubeletCrashLoopBackOffMax: true}":     "between 1s and 300s",

	"authorization: {mode: RBAC}":    "unknown authorization mode RBAC",
	"cpuManagerPolicy: Static":       "unknown policy",
	"cpuManagerPolicy: static":       "unable to determine reserved CPU resources",
	"memoryManagerPolicy: static":    "unknown policy",
	"hairpinMode: veth":              "specified for hairpinMode",
	"logging: {format: xml}":         "Unsupported log format",
	"tlsMinVersion: TLS13":           "unknown tls version",
	"featureGates: {NodeSwop: true}": "unrecognized feature gate: NodeSwop",
	"reservedSystemCPUs: one":        "unable to parse reservedSystemCPUs",

	"enforceNodeAllocatable: [all]":             "enforceNodeAllocatable (",
	"enforceNodeAllocatable: [none, pods]":      "enforceNodeAllocatable (",
	"enforceNodeAllocatable: [kube-reserved]":   "enforceNodeAllocatable (",
	"enforceNodeAllocatable: [system-reserved]": "enforceNodeAllocatable (",

	"kubeReserved: {cpu: '-1'}":     "cannot be negative",
	"kubeReserved: {gpu: '1'}":      "cannot reserve",
	"systemReserved: {memory: 1GB}": "failed to parse quantity",

	"evictionHard: {memory.availble: 1Gi}":              "unsupported eviction signal memory.availble",
	"evictionHard: {memory.available: 101%}":            "memory.available must be <= 100%",
	"evictionHard: {memory.available: '0'}":             "memory.available must be positive",
	"evictionSoft: {memory.available: 1Mi}":             "grace period must be specified",
	"evictionSoftGracePeriod: {memory.available: soon}": "invalid duration",
	"evictionMinimumReclaim: {memory.available: -1Mi}":  "negative eviction minimum reclaim",
}

// atLimits holds values just inside them, as many at a time as go together.
var atLimits = []string{`
maxPods: 1
healthzPort: 1
eventRecordQPS: 0
kubeAPIQPS: 0
registryPullQPS: 0
nodeLeaseDurationSeconds: 1
nodeStatusMaxImages: -1
iptablesDropBit: 0
imageGCLowThresholdPercent: 0
maxParallelImagePulls: 1
containerLogMaxFiles: 2
containerLogMaxWorkers: 1
containerLogMonitorInterval: 3s
shutdownGracePeriod: 1s
shutdownGracePeriodCriticalPods: 1s
imageMaximumGCAge: 2m1s
configMapAndSecretChangeDetectionStrategy: Get
hairpinMode: none
tlsMinVersion: VersionTLS12
topologyManagerPolicy: best-effort
memorySwap: {swapBehavior: NoSwap}
enforceNodeAllocatable: [none]
evictionHard: {memory.available: 0%, nodefs.available: 1Mi, imagefs.available: 1Mi}
`, `
port: 65535
healthzPort: 65534
iptablesMasqueradeBit: 31
imageGCHighThresholdPercent: 100
imageGCLowThresholdPercent: 99
oomScoreAdj: 1000
memoryThrottlingFactor: 1
maxParallelImagePulls: 2
serializeImagePulls: false
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 300s}
configMapAndSecretChangeDetectionStrategy: Cache
hairpinMode: hairpin-veth
logging: {format: json}
tlsMinVersion: VersionTLS13
topologyManagerPolicy: single-numa-node
topologyManagerScope: pod
kubeReserved: {cpu: 1m, memory: 1Mi, ephemeral-storage: 1Mi, pid: "1"}
evictionHard: {memory.available: 100%}
evictionSoft: {pid.available: "1"}
evictionSoftGracePeriod: {pid.available: 0s}
evictionMinimumReclaim: {memory.available: "0"}
`}

// trialKubelet writes a drop-in, and returns the command that runs a kubelet with it for a limited time.
func trialKubelet(t *testing.T, node *lab.Node, change string) []string {
	t.Helper()
	node.WriteFile(t, "trial/change.conf", lab.MergeYAML(t, kubeletHead, change))
	return []string{"timeout", "120", "kubelet", "--config", kubeletFile, "--config-dir", "trial"}
}

func expectBothRefuse(t *testing.T, node *lab.Node, change, kubeletSays string) {
	t.Helper()
	field, _, _ := strings.Cut(change, ":")
	node.WriteFile(t, "change.yaml", change)
	applied := node.Try(t, "kubeadm-vsphere", "kubelet", "apply", "-f", "change.yaml", "--dry-run")
	if applied.ExitCode != 2 || !strings.Contains(applied.Stderr, field) {
		t.Errorf("apply should refuse %q with status 2, and name %s: %s", change, field, applied)
	}
	status := 1
	if field == "featureGates" {
		status = 2 // it panics on an unknown gate in a drop-in
	}
	if ran := node.Try(t, trialKubelet(t, node, change)...); ran.ExitCode != status || !strings.Contains(ran.Stderr, kubeletSays) {
		t.Errorf("the kubelet should refuse %q with status %d, and say %q: %s", change, status, kubeletSays, ran)
	}
}

func TestKubeletApplyRefusesWhatTheKubeletRefuses(t *testing.T) {
	t.Parallel()
	node := standaloneKubelet(t)

	t.Run("values beyond a limit", func(t *testing.T) {
		for _, change := range beyondLimits {
			field, _, _ := strings.Cut(change, ":")
			expectBothRefuse(t, node, change, "invalid configuration: "+field)
		}
		for _, change := range slices.Sorted(maps.Keys(beyondLimitsInOtherWords)) {
			expectBothRefuse(t, node, change, beyondLimitsInOtherWords[change])
		}
	})

	t.Run("the same command runs with a valid value", func(t *testing.T) {
		node.Sh(t, "rm -f /var/lib/kubelet/*_manager_state")
		kubelet := node.Start(t, trialKubelet(t, node, "maxPods: 77")...)
		showsValue := func() error {
			answer := node.Try(t, "curl", "-fsSk", "https://127.0.0.1:10250/configz")
			if !strings.Contains(answer.Stdout, `"maxPods":77`) {
				return fmt.Errorf("/configz gives %s\nand the kubelet says:\n%s", answer, kubelet.Output())
			}
			return nil
		}
		lab.Within(t, 2*time.Minute, "the kubelet shows the value", showsValue)
		// A kubelet that is about to crash answers for a moment too.
		lab.Consistently(t, 5*time.Second, "the kubelet keeps running", showsValue)
	})

	t.Run("values at a limit", func(t *testing.T) {
		node.Sh(t, "rm -f /var/lib/kubelet/*_manager_state")
		restartStandalone(t, node)
		for _, change := range atLimits {
			if said := node.Pipe(t, change, "kubeadm-vsphere", "kubelet", "apply", "-f", "-"); !strings.Contains(said, "reports the new values") {
				t.Errorf("apply says:\n%s", said)
			}
		}
	})
}
