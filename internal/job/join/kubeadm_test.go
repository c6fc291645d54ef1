package join

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

const endpoint = "api.dual.example.com:6443"

// failAfterWriting makes kubeadm stop half way, and succeed the next time.
func failAfterWriting(t *testing.T, l *NodeSetup, machine *hosttest.Machine, names ...string) {
	machine.Programs["kubeadm"] = func([]string) (string, error) {
		for _, name := range names {
			hosttest.Write(t, l.Host, map[string]string{name: "content"})
		}
		machine.Programs["kubeadm"] = nodetest.Printing("")
		return "error: timed out\n", errors.New("exit status 1")
	}
}

func TestANodeThatIsSomethingElseIsLeftAlone(t *testing.T) {
	for when, test := range map[string]struct{ name, endpoint, providerID, extraFile, want string }{
		"as planned":          {"w-1", endpoint, nodetest.WorkerID, "/unrelated", ""},
		"under another name":  {"old", endpoint, nodetest.WorkerID, "/unrelated", "node-in-use…already joined as Node old"},
		"in another cluster":  {"w-1", "other.example.com:6443", nodetest.WorkerID, "/unrelated", "node-in-use…https://other.example.com:6443"},
		"as a control plane":  {"w-1", endpoint, nodetest.WorkerID, host.APIServerManifest, "node-in-use…not as the worker"},
		"by kubeadm alone":    {"w-1", endpoint, "", "/unrelated", "node-in-use…kubeadm-vsphere migrate"},
		"as a clone's origin": {"w-1", endpoint, "vsphere://other", "/unrelated", "node-in-use…clone"},
	} {
		worker, _ := freshVM(t, "w-1", Join)
		hosttest.Join(t, worker.Host, test.name, test.endpoint, test.providerID)
		hosttest.Write(t, worker.Host, map[string]string{test.extraFile: ""})
		nodetest.Expect(t, "joined "+when, nodetest.Outcome(nextRun(t, worker, Join).CheckState()), test.want)
	}
}

func TestSomebodyElsesHalfDoneRunIsNotResumed(t *testing.T) {
	cp, _ := freshVM(t, "cp-1", Init)
	hosttest.Write(t, cp.Host, map[string]string{host.EtcdManifest: ""})
	nodetest.Expect(t, "init", nodetest.Outcome(nextRun(t, cp, Init).CheckState()), "node-in-use…did not start…etcd.yaml…host reset")
}

func TestInitResumesPastItsOwnLeftoversAndNoOthers(t *testing.T) {
	cp, machine := freshVM(t, "cp-1", Init)
	failAfterWriting(t, cp, machine, host.EtcdManifest)
	err := cp.RunKubeadm(t.Context())
	if err == nil || !strings.Contains(diag.Describe(err), "error: timed out\n  fix: mend the cause and run this command again") {
		t.Errorf("the error is %v", err)
	}
	nodetest.Expect(t, "init again", nodetest.Outcome(nextRun(t, cp, Init).CheckState()), "")
	nodetest.Expect(t, "join instead", nodetest.Outcome(nextRun(t, cp, Join).CheckState()), "node-in-use…unfinished `kubeadm init`")
	cp.Args = Arguments{ignoreErrors: []string{"Swap"}}
	must(t, nextRun(t, cp, Init).RunKubeadm(t.Context()))

	const start = "kubeadm init --config /etc/kubernetes/vsphere/init.yaml --skip-phases=show-join-command"
	const end = " --skip-token-print --skip-certificate-key-print"
	want := []string{start + end, start + " --ignore-preflight-errors=Swap,FileAvailable--etc-kubernetes-manifests-etcd.yaml," +
		"Port-10250,Port-2379,Port-2380,DirAvailable--var-lib-etcd" + end}
	if diff := cmp.Diff(want, machine.Ran()); diff != "" || cp.attempt != nil {
		t.Errorf("the attempt is %v\n%s", cp.attempt, diff)
	}
}

