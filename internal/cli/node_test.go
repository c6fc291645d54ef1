package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

const joinToken = "abcdef.0123456789abcdef"

// withBundleAndNodeCopy moves into a folder with the highly available example's bundle, and the copy of a fresh cp-1 in node.
func withBundleAndNodeCopy(t *testing.T) {
	t.Helper()
	example, err := filepath.Abs("../../examples/highly-available")
	if err != nil {
		t.Fatal(err)
	}
	inFolder(t, nil)
	run(t, "render", "--config", example+"/cluster.yaml", "--topology", example+"/topology.yaml", "--out", "bundle").expect(t, 0)
	must(t, os.CopyFS("node", fstest.MapFS{"sys/class/dmi/id/product_uuid": {Data: []byte("03020142-0504-0706-0809-0A0B0C0D0E02\n")}}))
}

func TestPrepareWritesTheNodesFolderAndPrintsTheCommand(t *testing.T) {
	withBundleAndNodeCopy(t)
	run(t, "prepare", "--root", "node", "--bundle", "bundle", "--", "--upload-certs").
		expect(t, 0, "kubeadm init --config /etc/kubernetes/vsphere/init.yaml --upload-certs")
	written, _ := os.ReadFile("node/etc/kubernetes/vsphere/init.yaml")
	if !strings.Contains(string(written), "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02") {
		t.Errorf("init.yaml holds:\n%s", written)
	}
	run(t, "prepare", "--root", "node", "--bundle", "bundle", "-o", "json").expect(t, 0, `"node": "cp-1"`, `"changed": false`)
	run(t, "prepare", "--root", "node", "--bundle", "bundle", "--node", "cp-2").expect(t, 1, "node-mismatch")
}

func TestADryRunOfInitTellsEveryStepAndNoPassword(t *testing.T) {
	withBundleAndNodeCopy(t)
	t.Setenv("VSPHERE_USER", "k8s@vsphere.local")
	t.Setenv("VSPHERE_PASSWORD", "never-printed")
	result := run(t, "init", "--root", "node", "--bundle", "bundle", "--dry-run")
	result.expect(t, 0, "as k8s@vsphere.local", "kind: InitConfiguration",
		"would run kubeadm init", "would switch kube-vip", "would install the addons")
	if _, err := os.Stat("node/etc"); err == nil || strings.Contains(fmt.Sprint(result), "never-printed") {
		t.Errorf("it wrote files, or printed the password: %v", result)
	}
}

func TestWrongUsageOnANodeNeverQuotesAToken(t *testing.T) {
	withBundleAndNodeCopy(t)
	t.Setenv("KUBEADM_VSPHERE_TOKEN", "")
	for args, want := range map[string]string{
		"join":                          "joining needs a token",
		"join TOKEN":                    "ENDPOINT",
		"join a TOKEN":                  "too many arguments",
		"join --token-file TOKEN":       "--token-file: was given what looks like a secret",
		"join phase write --pool TOKEN": "--pool: was given what looks like a secret",
		"join --token TOKEN":            "--discovery-token-ca-cert-hash: is needed",
		"init --kubeconfig other":       "a node uses its own credentials",
		"init --bundle bundle -- TOKEN": "only flags can be passed on",
		"init --skip-phases identify":   "cannot be skipped",
	} {
		words := strings.Fields(strings.Replace(args, "TOKEN", joinToken, 1))
		result := run(t, append([]string{words[0], "--root=node", "--dry-run"}, words[1:]...)...)
		result.expect(t, 2, want)
		if strings.Contains(fmt.Sprint(result), "0123456789abcdef") {
			t.Errorf("%s quotes the token: %v", args, result)
		}
	}
	if result := run(t, "token", joinToken); strings.Contains(fmt.Sprint(result), "0123456789abcdef") {
		t.Errorf("token quotes its argument: %v", result)
	}
}

func TestASecretComesFromAFlagAFileOrTheEnvironment(t *testing.T) {
	file, empty := filepath.Join(t.TempDir(), "token"), filepath.Join(t.TempDir(), "empty")
	must(t, os.WriteFile(file, []byte("\ufefffrom-file\r\n"), 0o600))
	must(t, os.WriteFile(empty, []byte("\n"), 0o600))
	t.Setenv(wellknown.TokenVariable, "from-environment\n")

	for _, test := range []struct{ flag, file, want string }{
		{"from-flag", "", "from-flag"}, {"", file, "from-file"}, {"", "", "from-environment"},
		{"from-flag", file, ""}, {"", empty, ""}, {"", file + ".missing", ""},
	} {
		got, err := readSecret("--token", test.flag, test.file, wellknown.TokenVariable)
		if got.Reveal() != test.want || diag.IsInput(err) != (test.want == "") {
			t.Errorf("%+v gives %q and %v", test, got.Reveal(), err)
		}
	}
}
