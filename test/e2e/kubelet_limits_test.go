package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// beyondLimits holds, for each range, enumeration and dependency, a value just outside it.
var beyondLimits = []string{
	"maxPods: -1", "podsPerCore: -1", "maxOpenFiles: -1", "port: 65536", "readOnlyPort: 65536", "healthzPort: 65536",
	"eventBurst: -1", "eventRecordQPS: -1", "kubeAPIBurst: -1", "kubeAPIQPS: -1", "registryBurst: -1", "registryPullQPS: -1",
	"nodeLeaseDurationSeconds: -1", "nodeStatusMaxImages: -2", "iptablesDropBit: 32", "iptablesMasqueradeBit: 32",
	"imageGCHighThresholdPercent: 101", "imageGCLowThresholdPercent: -1", "imageGCLowThresholdPercent: 85", "imageGCHighThresholdPercent: 80",
	"oomScoreAdj: 1001", "oomScoreAdj: -1001", "maxParallelImagePulls: 0", "maxParallelImagePulls: 2",
	"containerLogMaxFiles: 1", "containerLogMaxWorkers: 0", "containerLogMonitorInterval: 2s", "containerLogMaxSize: 10MB",
	"memoryThrottlingFactor: 0", "memoryThrottlingFactor: 1.1", "runOnce: true",
	"shutdownGracePeriod: 999ms", "shutdownGracePeriodCriticalPods: 1s", "imageMaximumGCAge: 1m", "syncFrequency: -1s",
	"{shutdownGracePeriod: 1m, shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 1}]}",
	"{featureGates: {KubeletCrashLoopBackOffMax: true}, crashLoopBackOff: {maxContainerRestartPeriod: 301s}}",
	"cpuCFSQuotaPeriod: 2s",

	"authorization: {mode: RBAC}", "cpuManagerPolicy: Static", "hairpinMode: veth",
	"logging: {format: xml}", "memoryManagerPolicy: static", "tlsMinVersion: TLS13", "topologyManagerPolicy: strict", "topologyManagerScope: node",
	"memorySwap: {swapBehavior: UnlimitedSwap}", "featureGates: {NodeSwop: true}",
	"enforceNodeAllocatable: [all]", "enforceNodeAllocatable: [none, pods]", "enforceNodeAllocatable: [kube-reserved]", "enforceNodeAllocatable: [system-reserved]",
	"systemCgroups: /system.slice", "cpuManagerPolicy: static", "reservedSystemCPUs: one",

	"kubeReserved: {cpu: '-1'}", "kubeReserved: {gpu: '1'}", "systemReserved: {memory: 1GB}",
	"evictionHard: {memory.availble: 1Gi}", "evictionHard: {memory.available: 101%}", "evictionHard: {memory.available: '0'}", "evictionSoft: {memory.available: 1Mi}",
	"evictionSoftGracePeriod: {memory.available: soon}", "evictionMinimumReclaim: {memory.available: -1Mi}",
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

func TestKubeletApplyRefusesWhatTheKubeletRefuses(t *testing.T) {
	t.Parallel()
	node := standaloneKubelet(t)
	for _, change := range beyondLimits {
		node.WriteFile(t, "change.yaml", change)
		if result := node.Try(t, "kubeadm-vsphere", "kubelet", "apply", "-f", "change.yaml", "--dry-run"); result.ExitCode != 2 {
			t.Errorf("apply takes %s: %s", change, result)
		}
		const timedOut = 124
		node.WriteFile(t, "trial/change.conf", lab.MergeYAML(t, kubeletHead, change))
		if node.Try(t, "timeout", "120", "kubelet", "--config", kubeletFile, "--config-dir", "trial").ExitCode == timedOut {
			t.Errorf("the kubelet runs with %s", change)
		}
	}

	// The same kubelet and file do run, with every value that is just allowed.
	node.Sh(t, "rm -f /var/lib/kubelet/*_manager_state")
	restartStandalone(t, node)
	for _, change := range atLimits {
		if said := node.Pipe(t, change, "kubeadm-vsphere", "kubelet", "apply", "-f", "-"); !strings.Contains(said, "reports the new values") {
			t.Errorf("apply says:\n%s", said)
		}
	}
}
