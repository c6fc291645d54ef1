package reconfig

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

func TestAWrongRequestSaysWhereAndWhy(t *testing.T) {
	n := start(t, files{host.KubeletConfig: head + "podPidsLimit: 100"})
	for change, says := range map[string]string{
		"":                                 "change.yaml",
		head:                               "sets no field",
		"kind: Pod":                        "is Pod, not KubeletConfiguration",
		"maxPods: 1\nmaxPod: 2":            "change.yaml:2",
		"max-pods: 2":                      "the field is maxPods",
		"node-ip: 192.0.2.1":               "a flag that has no field",
		"maxPods: many":                    "maxPods",
		"maxPods: -5":                      "use 0 or more",
		"imageGCHighThresholdPercent: 50":  "imageGCLowThresholdPercent (80)",
		"cpuManagerPolicy: static":         "reserve some CPU",
		"maxParallelImagePulls: 5":         "serializeImagePulls",
		"memoryReservationPolicy: None":    "not known to Kubernetes 1.34",
		"featureGates: {NodeSwop: true}":   "did you mean NodeSwap?",
		"providerID: vsphere://other":      "identity",
		"registerNode: false":              "identity",
		"podPidsLimit: null":               "comes from: " + host.KubeletConfig,
		`{"kubeletconfig": {}, "port": 1}`: "other keys beside it",
	} {
		_, err := n.plan(change, Options{})
		expectError(t, err, says)
		if !diag.IsInput(err) {
			t.Errorf("%q does not count as wrong input: %v", change, err)
		}
	}
}

func TestOnlyWhatDiffersIsTakenFromADump(t *testing.T) {
	n := start(t, files{extraArgs: "KUBELET_EXTRA_ARGS=--provider-id=vsphere://a --v=2"})
	running := n.baseline().Running.Fields
	running["maxPods"] = "200"
	n.apply(`{"kubeletconfig":`+string(running.JSON())+`}`, Options{})
	if got := n.files()[host.LocalDropIn]; got != localHeader+head+"maxPods: 200\n" {
		t.Errorf("the drop-in is %q", got)
	}
}

func TestAChangeThatWouldBeHiddenIsRefused(t *testing.T) {
	n := start(t, files{
		extraArgs:                   "KUBELET_EXTRA_ARGS=--max-pods=90 --kube-reserved=cpu=1 --feature-gates=NodeSwap=true --seccomp-default",
		host.DropInDir + "/99.conf": head + "eventBurst: 7",
	})
	for change, want := range map[string]string{
		"maxPods: 200":                    "error kubelet-setting-hidden maxPods: --max-pods in /etc/default/kubelet would hide",
		"kubeReserved: {memory: 1Gi}":     "error kubelet-setting-hidden kubeReserved: --kube-reserved in /etc/default/kubelet would hide",
		"eventBurst: 8":                   "error kubelet-setting-hidden eventBurst: " + host.DropInDir + "/99.conf would hide",
		"seccompDefault: false":           "error kubelet-setting-hidden seccompDefault: --seccomp-default in /etc/default/kubelet would hide",
		"maxPods: 90":                     "",
		"featureGates: {MemoryQoS: true}": "",
	} {
		expectFinding(t, n.mustPlan(change, Options{}).Findings, want)
	}
}

func TestAMovedFlagKeepsWhatElseItSaid(t *testing.T) {
	n := start(t, files{extraArgs: "KUBELET_EXTRA_ARGS=--v=2 --eviction-hard=memory.available<1Gi,pid.available<9\n"})
	const change = "evictionHard: {memory.available: 2Gi}"
	expectDifferences(t, n.mustPlan(change, Options{MoveFlags: true}), "evictionHard.memory.available 1Gi>2Gi")
	n.apply(change, Options{MoveFlags: true})
	n.expectRunning("evictionHard.pid.available", "9")
	n.expectRunning("evictionHard.nodefs.available", "")
	if got := n.files()[extraArgs]; got != "KUBELET_EXTRA_ARGS=--v=2\n" {
		t.Errorf("%s is %q", extraArgs, got)
	}
}

func TestNullReturnsAFieldToWhatTheOtherFilesSay(t *testing.T) {
	n := start(t, files{host.KubeletConfig: head + "maxPods: 150"})
	before := n.files()
	n.apply("maxPods: 200", Options{})
	n.apply("maxPods: null", Options{})
	n.apply("{eventBurst: null, evictionHard: null}", Options{})
	n.expectRunning("maxPods", "150")
	n.expectFiles(before)
}

func TestAChangeNeedsAFolderThatIsReadAndADropInThatCanBeKept(t *testing.T) {
	_, err := start(t, files{host.KubeletFlagsEnv: ""}).plan("maxPods: 200", Options{})
	expectError(t, err, "kubelet-config-dir-unused")
	_, err = start(t, files{host.LocalDropIn: "maxPods: ["}).plan("maxPods: 200", Options{})
	expectError(t, err, "its settings would be lost")
}