func TestNoCheckIsNamedBesideAll(t *testing.T) {
	const file = "kind: JoinConfiguration\nnodeRegistration: {ignorePreflightErrors: [All]}\n"
	for want, args := range map[string]Arguments{"": {}, " --ignore-preflight-errors=all": {ignoreErrors: []string{"all"}}} {
		worker, machine := freshVM(t, "w-1", Join)
		worker.Args = args
		if want == "" {
			worker.Files["join.yaml"] = []byte(file)
		}
		failAfterWriting(t, worker, machine, host.CACertificate)
		_ = nextRun(t, worker, Join).RunKubeadm(t.Context())
		must(t, nextRun(t, worker, Join).RunKubeadm(t.Context()))
		if ran := machine.Ran(); ran[len(ran)-1] != "kubeadm join --config /run/kubeadm-vsphere/join.yaml"+want {
			t.Errorf("ran %q", ran)
		}
	}
}

func TestAFileThatAKillLeftEmptyIsMadeAgain(t *testing.T) {
	cp, machine := freshVM(t, "cp-1", Init)
	failAfterWriting(t, cp, machine, host.AdminKubeconfig)
	_ = nextRun(t, cp, Init).RunKubeadm(t.Context())
	hosttest.Write(t, cp.Host, map[string]string{host.KubeletKubeconfig: ""})
	must(t, nextRun(t, cp, Init).RunKubeadm(t.Context()))
	if diff := cmp.Diff(map[string]string{host.AdminKubeconfig: "content"}, hosttest.Files(t, cp.Host, host.KubernetesDir)); diff != "" {
		t.Error(diff)
	}
}

func TestAfterKubeadmResetAnAttemptCountsForNothing(t *testing.T) {
	cp, machine := freshVM(t, "cp-1", Init)
	failAfterWriting(t, cp, machine, host.EtcdManifest)
	_ = nextRun(t, cp, Init).RunKubeadm(t.Context())
	must(t, cp.Host.Remove(host.ManifestsDir))
	nodetest.Expect(t, "join", nodetest.Outcome(nextRun(t, cp, Join).CheckState()), "")
}

func TestTheTokenReachesKubeadmInAFileThatDoesNotOutlastIt(t *testing.T) {
	for _, result := range []error{nil, errors.New("exit status 1")} {
		worker, machine := freshVM(t, "w-1", Join)
		var given []byte
		machine.Programs["kubeadm"] = func(args []string) (string, error) {
			given, _ = worker.Host.ReadFile(args[2])
			if info, err := worker.Host.Stat(args[2]); err != nil || info.Mode() != 0o600 {
				t.Errorf("%s: %v, %v", args[2], info, err)
			}
			hosttest.Write(t, worker.Host, map[string]string{host.BootstrapKubeletKubeconfig: token})
			return "", result
		}
		if err := nextRun(t, worker, Join).RunKubeadm(t.Context()); !errors.Is(err, result) {
			t.Errorf("the error is %v, want %v", err, result)
		}
		diff := cmp.Diff([]string{"kubeadm join --config /run/kubeadm-vsphere/join.yaml"}, machine.Ran())
		if diff != "" || !strings.Contains(string(given), "token: abcdef.0123456789abcdef\n") {
			t.Errorf("kubeadm was given\n%s\n%s", given, diff)
		}
		for name, content := range hosttest.Files(t, worker.Host, "/") {
			if strings.Contains(content, token) {
				t.Errorf("after %v the token is still in %s", result, name)
			}
		}
	}
}

