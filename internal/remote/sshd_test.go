//go:build realbin && linux

package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cli"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote/serve"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

// On a node this test binary is the real program, with one stand-in command: `shell CODE WORD...`.
func TestMain(m *testing.M) {
	if os.Args[0] == "workstation" {
		runUntilKilled(os.Args[1])
	}
	if filepath.Base(os.Args[0]) != "kubeadm-vsphere" {
		os.Exit(m.Run())
	}
	at := slices.Index(os.Args, "shell")
	if at < 0 {
		os.Exit(cli.Run(context.Background(), cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Args[1:]))
	}
	session := serve.Session{Name: "shell", In: os.Stdin, Err: os.Stderr, Progress: term.NewProgress(os.Stderr)}
	status, err := session.Run(context.Background(), func(ctx context.Context, stderr io.Writer) int {
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", os.Args[at+1], "sh"}, os.Args[at+2:]...)...)
		cmd.Stderr = stderr
		printed, _ := cmd.Output()
		_, _ = os.Stdout.Write(printed)
		return cmd.ProcessState.ExitCode()
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 3
	}
	os.Exit(status)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o700))
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		must(t, err)
	}
	return string(content)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, wait.Until(ctx, 20*time.Millisecond, func(context.Context) error {
		if !holds() {
			return errors.New("not yet so: " + what)
		}
		return nil
	}))
}

// newKey returns the public half.
func newKey(t *testing.T, path string) string {
	t.Helper()
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path).Run())
	return strings.TrimSpace(read(t, path+".pub"))
}

// site is a workstation's folder, with its SSH configuration and known hosts.
type site struct {
	t       *testing.T
	dir     string
	cluster *bootstrap.Cluster
	userKey string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir()}
	t.Setenv("PATH", testbin.Tool(t, "openssh", "bin")+":"+os.Getenv("PATH"))
	t.Setenv("HOME", s.dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	s.userKey = newKey(t, s.dir+"/id")
	s.cluster = &bootstrap.Cluster{SSH: bootstrap.SSH{ConfigFile: "ssh_config"}, Source: bootstrap.Source{Dir: s.dir}}
	return s
}

// configure puts those sections before the defaults.
func (s *site) configure(format string, args ...any) {
	write(s.t, s.dir+"/ssh_config", fmt.Sprintf(format, args...)+
		fmt.Sprintf("\nHost *\nUser ops\nIdentityFile %[1]s/id\nUserKnownHostsFile %[1]s/known_hosts\nGlobalKnownHostsFile /dev/null\n", s.dir))
}

func (s *site) know(host string, n *node, key string) {
	write(s.t, s.dir+"/known_hosts", read(s.t, s.dir+"/known_hosts")+fmt.Sprintf("[%s]:%d %s\n", host, n.port, key))
}

func (s *site) fleet(ask func(string, bool) (string, error)) *remote.Fleet {
	fleet := remote.NewFleet(s.cluster, ask)
	fleet.SendProgram("/proc/self/exe")
	s.t.Cleanup(fleet.Close)
	return fleet
}

func (s *site) open(n *node) remote.Machine {
	s.t.Helper()
	machine, err := s.fleet(nil).Open(s.t.Context(), n.Node)
	must(s.t, err)
	return machine
}

// node is a real sshd on loopback, in namespaces in which /usr/local, /var/lib, /run and /sys/class are the test's.
// Its user is ops. A stand-in for sudo makes that root of another user namespace.
type node struct {
	bootstrap.Node
	t       *testing.T
	dir     string
	port    uint16
	hostKey string
}

const vmUUID = "42010203-0405-0607-0809-0a0b0c0d0e0f"

func planned(name string) bootstrap.Node {
	return bootstrap.Node{Name: name, ProviderID: "vsphere://" + vmUUID, IPs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}
}

const bootScript = `set -e
cd "$1"
mount -n --bind passwd /etc/passwd
mount -n --bind local /usr/local
mount -n --bind lib /var/lib
mount -n --bind class /sys/class
mount -n --bind run /run
mount -n -o remount,bind,noexec /run
exec unshare --map-user=1000 --map-group=1000 "$2" -D -e -f "$1/sshd_config" 2>log`

// loginShell prints a banner on both streams, and notes each command line.
const loginShell = `#!/bin/sh
printf '%s\n' "$2" >>DIR/commands
env >>DIR/environment
printf 'Welcome\nready\n{"findings": []}'
printf 'Authorized use only' >&2
PATH=DIR/bin:/usr/bin:/bin exec /bin/sh "$@"
`

