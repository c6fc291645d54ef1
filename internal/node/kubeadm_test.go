package node

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

const endpoint = "api.dual.example.com:6443"

func standingOf(t *testing.T, l *Local) Standing {
	t.Helper()
	s, err := Inspect(l.Host)
	must(t, err)
	return s
}

// failAfterWriting makes kubeadm stop half way, and succeed the next time.
func failAfterWriting(t *testing.T, l *Local, machine *hosttest.Machine, names ...string) {
	machine.Programs["kubeadm"] = func([]string) (string, error) {
		for _, name := range names {
			hosttest.Write(t, l.Host, map[string]string{name: "content"})
		}
		machine.Programs["kubeadm"] = printing("")
		return "error: timed out\n", errors.New("exit status 1")
	}
}

func TestANodeThatIsSomethingElseIsLeftAlone(t *testing.T) {
	for when, test := range map[string]struct{ name, endpoint, providerID, extraFile, want string }{
		"as planned":          {"w-1", endpoint, workerID, "/unrelated", ""},
		"under another name":  {"old", endpoint, workerID, "/unrelated", "node-in-use…already joined as Node old"},
		"in another cluster":  {"w-1", "other.example.com:6443", workerID, "/unrelated", "node-in-use…https://other.example.com:6443"},
		"as a control plane":  {"w-1", endpoint, workerID, host.APIServerManifest, "node-in-use…not as the worker"},
		"by kubeadm alone":    {"w-1", endpoint, "", "/unrelated", "node-in-use…kubeadm-vsphere migrate"},
		"as a clone's origin": {"w-1", endpoint, "vsphere://other", "/unrelated", "node-in-use…clone"},
	} {
		worker, _ := freshVM(t, dualStack(t), "w-1")
		hosttest.Join(t, worker.Host, test.name, test.endpoint, test.providerID)
		hosttest.Write(t, worker.Host, map[string]string{test.extraFile: ""})
		expect(t, "joined "+when, outcome(worker.Obstacle(standingOf(t, worker), Join)), test.want)
	}
}

func TestSomebodyElsesHalfDoneRunIsNotResumed(t *testing.T) {
	cp, _ := freshVM(t, dualStack(t), "cp-1")
	hosttest.Write(t, cp.Host, map[string]string{host.EtcdManifest: ""})
	expect(t, "init", outcome(cp.Obstacle(standingOf(t, cp), Init)), "node-in-use…did not start…etcd.yaml…kubeadm reset")
}

func TestInitResumesPastItsOwnLeftoversAndNoOthers(t *testing.T) {
	cp, machine := freshVM(t, dualStack(t), "cp-1")
	failAfterWriting(t, cp, machine, host.EtcdManifest)
	if err := cp.Init(t.Context(), standingOf(t, cp), Arguments{}); err == nil || !strings.Contains(err.Error(), "error: timed out\nmend the cause and run this command again") {
		t.Errorf("the error is %v", err)
	}
	expect(t, "init again", outcome(cp.Obstacle(standingOf(t, cp), Init)), "")
	expect(t, "join instead", outcome(cp.Obstacle(standingOf(t, cp), Join)), "node-in-use…unfinished `kubeadm init`")
	must(t, cp.Init(t.Context(), standingOf(t, cp), Arguments{ignoreErrors: []string{"Swap"}}))

	const start, end = "kubeadm init --config /etc/kubernetes/vsphere/init.yaml --skip-phases=show-join-command", " --skip-token-print --skip-certificate-key-print"
	want := []string{start + end, start + " --ignore-preflight-errors=Swap,FileAvailable--etc-kubernetes-manifests-etcd.yaml,Port-10250,Port-2379,Port-2380,DirAvailable--var-lib-etcd" + end}
	if diff := cmp.Diff(want, machine.Ran()); diff != "" || standingOf(t, cp).attempt != nil {
		t.Errorf("the attempt is %v\n%s", standingOf(t, cp).attempt, diff)
	}
}

func TestNoCheckIsNamedBesideAll(t *testing.T) {
	const file = "kind: JoinConfiguration\nnodeRegistration: {ignorePreflightErrors: [All]}\n"
	for want, args := range map[string]Arguments{"": {}, " --ignore-preflight-errors=all": {ignoreErrors: []string{"all"}}} {
		worker, machine := freshVM(t, dualStack(t), "w-1")
		if want == "" {
			worker.Files["join.yaml"] = []byte(file)
		}
		failAfterWriting(t, worker, machine, host.CACertificate)
		_ = worker.Join(t.Context(), standingOf(t, worker), pass, args)
		must(t, worker.Join(t.Context(), standingOf(t, worker), pass, args))
		if ran := machine.Ran(); ran[len(ran)-1] != "kubeadm join --config /run/kubeadm-vsphere/join.yaml"+want {
			t.Errorf("ran %q", ran)
		}
	}
}

