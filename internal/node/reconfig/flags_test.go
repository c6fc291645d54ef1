package reconfig

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

// withArgs is a kubeadm document with flags such as "v=2 max-pods=9".
func withArgs(kind, flags string) []byte {
	args := lists.Map(strings.Fields("node-ip=192.0.2.21 "+flags), func(flag string) string {
		name, value, _ := strings.Cut(flag, "=")
		return fmt.Sprintf("{name: %s, value: %q}", name, value)
	})
	return fmt.Appendf(nil, "kind: %s\nnodeRegistration: {kubeletExtraArgs: [%s]}\n", kind, strings.Join(args, ", "))
}

func workerFolder(flags string) map[string][]byte {
	return map[string][]byte{"join.yaml": withArgs("JoinConfiguration", flags)}
}

func flagsEnv(flags string) string {
	words := lists.Map(strings.Fields("config-dir="+host.DropInDir+" "+flags), func(flag string) string { return "--" + flag })
	return `KUBELET_KUBEADM_ARGS="` + strings.Join(words, " ") + "\"\n"
}

// joined starts a node that was set up from a folder, and has the flags live in kubeadm's file and extra in the user's.
func joined(t *testing.T, folder map[string][]byte, live, extra string) node {
	t.Helper()
	n := start(t, files{kubelettest.ShowsArguments: "", host.KubeletFlagsEnv: flagsEnv(live), extraArgs: "KUBELET_EXTRA_ARGS=" + extra + "\n"})
	var names []string
	for name, content := range folder {
		names = append(names, name)
		hosttest.Write(t, n.Host, files{host.NodeDir + "/" + name: string(content)})
	}
	must(t, host.BundleFiles.Write(n.Host, names))
	return n
}

func (n node) planFlags(folder map[string][]byte, options Options) *Plan {
	n.t.Helper()
	rendered, err := ReadRenderedFlags(n.Host, "workers", 34, folder)
	must(n.t, err)
	plan, err := PlanFlags(n.baseline(), rendered, options)
	must(n.t, err)
	return plan
}

func (n node) recordedFlags() string {
	n.t.Helper()
	record, err := applied.Read(n.Host)
	must(n.t, err)
	return fmt.Sprint(managed(record.KubeletFlags))
}

func TestFlagsAreMergedWithWhatOthersHaveSet(t *testing.T) {
	for name, c := range map[string]struct{ before, live, extra, wanted, changes, after, finding string }{
		"no change":           {before: "v=2", live: "v=2 oom-score-adj=-9", wanted: "v=2", after: "v=2 oom-score-adj=-9"},
		"added":               {wanted: "v=2", changes: "add --v=2", after: "v=2"},
		"changed":             {before: "v=2", live: "v=2", wanted: "v=3", changes: "change --v=2 to --v=3", after: "v=3"},
		"only ours removed":   {before: "v=2", live: "v=2 oom-score-adj=-9", changes: "remove --v=2", after: "oom-score-adj=-9"},
		"removed by hand":     {before: "v=2", wanted: "v=2", changes: "add --v=2", after: "v=2"},
		"there already":       {live: "max-pods=9", wanted: "max_pods=9", after: "max-pods=9"},
		"there in their file": {extra: "--v=2", wanted: "v=2"},
		"not ours to manage": {
			before: "node-labels=a=b", live: "node-labels=a=b", wanted: "container-runtime-endpoint=/a", after: "node-labels=a=b",
		},
		"repeated": {
			wanted: "vmodule=a*=1 vmodule=b=2", changes: "add --vmodule=a*=1 --vmodule=b=2", after: "vmodule=a*=1 vmodule=b=2",
		},
		"a secret": {
			wanted: "storage-driver-password=hush", changes: "add --storage-driver-password=[redacted]", after: "storage-driver-password=hush",
		},
		"an edit that is replaced": {
			before: "v=2", live: "v=5", wanted: "v=2", changes: "change --v=5 to --v=2", after: "v=2",
			finding: "warning drift --v: somebody has set --v=5 in /var/lib/kubelet/kubeadm-flags.env, and cluster.yaml's --v=2 replaces it",
		},
		"an edit that stays": {before: "v=2", live: "v=5", after: "v=5", finding: "and stays, although cluster.yaml no longer has it"},
		"theirs that stays":  {before: "v=2", extra: "--v=2", finding: "warning drift --v: --v=2 in /etc/default/kubelet stays"},
		"hidden, and no change": {
			before: "v=2", live: "v=2", extra: "--v=5", wanted: "v=2", after: "v=2", finding: "warning kubelet-setting-hidden --v",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := joined(t, workerFolder(c.before), c.live, c.extra)
			plan := n.planFlags(workerFolder(c.wanted), Options{})
			expectFinding(t, plan.Findings, c.finding)
			if got := lists.Join(plan.FlagChanges, ", "); got != c.changes {
				t.Errorf("the changes are %q, want %q", got, c.changes)
			}
			want := n.files()
			want[host.KubeletFlagsEnv] = flagsEnv(c.after)
			outcome, err := n.run(plan)
			must(t, err)
			n.expectFiles(want)
			if restarted := n.Restarts() > 0; restarted != (c.changes != "") || !outcome.ReadBack {
				t.Errorf("restarted is %t, and the outcome %+v", restarted, outcome)
			}
			if again := n.planFlags(workerFolder(c.wanted), Options{}); len(again.Files) > 0 || again.Restart {
				t.Errorf("a second run would write %v and make %v", again.Files, again.FlagChanges)
			}
		})
	}
}

