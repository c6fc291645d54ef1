package host_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLinksStayInsideACopy(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/file", []byte("outside"), 0o644))
	node, _ := hosttest.New(t, map[string]string{outside + "/file": "inside", "/etc/keep": ""})
	must(t, os.Symlink(outside+"/file", node.Root+"/etc/absolute"))
	must(t, os.Symlink(strings.Repeat("../", 20)+outside, node.Root+"/etc/climbing"))

	for _, name := range []string{"/etc/absolute", "/etc/climbing/file", "/../../" + outside + "/file"} {
		if got, err := node.ReadFile(name); string(got) != "inside" {
			t.Errorf("ReadFile(%s) = %q, %v; want the copy's own file", name, got, err)
		}
	}
	must(t, node.WriteFile("/etc/absolute", []byte("new"), 0o644))
	must(t, node.Remove("/etc/absolute"))
	if got, _ := node.ReadFile(outside + "/file"); string(got) != "new" {
		t.Errorf("the link's target in the copy holds %q, want it written and not removed", got)
	}
	if got, _ := os.ReadFile(outside + "/file"); string(got) != "outside" {
		t.Errorf("the file outside the copy now holds %q", got)
	}
}

func TestReadErrorsNameThePathOnTheNode(t *testing.T) {
	node, _ := hosttest.New(t, map[string]string{"/etc/keep": ""})
	must(t, syscall.Mkfifo(node.Root+"/etc/pipe", 0o600))
	must(t, os.Symlink("/etc/loop", node.Root+"/etc/loop"))
	for _, name := range []string{"/etc/missing", "/etc/pipe", "/etc/loop", "/etc"} {
		_, err := node.ReadFile(name)
		if err == nil || !strings.Contains(err.Error(), " "+name+":") || strings.Contains(err.Error(), node.Root) {
			t.Errorf("ReadFile(%s): %v", name, err)
		}
		if missing := errors.Is(err, fs.ErrNotExist); missing != (name == "/etc/missing") {
			t.Errorf("ReadFile(%s) counts as missing: %v", name, missing)
		}
	}
}

func TestACopyRunsNothing(t *testing.T) {
	if _, err := host.Open(filepath.Join(t.TempDir(), "missing"), &change.Gate{}); !diag.IsInput(err) {
		t.Errorf("a missing root gives %v, want wrong input", err)
	}
	node, err := host.Open(t.TempDir(), &change.Gate{})
	must(t, err)
	_, versionErr := node.KubeletVersion(t.Context())
	_, interfacesErr := node.Interfaces()
	for _, err := range []error{node.Systemctl(t.Context(), "restart", "kubelet"), versionErr, interfacesErr} {
		if !errors.Is(err, host.ErrNotLive) {
			t.Errorf("got %v, want ErrNotLive", err)
		}
	}
}

func TestSMBIOSPrefersTheSerialAndTriesBothByteOrders(t *testing.T) {
	const bios, swapped = "42010203-0405-0607-0809-0a0b0c0d0e0f", "03020142-0504-0706-0809-0a0b0c0d0e0f"
	for name, test := range map[string]struct {
		serial, uuid string
		want         []string
	}{
		"serial first":    {"VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e 0f\n", strings.ToUpper(swapped) + "\n", []string{bios, swapped}},
		"host's serial":   {"CZ12345678\n", swapped + "\n", []string{swapped, bios}},
		"serial alone":    {"VMware-42 01 02 03 04 05 06 07-08 09 0A 0B 0C 0D 0E 0F", "", []string{bios}},
		"nothing is set":  {"Not Specified", "00000000-0000-0000-0000-000000000000", nil},
		"a serial is cut": {"VMware-42 01 02", "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", nil},
	} {
		node, _ := hosttest.New(t, map[string]string{
			"/sys/class/dmi/id/product_serial": test.serial, "/sys/class/dmi/id/product_uuid": test.uuid,
		})
		smbios, err := node.SMBIOS()
		if diff := cmp.Diff(test.want, smbios.Candidates()); diff != "" || errors.Is(err, host.ErrNoSMBIOS) != (test.want == nil) {
			t.Errorf("%s: error %v\n%s", name, err, diff)
		}
	}
}

func TestTheLockKeepsASecondCommandOut(t *testing.T) {
	node, _ := hosttest.New(t, nil)
	unlock, err := node.Flock("join")
	must(t, err)
	if _, err := node.Flock("init"); !errors.Is(err, host.ErrLocked) || !strings.Contains(err.Error(), "join (process") {
		t.Errorf("the second lock gives %v, want ErrLocked that names join", err)
	}
	unlock()
	unlock, err = node.Flock("init")
	must(t, err)
	unlock()
}

func TestADryRunTakesNoLock(t *testing.T) {
	node, _ := hosttest.New(t, nil)
	node.Gate.DryRun = true
	unlock, err := node.Flock("join")
	must(t, err)
	unlock()
	if node.Exists("/var") {
		t.Error("a dry run made the state folder")
	}
}

func TestStateIsVersioned(t *testing.T) {
	state := host.State[map[string]int]{Name: "test.json", Version: 2}
	node, _ := hosttest.New(t, nil)
	if _, found, err := state.Read(node); found || err != nil {
		t.Errorf("before any write: found %v, error %v", found, err)
	}
	must(t, state.Write(node, map[string]int{"a": 1}))
	if got, found, err := state.Read(node); !found || err != nil || got["a"] != 1 {
		t.Errorf("read back %v, %v, %v", got, found, err)
	}
	for content, want := range map[string]string{
		`{"version": 3, "state": ["another shape"]}`: "has format 3, and this kubeadm-vsphere reads up to 2",
		`{"version": 2, "sta`:                        "is damaged",
		`{"state": {}}`:                              "it has no version",
	} {
		hosttest.Write(t, node, map[string]string{state.Path(): content})
		if _, _, err := state.Read(node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", content, err, want)
		}
	}
}