func TestAJoinThatWasCutShortResumesWhereItStopped(t *testing.T) {
	const join = "kubeadm join --config /run/kubeadm-vsphere/join.yaml"
	for when, test := range map[string]struct {
		name           string
		hasCertificate bool
		want           []string
	}{
		"a worker without a certificate": {
			"w-1",
			false,
			[]string{"systemctl stop kubelet", join + " --ignore-preflight-errors=FileAvailable--etc-kubernetes-pki-ca.crt"},
		},
		"a worker with one": {"w-1", true, []string{"systemctl start kubelet"}},
		"a control plane with one": {
			"cp-1", true, []string{"systemctl start kubelet", join + " --skip-phases=preflight,control-plane-prepare,kubelet-start"},
		},
	} {
		l, machine := freshVM(t, test.name, Join)
		failAfterWriting(t, l, machine, host.CACertificate)
		_ = nextRun(t, l, Join).RunKubeadm(t.Context())
		if test.hasCertificate {
			hosttest.Join(t, l.Host, l.Name, endpoint, l.ProviderID)
		}
		must(t, nextRun(t, l, Join).RunKubeadm(t.Context()))
		if diff := cmp.Diff(test.want, machine.Ran()[1:]); diff != "" || l.attempt != nil {
			t.Errorf("%s: the attempt is %v\n%s", when, l.attempt, diff)
		}
	}
}

func TestAControlPlaneNeedsAWayToTheClustersKeys(t *testing.T) {
	cp, _ := freshVM(t, "cp-1", Init)
	nodetest.Expect(t, "with none", nodetest.Outcome(cp.NeedCertificates()), "wrong input…token --control-plane")
	cp.Info.CertificateKey = "00"
	nodetest.Expect(t, "with the key", nodetest.Outcome(cp.NeedCertificates()), "")
	cp.Info.CertificateKey = ""
	hosttest.Write(t, cp.Host, map[string]string{"/etc/kubernetes/pki/sa.key": ""})
	nodetest.Expect(t, "with copies", nodetest.Outcome(cp.NeedCertificates()), "")
}

func TestThePrintedCommandDropsTheShellsProxy(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasSuffix(strings.ToLower(name), "_proxy") {
			t.Setenv(name, "")
		}
	}
	cp, _ := freshVM(t, "cp-1", Init)
	nodetest.Expect(t, "without a proxy", "$ "+cp.KubeadmCommand(), "$ kubeadm init --config /etc/kubernetes/vsphere/init.yaml")
	t.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	t.Setenv("no_proxy", "example")
	nodetest.Expect(t, "with one", nextRun(t, cp, Join).KubeadmCommand(),
		"env -u HTTPS_PROXY -u no_proxy kubeadm join --config /run/kubeadm-vsphere/join.yaml && rm /run/kubeadm-vsphere/join.yaml")
}

func TestOnlyFlagsThatKubeadmTakesBesideAFileArePassedOn(t *testing.T) {
	for _, test := range []struct {
		action      Action
		given, want string
	}{
		{Init, "--upload-certs --ignore-preflight-errors Swap,Mem -v5", "init --config f --ignore-preflight-errors=Swap,Mem --upload-certs -v=5"},
		{Init, "--skip-phases=mark-control-plane", "--skip-phases=addon/kube-proxy,mark-control-plane"},
		{Init, "--pod-network-cidr=10.0.0.0/8", "wrong input…--pod-network-cidr…cluster.yaml"},
		{Init, "--config=other.yaml", "wrong input"},
		{Init, "--dry-run", "wrong input"},
		{Join, "--upload-certs", "wrong input"},
		{Join, "-v=8", "wrong input…logs Secrets"},
		{Join, "abcdef.0123456789abcdef", "wrong input…only flags"},
		{Join, "-v abcdef.0123456789abcdef", "wrong input…[redacted]"},
	} {
		args, err := ParseArguments(test.action, strings.Fields(test.given))
		got := nodetest.Outcome(err)
		if err == nil {
			got = strings.Join(args.command(test.action, "f", kubeadmConfig{SkipPhases: []string{"addon/kube-proxy"}}), " ")
		}
		nodetest.Expect(t, test.given, got, test.want)
		if strings.Contains(got, "0123456789abcdef") {
			t.Errorf("%s holds the token", got)
		}
	}
}