func TestFlagsThatARunningNodeCannotTake(t *testing.T) {
	for wanted, finding := range map[string]string{
		"v=2":                       "error kubelet-setting-hidden --v: --v=5 in /etc/default/kubelet hides cluster.yaml's --v=2",
		"root-dir=/data":            "error change-unsupported --root-dir: would go from /var/lib/kubelet to /data",
		"cpu-manager-policy=static": "error change-unsupported cpuManagerPolicy",
		"register-schedulable=true": "error kubelet-flag-removed",
	} {
		expectFinding(t, joined(t, workerFolder(""), "", "--v=5").planFlags(workerFolder(wanted), Options{}).Findings, finding)
	}
	drained := joined(t, workerFolder(""), "", "").planFlags(workerFolder("cpu-manager-policy=static"), Options{Drained: true})
	must(t, drained.Findings.Err())
}

func TestAFlagThatIsOnRecordIsRemovedLater(t *testing.T) {
	n := joined(t, workerFolder(""), "v=2", "")
	for _, wanted := range []string{"v=2", ""} {
		_, err := n.run(n.planFlags(workerFolder(wanted), Options{}))
		must(t, err)
	}
	if got := n.files()[host.KubeletFlagsEnv]; got != flagsEnv("") || n.Restarts() != 1 {
		t.Errorf("after %d restarts the file is %s", n.Restarts(), got)
	}
}

func TestControlPlanesMayDifferByHowTheyWereSetUp(t *testing.T) {
	folder := map[string][]byte{"init.yaml": withArgs("InitConfiguration", "v=1"), "join.yaml": withArgs("JoinConfiguration", "max-pods=9")}
	for _, live := range []string{"v=1", "max-pods=9"} {
		if plan := joined(t, folder, live, "").planFlags(folder, Options{}); len(plan.Files)+len(plan.Findings) > 0 {
			t.Errorf("with %s: %v, %v", live, plan.FlagChanges, plan.Findings)
		}
	}
}

func TestAFlagThatOnlyTheFileHasIsNotYetInEffect(t *testing.T) {
	n := joined(t, workerFolder(""), "", "")
	hosttest.Write(t, n.Host, files{host.KubeletFlagsEnv: flagsEnv("v=2")})
	if plan := n.planFlags(workerFolder("v=2"), Options{}); lists.Join(plan.FlagChanges, "") != "add --v=2" || !plan.Restart {
		t.Errorf("the changes are %v", plan.FlagChanges)
	}
}

func TestAFailedFlagIsUndoneWithItsRecord(t *testing.T) {
	for says, sabotage := range map[string]func(node){
		"too many": func(n node) {
			n.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
				return map[kubelet.Value]string{"666": "too many"}[settings["maxPods"]]
			}})
		},
		`the kubelet's process has ["9"] for --max-pods, and not ["666"]`: func(n node) {
			must(t, n.Host.Remove(kubelettest.ShowsArguments))
			hosttest.Write(t, n.Host, files{"/proc/102/cmdline": "kubelet\x00--max-pods=9", "/proc/103/cmdline": "kubelet\x00--max-pods=9"})
		},
	} {
		n := joined(t, workerFolder("max-pods=9"), "max-pods=9", "")
		plan := n.planFlags(workerFolder("max-pods=666"), Options{})
		sabotage(n)
		want := n.files()
		_, err := n.run(plan)
		expectError(t, err, says)
		if undone, ok := errors.AsType[*UndoneError](err); !ok || undone.Restore != nil {
			t.Errorf("it is not undone: %v", err)
		}
		n.expectFiles(want)
		n.expectRunning("maxPods", "9")
		if got := n.recordedFlags(); got != "map[max-pods:[9]]" {
			t.Errorf("the record has %s", got)
		}
	}
}