func (s *site) boot(name string, sshdOptions ...string) *node {
	t := s.t
	n := &node{t: t, dir: t.TempDir(), port: testport.Reserve(t).Port()}
	n.Node = planned(name)
	n.hostKey = newKey(t, n.dir+"/host_key")
	for name, content := range map[string]string{
		"passwd":                    "root:x:0:0::DIR:/bin/false\nops:x:1000:1000::DIR:DIR/login\n",
		"login":                     loginShell,
		"bin/sudo":                  "#!/bin/sh\n[ $1 = -n ] && shift && exec unshare --map-root-user \"$@\"\n",
		"authorized_keys":           s.userKey,
		"class/dmi/id/product_uuid": vmUUID + "\n",
		"sshd_config": strings.Join(sshdOptions, "\n") + fmt.Sprintf("\nListenAddress 127.0.0.1:%d\n", n.port) +
			"HostKey DIR/host_key\nAuthorizedKeysFile DIR/authorized_keys\nStrictModes no\nPidFile none\nPerSourcePenalties no\nAcceptEnv *\n",
	} {
		write(t, n.dir+"/"+name, strings.ReplaceAll(content, "DIR", n.dir))
	}
	for _, folder := range []string{"local", "lib", "run"} {
		must(t, os.Mkdir(n.dir+"/"+folder, 0o755))
	}
	program := testbin.Tool(t, "openssh", "bin", "sshd")
	sshd := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", bootScript, "sh", n.dir, program)
	sshd.SysProcAttr, sshd.Stderr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}, os.Stderr
	must(t, sshd.Start())
	t.Cleanup(func() {
		_ = sshd.Process.Kill()
		_ = sshd.Wait()
		if t.Failed() {
			t.Logf("sshd of %s:\n%s", name, read(t, n.dir+"/log"))
		}
	})
	eventually(t, "sshd listens", func() bool { return strings.Contains(read(t, n.dir+"/log"), "Server listening") })
	return n
}

// bootKnown starts the site's one node, under a known key and with the program installed.
func (s *site) bootKnown(sshdOptions ...string) *node {
	n := s.boot("cp-1", sshdOptions...)
	s.configure("Port %d", n.port)
	s.know("127.0.0.1", n, n.hostKey)
	return n
}

func (n *node) withProgram() *node {
	write(n.t, n.dir+"/local/bin/kubeadm-vsphere", read(n.t, "/proc/self/exe"))
	return n
}

// commands counts those that ssh has brought.
func (n *node) commands() int { return strings.Count(read(n.t, n.dir+"/commands"), "\n") }

// files lists what is in /usr/local, /var/lib and /run.
func (n *node) files() (names []string) {
	for _, folder := range []string{"local", "lib", "run"} {
		_ = filepath.WalkDir(n.dir+"/"+folder, func(path string, _ os.DirEntry, _ error) error {
			if name := strings.TrimPrefix(path, n.dir+"/"); name != folder {
				names = append(names, name)
			}
			return nil
		})
	}
	return names
}

// cable is a TCP relay to a node, which a test can cut.
type cable struct {
	port        uint16
	connections chan net.Conn
}

func newCable(t *testing.T, n *node) *cable {
	listener := testport.Listen(t)
	c := &cable{port: listener.Addr().(*net.TCPAddr).AddrPort().Port(), connections: make(chan net.Conn, 100)}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", n.port))
			if err != nil {
				return
			}
			c.connections <- near
			for _, pair := range [][2]net.Conn{{near, far}, {far, near}} {
				go func() {
					_, _ = io.Copy(pair[0], pair[1])
					_ = pair[0].Close()
				}()
			}
		}
	}()
	return c
}

func (c *cable) cut() { _ = (<-c.connections).Close() }

// expectFinding wants a refusal with one finding about cp-1, whose message and fix hold those texts.
func expectFinding(t *testing.T, err error, check string, texts ...string) {
	t.Helper()
	refusal, refused := errors.AsType[*bootstrap.Refusal](err)
	if !refused || len(refusal.Findings) != 1 || refusal.Findings[0].Check != check || refusal.Findings[0].Subject != "cp-1" {
		t.Fatalf("got %v, want one finding %s about cp-1", err, check)
	}
	for _, text := range texts {
		if said := refusal.Findings[0].Message + "\n" + refusal.Findings[0].Fix; !strings.Contains(said, text) {
			t.Errorf("the finding lacks %q:\n%s", text, said)
		}
	}
}

// shell is a command for the stand-in, which prints an empty result unless the code exits.
func shell(code string, words ...string) remote.Command {
	return remote.Command{Args: append([]string{"shell", code + "\necho '{\"findings\": []}'"}, words...)}
}
