// Package kubelettest has a stand-in for a node on which systemd runs a kubelet. At each start it takes its
// settings from the node's files, and serves /healthz and /configz on loopback ports of its own.
//
// It reads those files with package kubelet, so it proves nothing about that reading. The end-to-end tests do.
package kubelettest

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Head opens a configuration file or drop-in.
const Head = "apiVersion: " + kubelet.APIVersion + "\nkind: " + kubelet.Kind + "\n"

// The files of the kubelet's package.
const (
	UnitFile  = "/usr/lib/systemd/system/kubelet.service"
	ExtraArgs = "/etc/default/kubelet"
)

// ShowsArguments is a file. On a node that has it, the stand-in's command line can be read in /proc.
const ShowsArguments = "/proc/stand-in"

// Files returns the files of a joined node, with others in their place or beside them.
func Files(others map[string]string) map[string]string {
	files := map[string]string{
		UnitFile: "[Service]\nEnvironmentFile=-" + host.KubeletFlagsEnv + "\nEnvironmentFile=-" + ExtraArgs +
			"\nExecStart=/usr/bin/kubelet --config=" + host.KubeletConfig + " $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n",
		host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS="--config-dir=` + host.DropInDir + "\"\n",
		host.KubeletConfig:   Head,
		host.PoolDropIn:      Head,
	}
	maps.Copy(files, others)
	return files
}

// Behaviour says how the stand-in departs from a kubelet that takes all that it is given.
type Behaviour struct {
	// Crash gives the error with which the kubelet exits, after one good answer from /healthz, or the empty string.
	Crash func(settings kubelet.Fields) string
	// Report may alter what /configz shows.
	Report func(settings kubelet.Fields)
	// ConfigzStatus and HealthzStatus replace a good answer.
	ConfigzStatus, HealthzStatus int
}

// Kubelet is the stand-in.
type Kubelet struct {
	// Service is quick to call a kubelet settled.
	kubelet.Service
	Machine *hosttest.Machine

	mu        sync.Mutex
	behaviour Behaviour
	starts    int
	running   kubelet.Fields
	crash     string
}

// Start returns a node with Files(others) and a running kubelet.
func Start(t testing.TB, others map[string]string) *Kubelet {
	t.Helper()
	node, machine := hosttest.New(t, Files(others))
	k := &Kubelet{Service: kubelet.Service{Host: node, Settle: 20 * time.Millisecond}, Machine: machine}
	health, server := httptest.NewServer(http.HandlerFunc(k.healthz)), httptest.NewUnstartedServer(http.HandlerFunc(k.configz))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(health.Close)
	t.Cleanup(server.Close)

	key, err := keyutil.MarshalPrivateKeyToPEM(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	ports := fmt.Sprintf(" --healthz-port=%d --port=%d", port(health), port(server))
	hosttest.Write(t, node, map[string]string{
		host.KubeletDir + "/pki/kubelet.crt": certificate,
		host.KubernetesDir + "/client.pem":   certificate + string(key),
		host.KubeletKubeconfig: "current-context: c\ncontexts: [{name: c, context: {user: u}}]\n" +
			"users: [{name: u, user: {client-certificate: client.pem, client-key: client.pem}}]\n",
		// Flags outlast any change to the configuration, so no test ever reaches for the kubelet's usual ports.
		UnitFile: strings.Replace(Files(nil)[UnitFile], " --config=", ports+" --config=", 1),
	})
	k.Install("v1.34.3")
	machine.Programs["systemctl"], machine.Programs["journalctl"] = k.systemctl, k.journalctl
	if err := k.start(); err != nil {
		t.Fatal(err)
	}
	return k
}

func port(server *httptest.Server) int { return server.Listener.Addr().(*net.TCPAddr).Port }

// Install sets the release. It counts from the next start.
func (k *Kubelet) Install(version string) {
	k.Machine.Programs["kubelet"] = func([]string) (string, error) { return "Kubernetes " + version, nil }
}

// Behave sets the behaviour. Crash counts from the next start.
func (k *Kubelet) Behave(behaviour Behaviour) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.behaviour = behaviour
}

// Running returns a setting of the running kubelet as text.
func (k *Kubelet) Running(name string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.running[name].Text()
}

// Restarts counts the starts after the first.
func (k *Kubelet) Restarts() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.starts - 1
}

func (k *Kubelet) start() error {
	config, err := k.Load(context.Background())
	if err != nil {
		return err
	}
	k.starts++
	k.running, k.crash = config.Settings.Fields(), ""
	if k.behaviour.Crash != nil {
		k.crash = k.behaviour.Crash(k.running)
	}
	return k.writeArguments(config.CommandLine)
}

// writeArguments shows the command line in /proc, on a node that has the file ShowsArguments.
func (k *Kubelet) writeArguments(line *kubelet.CommandLine) error {
	if !k.Host.Exists(ShowsArguments) {
		return nil
	}
	folder := filepath.Join(k.Host.Root, "proc", strconv.Itoa(100+k.starts))
	words := append([]string{line.Program}, lists.Map(line.Flags, kubelet.Flag.String)...)
	return errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, "cmdline"), []byte(strings.Join(words, "\x00")), 0o644))
}

func (k *Kubelet) systemctl(args []string) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case !slices.Contains(args, kubelet.Unit):
	case args[0] == "restart":
		return "", k.start()
	case args[0] == "stop":
		k.running = nil
	case args[0] == "show" && k.running == nil:
		return "MainPID=0\nActiveState=failed", nil
	case args[0] == "show":
		return fmt.Sprintf("MainPID=%d\nActiveState=active", 100+k.starts), nil
	}
	return "", nil
}

func (k *Kubelet) journalctl([]string) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.crash == "" {
		return "", nil
	}
	return "E0102 03:04:05.000000 1 run.go:1] \"command failed\" err=\"" + k.crash + "\"\nI0102 03:04:05.000001 1 run.go:2] \"Stopping\"", nil
}

func (k *Kubelet) healthz(w http.ResponseWriter, _ *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.crash != "" {
		k.running = nil
	}
	w.WriteHeader(max(k.behaviour.HealthzStatus, http.StatusOK))
}

func (k *Kubelet) configz(w http.ResponseWriter, _ *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	shown := maps.Clone(k.running)
	if k.behaviour.Report != nil {
		k.behaviour.Report(shown)
	}
	w.WriteHeader(max(k.behaviour.ConfigzStatus, http.StatusOK))
	_, _ = fmt.Fprintf(w, `{"kubeletconfig":%s}`, shown.JSON())
}