func TestAFileThatAKillLeftEmptyIsMadeAgain(t *testing.T) {
	cp, machine := freshVM(t, dualStack(t), "cp-1")
	failAfterWriting(t, cp, machine, host.AdminKubeconfig)
	_ = cp.Init(t.Context(), standingOf(t, cp), Arguments{})
	hosttest.Write(t, cp.Host, map[string]string{host.KubeletKubeconfig: ""})
	must(t, cp.Init(t.Context(), standingOf(t, cp), Arguments{}))
	if diff := cmp.Diff(map[string]string{host.AdminKubeconfig: "content"}, hosttest.Files(t, cp.Host, host.KubernetesDir)); diff != "" {
		t.Error(diff)
	}
}

func TestAfterKubeadmResetAnAttemptCountsForNothing(t *testing.T) {
	cp, machine := freshVM(t, dualStack(t), "cp-1")
	failAfterWriting(t, cp, machine, host.EtcdManifest)
	_ = cp.Init(t.Context(), standingOf(t, cp), Arguments{})
	must(t, cp.Host.Remove(host.ManifestsDir))
	expect(t, "join", outcome(cp.Obstacle(standingOf(t, cp), Join)), "")
}

func TestTheTokenReachesKubeadmInAFileThatDoesNotOutlastIt(t *testing.T) {
	for _, result := range []error{nil, errors.New("exit status 1")} {
		worker, machine := freshVM(t, dualStack(t), "w-1")
		var given []byte
		machine.Programs["kubeadm"] = func(args []string) (string, error) {
			given, _ = worker.Host.ReadFile(args[2])
			if info, err := worker.Host.Stat(args[2]); err != nil || info.Mode() != 0o600 {
				t.Errorf("%s: %v, %v", args[2], info, err)
			}
			hosttest.Write(t, worker.Host, map[string]string{host.BootstrapKubeletKubeconfig: pass.Token.Reveal()})
			return "", result
		}
		if err := worker.Join(t.Context(), Standing{}, pass, Arguments{}); !errors.Is(err, result) {
			t.Errorf("the error is %v, want %v", err, result)
		}
		if diff := cmp.Diff([]string{"kubeadm join --config /run/kubeadm-vsphere/join.yaml"}, machine.Ran()); diff != "" || !strings.Contains(string(given), "token: abcdef.0123456789abcdef\n") {
			t.Errorf("kubeadm was given\n%s\n%s", given, diff)
		}
		for name, content := range hosttest.Files(t, worker.Host, "/") {
			if strings.Contains(content, pass.Token.Reveal()) {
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
		"a worker without a certificate": {"w-1", false, []string{"systemctl stop kubelet", join + " --ignore-preflight-errors=FileAvailable--etc-kubernetes-pki-ca.crt"}},
		"a worker with one":              {"w-1", true, []string{"systemctl start kubelet"}},
		"a control plane with one":       {"cp-1", true, []string{"systemctl start kubelet", join + " --skip-phases=preflight,control-plane-prepare,kubelet-start"}},
	} {
		l, machine := freshVM(t, dualStack(t), test.name)
		failAfterWriting(t, l, machine, host.CACertificate)
		_ = l.Join(t.Context(), standingOf(t, l), pass, Arguments{})
		if test.hasCertificate {
			hosttest.Join(t, l.Host, l.Name, endpoint, l.ProviderID)
		}
		must(t, l.Join(t.Context(), standingOf(t, l), pass, Arguments{}))
		if diff := cmp.Diff(test.want, machine.Ran()[1:]); diff != "" || standingOf(t, l).attempt != nil {
			t.Errorf("%s: the attempt is %v\n%s", when, standingOf(t, l).attempt, diff)
		}
	}
}

func TestAControlPlaneNeedsAWayToTheClustersKeys(t *testing.T) {
	cp, _ := freshVM(t, dualStack(t), "cp-1")
	expect(t, "with none", outcome(cp.NeedCertificates(Standing{}, pass)), "wrong input…token --control-plane")
	keyed := pass
	keyed.CertificateKey = "00"
	expect(t, "with the key", outcome(cp.NeedCertificates(Standing{}, keyed)), "")
	hosttest.Write(t, cp.Host, map[string]string{"/etc/kubernetes/pki/sa.key": ""})
	expect(t, "with copies", outcome(cp.NeedCertificates(Standing{}, pass)), "")
}

func TestThePrintedCommandDropsTheShellsProxy(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasSuffix(strings.ToLower(name), "_proxy") {
			t.Setenv(name, "")
		}
	}
	cp, _ := freshVM(t, dualStack(t), "cp-1")
	expect(t, "without a proxy", "$ "+cp.KubeadmCommand(Init, Arguments{}), "$ kubeadm init --config /etc/kubernetes/vsphere/init.yaml")
	t.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	t.Setenv("no_proxy", "example")
	expect(t, "with one", cp.KubeadmCommand(Join, Arguments{}),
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
		got := outcome(err)
		if err == nil {
			got = strings.Join(args.command(test.action, "f", kubeadmConfig{SkipPhases: []string{"addon/kube-proxy"}}), " ")
		}
		if expect(t, test.given, got, test.want); strings.Contains(got, "0123456789abcdef") {
			t.Errorf("%s holds the token", got)
		}
	}
}
