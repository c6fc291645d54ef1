package upgrade

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const kubeletProgram = "kubelet"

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

// removedFlags is complete from 1.29 on. etcd's rows carry the Kubernetes release that moves to 3.6 and to 3.7.
var removedFlags = []removal{
	{kubeletProgram, 24, "cni-bin-dir cni-cache-dir cni-conf-dir docker-endpoint image-pull-progress-deadline " +
		"network-plugin network-plugin-mtu", "set it in the container runtime"},
	{kubeletProgram, 24, "dynamic-config-dir", "use `kubeadm-vsphere kubelet rollout`"},
	{kubeletProgram, 26, klogFlags, ""},
	{kubeletProgram, 27, "container-runtime master-service-namespace", ""},
	{kubeletProgram, 30, "azure-container-registry-config", "use an image credential provider"},
	{kubeletProgram, 31, "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes", ""},
	{kubeletProgram, 34, "cloud-config register-schedulable", ""},
	{kubeletProgram, 35, "pod-infra-container-image", ""},
	{kubeletProgram, 37, "application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace enable-load-reader " +
		"event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage machine-id-file " +
		"storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password storage-driver-secure " +
		"storage-driver-table storage-driver-user", ""},

	{"kube-apiserver", 24, "address insecure-bind-address insecure-port port", ""},
	{"kube-apiserver", 26, klogFlags, ""},
	{"kube-apiserver", 31, "cloud-provider-gce-l7lb-src-cidrs", ""},
	{"kube-apiserver", 33, "cloud-config cloud-provider", ""},

	{"kube-controller-manager", 24, "address port", ""},
	{"kube-controller-manager", 25, "experimental-cluster-signing-duration", "use --cluster-signing-duration"},
	{"kube-controller-manager", 26, klogFlags, ""},
	{"kube-controller-manager", 27, "enable-taint-manager pod-eviction-timeout", ""},
	{"kube-controller-manager", 31, "horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay " +
		"volume-host-allow-local-loopback volume-host-cidr-denylist", ""},
	{"kube-controller-manager", 37, "concurrent-service-syncs", ""},

	{"kube-scheduler", 24, "address port", ""},
	{"kube-scheduler", 26, klogFlags, ""},
	{"kube-scheduler", 28, "lock-object-name lock-object-namespace", "use --leader-elect-resource-name and --leader-elect-resource-namespace"},

	{"etcd", 34, "enable-v2 experimental-enable-v2v3", "move what uses etcd's v2 API to v3"},
	{"etcd", 34, "proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout proxy-refresh-interval proxy-write-timeout", ""},
	{"etcd", 37, "discovery discovery-proxy", ""},
	{"etcd", 37, "experimental-bootstrap-defrag-threshold-megabytes experimental-compact-hash-check-enabled " +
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
	{"kube-apiserver", 25, "PodSecurityPolicy", "use Pod Security admission"},
	{"kube-apiserver", 30, "SecurityContextDeny", "use Pod Security admission"},
	{"kube-apiserver", 31, "PersistentVolumeLabel", ""},
	{"kube-apiserver", 37, "PodGroupWorkloadExists", ""},
}

// gateLock says that a feature gate can have only one value from a minor release on.
type gateLock struct {
	minor int
	value bool
}

// kubeadmLocks covers kubeadm's own gates, in the ClusterConfiguration.
var kubeadmLocks = map[string]gateLock{
	"EtcdLearnerMode":                  {32, true},
	"WaitForAllControlPlaneComponents": {34, true},
	"ControlPlaneKubeletLocalMode":     {35, true},
	"NodeLocalCRISocket":               {36, true},
}

//go:embed locked.txt
var lockedTable string

// componentLocks covers the gates that the kubelet, kube-proxy and the control plane share.
var componentLocks = sync.OnceValue(func() map[string]gateLock {
	locks := map[string]gateLock{}
	for line := range strings.Lines(lockedTable) {
		if columns := strings.Fields(line); len(columns) == 3 {
			minor, _ := strconv.Atoi(columns[1])
			locks[columns[0]] = gateLock{minor, columns[2] == "true"}
		}
	}
	return locks
})

// refusedFlag is a flag, or one item of a flag's list, with which a program of the target release does not start.
type refusedFlag struct {
	flag, item string
	// why completes a sentence about it: "was removed in 1.33".
	why     string
	instead string
}

func (r refusedFlag) subject() string {
	if r.item != "" {
		return r.item
	}
	return "--" + r.flag
}

// refusedFlags lists what a program of that minor refuses in one flag.
func refusedFlags(program string, arg controlplane.Arg, minor int) []refusedFlag {
	// Every Kubernetes program takes an underscore for a hyphen.
	name := strings.ReplaceAll(arg.Name, "_", "-")
	if row, found := findRemoval(removedFlags, program, name, minor); found {
		return []refusedFlag{{flag: arg.Name, why: removedIn(row.minor), instead: row.instead}}
	}
	var found []refusedFlag
	for item := range strings.SplitSeq(arg.Value, ",") {
		key, value, _ := strings.Cut(item, "=")
		key = strings.TrimSpace(key)
		switch {
		case name == controlplane.GatesFlag && program != string(controlplane.Etcd):
			// The API server also takes a gate with its component before it.
			gate := strings.TrimPrefix(key, "kube:")
			if why := componentLocks()[gate].refuses(release.HasGate(minor, gate), value, minor); why != "" && key != "" {
				found = append(found, refusedFlag{flag: arg.Name, item: key, why: why})
			}
		case name == "enable-admission-plugins" || name == "disable-admission-plugins":
			if row, removed := findRemoval(removedPlugins, program, key, minor); removed {
				found = append(found, refusedFlag{flag: arg.Name, item: key, why: removedIn(row.minor), instead: row.instead})
			}
		}
	}
	return found
}

func refusedGate(program, gate, value string, minor int) []refusedFlag {
	return refusedFlags(program, controlplane.Arg{Name: controlplane.GatesFlag, Value: gate + "=" + value}, minor)
}

func findRemoval(table []removal, program, name string, minor int) (removal, bool) {
	for _, row := range table {
		if row.program == program && row.minor <= minor && slices.Contains(strings.Fields(row.names), name) {
			return row, true
		}
	}
	return removal{}, false
}

// refuses says why a minor release, which may not know the gate at all, refuses it with that value; or is empty.
func (l gateLock) refuses(known bool, value string, minor int) string {
	on, _ := strconv.ParseBool(strings.TrimSpace(value))
	switch {
	case minor < release.Oldest:
	case !known:
		return fmt.Sprintf("does not exist in 1.%d", minor)
	case l.minor != 0 && l.minor <= minor && on != l.value:
		return fmt.Sprintf("is locked to %t in 1.%d", l.value, minor)
	}
	return ""
}

func removedIn(minor int) string { return fmt.Sprintf("was removed in 1.%d", minor) }
