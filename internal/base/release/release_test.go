package release

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

func describe(found diag.Problems) string {
	var texts []string
	for _, fault := range found {
		texts = append(texts, fault.Field+" "+fault.Message+": "+fault.Fix)
	}
	return strings.Join(texts, "\n")
}

func expect(t *testing.T, found diag.Problems, want string) {
	t.Helper()
	if got := describe(found); want == "" && got != "" || !strings.Contains(got, want) || len(found) > 1 {
		t.Errorf("faults are %q, want one with %q", got, want)
	}
}

func TestKubeletSettingsAreCheckedForTheRelease(t *testing.T) {
	for _, c := range []struct {
		minor          int
		settings, want string
	}{
		{34, `{"maxPods":250,"rotateCertificates":false,"evictionHard":{"memory.available":"5%","nodefs.available":null}}`, ""},
		{34, `{"maxPods":-5}`, "maxPods has a value that is not allowed: use 0 or more"},
		{34, `{"imageGCHighThresholdPercent":101}`, "use 0 to 100"},
		{34, `{"imageGCHighThresholdPercent":50,"imageGCLowThresholdPercent":50}`, "keep imageGCLowThresholdPercent (50) below"},
		{34, `{"containerLogMaxFiles":1}`, "use 2 or more"},
		{34, `{"cpuManagerPolicy":"Static"}`, "use one of: none, static"},
		{34, `{"authorization":{"mode":"RBAC"}}`, "authorization.mode"},
		{34, `{"evictionHard":{"memory.availble":"1Gi"}}`, "did you mean memory.available?"},
		{34, `{"evictionHard":{"memory.available":"1GB"}}`, "evictionHard.memory.available"},
		{34, `{"evictionHard":{"memory.available":"0"},"evictionMinimumReclaim":{"memory.available":"0"}}`, "evictionHard.memory.available"},
		{34, `{"cpuCFSQuotaPeriod":"2s"}`, "use 1ms to 1s"},
		{34, `{"reservedSystemCPUs":"one"}`, "such as 0-1,4"},
		{34, `{"kubeReserved":{"cpu":"-1"}}`, "kubeReserved.cpu"},
		{31, `{"singleProcessOOMKill":true}`, "it came with 1.32"},
		{32, `{"singleProcessOOMKill":true}`, ""},
		{32, `{"userNamespaces":{"idsPerPod":65536}}`, "userNamespaces is not known to Kubernetes 1.32"},
		{32, `{"featureGates":{"CPUManager":true,"AllBeta":false}}`, ""},
		{33, `{"featureGates":{"CPUManager":true}}`, "it was removed in 1.33"},
		{34, `{"featureGates":{"NodeSwop":true}}`, "did you mean NodeSwap?"},
		{34, `{"featureGates":{"CPUManger":true}}`, "remove it, or check its spelling"}, // CPUManager is gone
		{Newest + 1, `{"featureGates":{"FromTheFuture":true},"failCgroupV1":false}`, ""},
	} {
		t.Run(c.settings, func(t *testing.T) { expect(t, CheckKubelet(c.minor, []byte(c.settings)), c.want) })
	}
}

func TestAWholeConfigurationIsCheckedAgainstTheDefaults(t *testing.T) {
	for settings, want := range map[string]string{
		`{"imageGCHighThresholdPercent":50}`: "keep imageGCLowThresholdPercent (80) " +
			"below imageGCHighThresholdPercent (50)",
		`{"cpuManagerPolicy":"static"}`:                               "reserve some CPU",
		`{"cpuManagerPolicy":"static","kubeReserved":{"cpu":"500m"}}`: "",
		`{"evictionSoft":{"memory.available":"1Gi"}}`:                 "evictionSoftGracePeriod",
		`{"shutdownGracePeriodCriticalPods":"10s"}`:                   "within shutdownGracePeriod",
	} {
		t.Run(settings, func(t *testing.T) { expect(t, CheckKubelet(34, []byte(settings)), want) })
	}
}

func TestKubeadmHasItsOwnFieldsAndGates(t *testing.T) {
	const kind = "ClusterConfiguration"
	expect(t, CheckKubeadm(34, kind, []byte(`{"etcd":{"external":{"httpEndpoints":[]}}}`)), "etcd.external.httpEndpoints is not known")
	expect(t, CheckKubeadm(32, kind, []byte(`{"featureGates":{"EtcdLearnerMode":true}}`)), "")
	expect(t, CheckKubeadm(33, kind, []byte(`{"featureGates":{"EtcdLearnerMode":true}}`)), "removed in 1.33")
	expect(t, CheckKubeadm(34, kind, []byte(`{"featureGates":{"NodeSwap":true}}`)), "is no feature gate")
	expect(t, CheckKubeProxy(34, []byte(`{"mode":"userspace"}`)), "iptables, ipvs, nftables")
}

func TestTheTableReachesTheNewestRelease(t *testing.T) {
	if !HasGate(Newest, "RotateKubeletServerCertificate") || !HasGate(Oldest, "InTreePluginvSphereUnregister") {
		t.Error("known.txt does not span Oldest to Newest; run go generate")
	}
}