func TestADrainIsAdvisedWherePodsWouldNotice(t *testing.T) {
	n := start(t, nil)
	expectFinding(t, n.mustPlan("maxPods: 50", Options{}).Findings,
		"warning kubelet-drain-advised maxPods: this change can make the kubelet evict")
	expectFinding(t, n.mustPlan("podPidsLimit: 50", Options{}).Findings, "does not reach pods that run now")
	expectFinding(t, n.mustPlan("maxPods: 200", Options{}).Findings, "")
	expectFinding(t, n.mustPlan("maxPods: 50", Options{Drained: true}).Findings, "")
}

func TestAFieldThatAnOlderKubeletIgnoresInADropInIsRefused(t *testing.T) {
	n := start(t, nil)
	n.Install("v1.31.4")
	_, err := n.plan("resolvConf: /etc/other", Options{})
	expectError(t, err, "before 1.32")
}

func TestSharedSettingsMakeANodeLikeOneThatJoinsToday(t *testing.T) {
	for _, version := range []string{"v1.31.4", "v1.34.3"} {
		t.Run(version, func(t *testing.T) { testSharedSettings(t, version) })
	}
}

func testSharedSettings(t *testing.T, version string) {
	n := start(t, files{
		host.KubeletConfig: head + "cgroupDriver: systemd\nmaxPods: 150\nevictionMaxPodGracePeriod: 5\n" +
			"evictionHard: {pid.available: '9'}",
		host.PoolDropIn:             head + "podsPerCore: 10",
		host.DropInDir + "/10.conf": head + "registryBurst: 20",
		host.LocalDropIn:            head + "eventBurst: 7",
	})
	n.Install(version)
	plan, err := PlanShared(n.baseline(), Shared{
		Cluster: kubelet.Fields{"eventBurst": "8", "maxParallelImagePulls": "5"}, Pool: kubelet.Fields{"kubeAPIQPS": "9"},
		Covers: func(name string) bool { return name != "cgroupDriver" },
	}, Options{})
	must(t, err)
	_, err = n.run(plan)
	must(t, err)
	for name, want := range map[string]string{
		"kubeAPIQPS": "9", "maxParallelImagePulls": "5", "serializeImagePulls": "false",
		// What is no longer asked for returns to its default.
		"maxPods": "110", "podsPerCore": "", "evictionMaxPodGracePeriod": "", "evictionHard.pid.available": "",
		"evictionHard.memory.available": "100Mi",
		// What is not covered, or is in somebody else's drop-in, stays.
		"cgroupDriver": "systemd", "registryBurst": "20", "eventBurst": "7",
	} {
		n.expectRunning(name, want)
	}
}

func TestAPoolsRemovalOutlastsANewConfigurationFile(t *testing.T) {
	n := start(t, files{host.KubeletConfig: head + "evictionHard: {pid.available: '9'}"})
	plan, err := PlanShared(n.baseline(), Shared{
		Cluster: kubelet.Fields{"evictionHard": "{}"}, Pool: kubelet.Fields{"evictionHard.memory.available": kubelet.Null},
		Covers: func(string) bool { return true },
	}, Options{})
	must(t, err)
	_, err = n.run(plan)
	must(t, err)
	n.expectRunning("evictionHard.pid.available", "")

	upgraded, err := n.baseline().Config.CommandLine.Config(kubelet.File{Path: host.KubeletConfig, Content: []byte(head)})
	must(t, err)
	if value := upgraded.Get("evictionHard.memory.available"); !value.Unset() {
		t.Errorf("the default threshold %s is back", value)
	}
}

// A request is refused as wrong input, or has fields that a drop-in can hold.
func FuzzParseRequest(f *testing.F) {
	f.Add(head + "maxPods: 200\nevictionHard: {memory.available: null}")
	f.Add(`{"kubeletconfig": {"authorization": {"mode": "Webhook"}, "logging": {"flushFrequency": "5s"}}}`)
	f.Add("kubeletconfig: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		request, err := ParseRequest("change.yaml", []byte(text))
		if err != nil {
			if !diag.IsInput(err) {
				t.Fatalf("%v does not count as wrong input", err)
			}
			return
		}
		again, _, err := kubelet.ParseFields(request.Fields.YAML())
		if err != nil || strings.Join(again.Names(), " ") != strings.Join(request.Fields.Names(), " ") {
			t.Fatalf("%q gives the drop-in %q: %v", text, request.Fields.YAML(), err)
		}
	})
}

func TestAllowingCgroupV1IsAChangeFrom135On(t *testing.T) {
	for version, want := range map[string]string{"v1.34.3": "", "v1.35.0": "failCgroupV1 true>false"} {
		n := start(t, nil)
		n.Install(version)
		must(t, n.Restart(t.Context()))
		expectDifferences(t, n.mustPlan("failCgroupV1: false", Options{}), want)
	}
}
