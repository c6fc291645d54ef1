package recovery

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

const (
	unitFile   = "/etc/systemd/system/kubeadm-vsphere-recover.service"
	dropInFile = unitFile + ".d/50-from-cluster.conf"
)

// controlPlane has this program installed, and a stand-in for systemd.
func controlPlane(t *testing.T) (*host.Host, *hosttest.Machine) {
	node, machine := hosttest.New(t, map[string]string{"/usr/local/bin/kubeadm-vsphere": ""})
	machine.Programs["kubeadm-vsphere"] = func([]string) (string, error) { return "kubeadm-vsphere host watcher-kubeconfig", nil }
	file, state := "disabled", "inactive"
	machine.Programs["systemctl"] = func(args []string) (string, error) {
		switch args[0] {
		case "enable":
			file, state = "enabled", "active"
		case "disable":
			file, state = "disabled", "inactive"
		case "stop":
			state = "inactive"
		}
		return "UnitFileState=" + file + "\nActiveState=" + state, nil
	}
	return node, machine
}

func install(t *testing.T, node *host.Host, files ...string) {
	t.Helper()
	if WatchInstalled(t.Context(), node) {
		t.Fatal("it counts as installed before")
	}
	if err := InstallWatch(t.Context(), node); err != nil || !WatchInstalled(t.Context(), node) {
		t.Fatalf("it does not count as installed: %v", err)
	}
	if got := slices.Sorted(maps.Keys(hosttest.Files(t, node, "/etc/systemd"))); !slices.Equal(got, files) {
		t.Errorf("the node has %q, want %q", got, files)
	}
}

func TestTheUnitIsInstalledStartedAgainAndRemoved(t *testing.T) {
	node, machine := controlPlane(t)
	install(t, node, unitFile, dropInFile)
	if dropIn, _ := node.ReadFile(dropInFile); strings.Count(string(dropIn), "/usr/local/bin/kubeadm-vsphere ") != 2 {
		t.Errorf("the drop-in is:\n%s", dropIn)
	}
	_, _ = machine.Programs["systemctl"]([]string{"stop"})
	install(t, node, unitFile, dropInFile)

	err := RemoveWatch(t.Context(), node)
	disabled := slices.Contains(machine.Ran(), "systemctl disable --now kubeadm-vsphere-recover.service")
	if left := hosttest.Files(t, node, "/etc/systemd"); err != nil || len(left) > 0 || !disabled {
		t.Errorf("got %v after %q, and the node has %q", err, machine.Ran(), left)
	}
}

func TestAnOperatorsOwnSetUpHasNoDropInAndIsNotStartedAgain(t *testing.T) {
	node, machine := controlPlane(t)
	install(t, node, unitFile, dropInFile)
	hosttest.Write(t, node, map[string]string{"/etc/kubeadm-vsphere/recover/kubeconfig": "own"})
	install(t, node, unitFile)
	if !slices.Contains(machine.Ran(), "systemctl stop kubeadm-vsphere-recover.service") {
		t.Errorf("the earlier watcher runs on, after %q", machine.Ran())
	}
	_, _ = machine.Programs["systemctl"]([]string{"stop"})
	if !WatchInstalled(t.Context(), node) {
		t.Error("a watcher that may have ended on a rejected login would be started again")
	}
}

func TestTheKubeconfigHasOnlyTheNewTokenAndAPrivateFolder(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/namespaces/kubeadm-vsphere/serviceaccounts/recover/token" {
			t.Errorf("it asks for %s", r.URL.Path)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "status": {"token": "minted"}}`)
	}))
	defer server.Close()
	admin, err := kube.ForConfig(&rest.Config{Host: server.URL, BearerToken: "administrator"})
	if err != nil {
		t.Fatal(err)
	}

	node, _ := hosttest.New(t, nil)
	if err := WriteKubeconfig(t.Context(), node, admin); err != nil {
		t.Fatal(err)
	}
	text, _ := node.ReadFile("/run/kubeadm-vsphere-recover/kubeconfig")
	folder, _ := node.Stat("/run/kubeadm-vsphere-recover")
	if !strings.Contains(string(text), "token: minted") || strings.Contains(string(text), "administrator") || folder.Mode().Perm() != 0o700 {
		t.Errorf("the folder has the mode %s, and the kubeconfig is:\n%s", folder.Mode(), text)
	}

	open, _ := hosttest.New(t, map[string]string{"/run/kubeadm-vsphere-recover/other": ""})
	if err := WriteKubeconfig(t.Context(), open, admin); err == nil || open.Exists(Kubeconfig) {
		t.Errorf("in a folder that all can enter, got %v", err)
	}
}