func TestBondsAndVLANsCountAsDevices(t *testing.T) {
	node, machine := hosttest.New(t, map[string]string{"/sys/class/net/ens192/device/vendor": "0x15ad"})
	address := []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")}
	machine.NICs = []host.Interface{
		{Name: "ens192", MAC: "00:50:56:00:00:01", Up: true},
		{Name: "cni0", MAC: "02:00:00:00:00:01", Addresses: address},
		{Name: "ens192.50", MAC: "00:50:56:00:00:01", Up: true, Addresses: address},
	}
	all, err := node.Interfaces()
	must(t, err)
	if !all[0].Device || all[1].Device || !all[2].Device {
		t.Errorf("got %#v, want all but cni0 to be devices", all)
	}
	if holder, _ := all.Holder(netip.MustParseAddr("192.0.2.11")); holder.Name != "ens192.50" {
		t.Errorf("the holder is %q, want the interface that is up", holder.Name)
	}
}

// withProgram returns the running machine, with nothing on its PATH but one shell script.
func withProgram(t *testing.T, name, script string) *host.Host {
	t.Helper()
	folder := t.TempDir()
	must(t, os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", folder)
	node, err := host.Open("", &change.Gate{})
	must(t, err)
	return node
}

func TestKubeadmSeesNoProxyAndNoPassword(t *testing.T) {
	node := withProgram(t, "kubeadm", "export -p")
	for _, name := range []string{"HTTP_PROXY", "https_proxy", "NO_PROXY", "all_proxy", "VSPHERE_PASSWORD", "KUBECONFIG"} {
		t.Setenv(name, "leaked")
	}
	var output bytes.Buffer
	must(t, node.Kubeadm(context.Background(), &output, "init"))
	if got := output.String(); strings.Contains(got, "leaked") || !strings.Contains(got, "PATH=") {
		t.Errorf("kubeadm's environment:\n%s", got)
	}
}

func TestKubeadmsOutputAndErrorHoldNoSecret(t *testing.T) {
	key := strings.Repeat("ab", 32)
	node := withProgram(t, "kubeadm", `printf 'Using token: abcdef.01234'; printf '56789abcdef\n'
echo `+key+`; echo hash sha256:`+key+`; printf 'error: bad token abcdef.0123456789abcdef' >&2; exit 1`)
	var output bytes.Buffer
	err := node.Kubeadm(context.Background(), &output, "join")
	want := "Using token: abcdef.[redacted]\n[redacted]\nhash sha256:" + key + "\nerror: bad token abcdef.[redacted]\n"
	if diff := cmp.Diff(want, output.String()); diff != "" {
		t.Error(diff)
	}
	if want := "run kubeadm join: exit status 1: error: bad token abcdef.[redacted]"; err == nil || err.Error() != want {
		t.Errorf("the error is %v, want %s", err, want)
	}
}

func TestAVendorsSuffixIsNoPartOfTheVersion(t *testing.T) {
	got, err := withProgram(t, "kubelet", "echo Kubernetes v1.33.4+vmware.1-fips").KubeletVersion(t.Context())
	if err != nil || got.String() != "1.33.4" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAVersionIsRememberedOnlyOnRequest(t *testing.T) {
	node, machine := hosttest.New(t, map[string]string{"/usr/bin/kubelet": "", "/opt/kubelet": ""})
	asked := 0
	machine.Programs["kubelet"] = func([]string) (string, error) {
		asked++
		return fmt.Sprintf("Kubernetes v1.34.%d", asked), nil
	}
	expect := func(program, want string) {
		t.Helper()
		if got, err := node.Version(t.Context(), program, "--version"); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v, want %s", program, got, err, want)
		}
	}
	expect("kubelet", "1.34.1")
	expect("kubelet", "1.34.2")
	node.RememberVersions()
	expect("kubelet", "1.34.3")
	expect("/usr/bin/kubelet", "1.34.3")
	expect("/opt/kubelet", "1.34.4")
}

func FuzzSMBIOS(f *testing.F) {
	f.Add("VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e 0f\n", "03020142-0504-0706-0809-0A0B0C0D0E0F\n")
	f.Add("VMware-", "--")
	f.Fuzz(func(t *testing.T, serial, uuid string) {
		node, _ := hosttest.New(t, map[string]string{"/sys/class/dmi/id/product_serial": serial, "/sys/class/dmi/id/product_uuid": uuid})
		smbios, _ := node.SMBIOS()
		for _, candidate := range smbios.Candidates() {
			if len(candidate) != 36 || strings.Trim(candidate, "0123456789abcdef-") != "" {
				t.Errorf("%q is no UUID", candidate)
			}
		}
	})
}

func TestAFileTooDenseToParseIsNotHandedOut(t *testing.T) {
	h := &host.Host{Root: t.TempDir()}
	if err := os.WriteFile(filepath.Join(h.Root, "config.yaml"), []byte(strings.Repeat("- a\n", 1_000_001)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := h.ReadFile("/config.yaml"); err == nil || !strings.Contains(err.Error(), "than the limit of 1000000") {
		t.Errorf("got %v", err)
	}
}
