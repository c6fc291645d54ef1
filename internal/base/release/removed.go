package release

import (
	"slices"
	"strings"
)

// removal is a set of flags, or of admission plugins, that a program refuses from a release on.
type removal struct {
	program string
	minor   int
	names   string
	// instead says what a person must do. Where it is empty, nothing takes their place, and they can just go.
	instead string
}

const klogFlags = "add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size " +
	"logtostderr one-output skip-headers skip-log-headers stderrthreshold"

// removedFlags holds what known.txt cannot tell. The kubelet's and etcd's rows are complete from 1.29 on.
// etcd's rows carry the Kubernetes release that moves to 3.6 and to 3.7.
var removedFlags = []removal{
	{Kubelet, 24, "cni-bin-dir cni-cache-dir cni-conf-dir docker-endpoint image-pull-progress-deadline " +
		"network-plugin network-plugin-mtu", "set it in the container runtime"},
	{Kubelet, 24, "dynamic-config-dir", "use `kubeadm-vsphere kubelet rollout`"},
	{Kubelet, 26, klogFlags, ""},
	{Kubelet, 27, "container-runtime master-service-namespace", ""},
	{Kubelet, 30, "azure-container-registry-config", "use an image credential provider"},
	{Kubelet, 31, "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes", ""},
	{Kubelet, 34, "cloud-config register-schedulable", ""},
	{Kubelet, 35, "pod-infra-container-image", ""},
	{Kubelet, 37, "application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace enable-load-reader " +
		"event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage machine-id-file " +
		"storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password storage-driver-secure " +
		"storage-driver-table storage-driver-user", ""},

	{APIServer, 24, "address insecure-bind-address insecure-port port", ""},
	{APIServer, 26, klogFlags, ""},

	{ControllerManager, 24, "address port", ""},
	{ControllerManager, 25, "experimental-cluster-signing-duration", "use --cluster-signing-duration"},
	{ControllerManager, 26, klogFlags, ""},
	{ControllerManager, 27, "enable-taint-manager pod-eviction-timeout", ""},
	{ControllerManager, 37, "concurrent-service-syncs", ""},

	{Scheduler, 24, "address port", ""},
	{Scheduler, 26, klogFlags, ""},
	{Scheduler, 28, "lock-object-name lock-object-namespace", "use --leader-elect-resource-name and --leader-elect-resource-namespace"},

	{Etcd, 34, "enable-v2 experimental-enable-v2v3", "move what uses etcd's v2 API to v3"},
	{Etcd, 34, "proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout proxy-refresh-interval proxy-write-timeout", ""},
	{Etcd, 37, "discovery discovery-proxy", ""},
	{Etcd, 37, "experimental-bootstrap-defrag-threshold-megabytes experimental-compact-hash-check-enabled " +
		"experimental-compact-hash-check-time experimental-compaction-batch-limit experimental-compaction-sleep-interval " +
		"experimental-corrupt-check-time experimental-distributed-tracing-address " +
		"experimental-distributed-tracing-instance-id experimental-distributed-tracing-sampling-rate " +
		"experimental-distributed-tracing-service-name experimental-downgrade-check-time " +
		"experimental-enable-distributed-tracing experimental-enable-lease-checkpoint " +
		"experimental-enable-lease-checkpoint-persist experimental-initial-corrupt-check experimental-memory-mlock " +
		"experimental-peer-skip-client-san-verification experimental-snapshot-catchup-entries " +
		"experimental-stop-grpc-service-on-defrag experimental-txn-mode-write-with-shared-buffer " +
		"experimental-warning-apply-duration experimental-warning-unary-request-duration " +
		"experimental-watch-progress-notify-interval",
		"use the flag without \"experimental-\", or etcd's feature gate for it"},
}

var removedPlugins = []removal{
	{APIServer, 25, "PodSecurityPolicy", "use Pod Security admission"},
	{APIServer, 30, "SecurityContextDeny", "use Pod Security admission"},
	{APIServer, 31, "PersistentVolumeLabel", ""},
	{APIServer, 37, "PodGroupWorkloadExists", ""},
}

// kubeadmLocks holds the minor release from which each of kubeadm's own gates can only be true.
var kubeadmLocks = map[string]int{
	"EtcdLearnerMode":                  32,
	"WaitForAllControlPlaneComponents": 34,
	"ControlPlaneKubeletLocalMode":     35,
	"NodeLocalCRISocket":               36,
}

func findRemoval(table []removal, program, name string, minor int) (Refusal, bool) {
	for _, row := range table {
		if row.program == program && row.minor <= minor && slices.Contains(strings.Fields(row.names), name) {
			return Refusal{Why: removedIn(row.minor), Instead: row.instead}, true
		}
	}
	return Refusal{}, false
}
