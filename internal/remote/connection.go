package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	loginLimit = time.Minute
	closeLimit = 5 * time.Second
	// maxSessions keeps below sshd's default of ten on one connection.
	maxSessions = 8

	localProgram    = "/usr/local/bin/kubeadm-vsphere"
	packagedProgram = "/usr/bin/kubeadm-vsphere"
	// copyPrefix, with a process id, is the folder of a temporary copy. /run and /tmp often forbid programs.
	copyPrefix = "/usr/local/.kubeadm-vsphere-copy."
)

// digestFunction prints a file's SHA-256 and a further word. openssl uses the CPU's instructions for that, which some sha256sum do not.
const digestFunction = `digest() { openssl dgst -sha256 -r <"$1" 2>/dev/null || sha256sum <"$1"; }
`

// holdScript tells who the machine is, and then holds the connection open until its standard input ends.
// That happens however this process ends, so neither ssh nor a temporary copy outlasts it.
const holdScript = digestFunction + `trap 'rm -rf "$1$$"' EXIT
trap exit HUP PIPE TERM
echo "process $$"
echo "user $(id -u)"
echo "machine $(uname -m)"
echo "serial $(cat /sys/class/dmi/id/product_serial 2>/dev/null)"
echo "uuid $(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
[ -x "$2" ] && echo "local $(digest "$2")"
[ -x "$3" ] && echo "packaged $(digest "$3")"
echo ready
cat >/dev/null`

// facts is what a machine says of itself.
type facts struct {
	process int
	isRoot  bool
	// machine is the architecture as uname names it.
	machine                     string
	smbios                      host.SMBIOS
	localDigest, packagedDigest string
}

func (f *facts) read(line string) {
	key, value, _ := strings.Cut(line, " ")
	digest, _, _ := strings.Cut(value, " ")
	switch key {
	case "process":
		f.process, _ = strconv.Atoi(value)
	case "user":
		f.isRoot = value == "0"
	case "machine":
		f.machine = clean(value)
	case "serial":
		f.smbios.Serial = host.ParseSMBIOS(value, "").Serial
	case "uuid":
		f.smbios.UUID = host.ParseSMBIOS("", value).UUID
	case "local":
		f.localDigest = digest
	case "packaged":
		f.packagedDigest = digest
	}
}

// connection is an ssh process that has logged in to a node, and that later commands share.
type connection struct {
	socket, user string
	facts        facts
	// said is the end of ssh's standard error.
	said     tail
	sessions slots
	// copying guards hasCopy, which says that the temporary copy of the program is there.
	copying slots
	hasCopy bool

	input io.Closer
	kill  func()
	// cleaned is closed when the holding script has ended, and exited when ssh has.
	cleaned, exited chan struct{}
}

var errLogin = errors.New("ssh has failed")

// connect logs in. With errLogin, the connection holds what ssh said.
func connect(ctx context.Context, r *route, socket string) (*connection, error) {
	c := &connection{
		socket: socket, user: r.settings["user"], sessions: make(slots, maxSessions), copying: make(slots, 1),
		cleaned: make(chan struct{}), exited: make(chan struct{}),
	}
	hold := newScript("connect", holdScript, copyPrefix, localProgram, packagedProgram)
	lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
	c.kill = kill
	first := options("StrictHostKeyChecking=yes", "ControlMaster=yes", "ControlPath="+socket)
	cmd := sshCommand(lifetime, "ssh", r.args(first, hold.command(c.user))...)

	ready, reading := make(chan struct{}), false
	setReady, setCleaned := sync.OnceFunc(func() { close(ready) }), sync.OnceFunc(func() { close(c.cleaned) })
	cmd.Stdout = &lineWriter{onLine: func(line string) {
		switch {
		case line == hold.mark && !isClosed(ready):
			reading = true
		case strings.HasPrefix(line, hold.mark):
			setCleaned()
		case reading && line == "ready":
			reading = false
			setReady()
		case reading:
			c.facts.read(line)
		}
	}}
	cmd.Stderr = &lineWriter{onLine: func(line string) {
		if line != hold.mark {
			c.said.add(line)
		}
	}}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = c.start(cmd)
	}
	if err != nil {
		kill()
		return nil, err
	}
	c.input = input
	_, _ = io.WriteString(input, hold.line()) // this fails only if ssh has ended

	ctx, cancel := context.WithTimeoutCause(ctx, loginLimit, wait.TimeoutError("the login has not ended within a minute"))
	defer cancel()
	select {
	case <-ready:
		return c, nil
	case <-c.exited:
		return c, errLogin
	case <-ctx.Done():
		kill()
		<-c.exited
		return nil, context.Cause(ctx)
	}
}

// start ties ssh to this process. After a kill it would otherwise stay for as long as a command runs on the node.
func (c *connection) start(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		dieWithThread(cmd.SysProcAttr)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // what it said tells more than its status
		}
		c.kill()
		close(c.exited)
	}()
	return <-started
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (c *connection) ended() bool { return isClosed(c.exited) || isClosed(c.cleaned) }

// close lets the holding script clean up, and then ends ssh.
func (c *connection) close() {
	_ = c.input.Close()
	select {
	case <-c.cleaned:
	case <-c.exited:
	case <-time.After(closeLimit):
	}
	select {
	case <-c.exited: // it logs out by itself, unless a command or a forwarded connection goes on
	case <-time.After(time.Second):
	}
	c.kill()
	<-c.exited
}

func (c *connection) copyPath() string {
	return copyPrefix + strconv.Itoa(c.facts.process) + "/kubeadm-vsphere"
}

// sharedArgs makes ssh use this connection or fail. It would otherwise make a new one, to a machine that has proved nothing.
func (c *connection) sharedArgs(more ...string) []string {
	own := options("ControlMaster=no", "ControlPath="+c.socket, "ProxyCommand=false", "BatchMode=yes")
	return slices.Concat([]string{"-F", os.DevNull, "-T"}, own, more, []string{"--", "node"})
}

// call is one run of a script.
type call struct {
	script script
	input  []byte
	// stream follows input, and output gets what the script prints in place of the outcome. Both may be nil.
	stream io.Reader
	output io.Writer
	// holdInput keeps standard input open, so that its end tells the script that the connection is lost.
	holdInput bool
	// onLine gets each line of its standard error as it is. It may be nil.
	onLine func(string)
}

// outcome is how a script has ended.
type outcome struct {
	status  int
	printed []byte
	said    *tail
}

var errLost = errors.New("the SSH connection was lost")

// run runs a script to its end. An error means that it was not seen to end.
func (c *connection) run(ctx context.Context, call call) (outcome, error) {
	done, err := c.sessions.take(ctx)
	if err != nil {
		return outcome{}, err
	}
	defer done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	printed, said, begun := &boundedBuffer{onFull: cancel}, &tail{}, false
	lines := &lineWriter{onLine: func(line string) {
		switch {
		case line == call.script.mark:
			said, begun = &tail{}, true
		case begun && call.onLine != nil:
			call.onLine(line)
		default:
			said.add(line)
		}
	}}
	cmd := sshCommand(ctx, "ssh", append(c.sharedArgs(), call.script.command(c.user))...)
	cmd.Stdout, cmd.Stderr = printed, lines
	if call.output != nil {
		cmd.Stdout = call.script.divert(printed, call.output, cancel)
	}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return outcome{}, cmp.Or(context.Cause(ctx), err)
	}
	go func() {
		// A write fails only if the script or ssh has ended, which its output shows.
		_, _ = io.WriteString(input, call.script.line())
		_, _ = input.Write(call.input)
		if call.stream != nil {
			_, _ = io.Copy(input, reportingReader{call.stream, cancel})
		}
		if !call.holdInput {
			_ = input.Close()
		}
	}()
	_ = cmd.Wait()
	lines.flush()

	own, status, ended := call.script.unframe(printed.data)
	switch {
	case ended && (call.stream == nil || ctx.Err() == nil):
		return outcome{status, own, said}, nil
	case ctx.Err() != nil:
		return outcome{}, context.Cause(ctx)
	}
	select {
	case <-c.exited:
		return outcome{}, fmt.Errorf("%w: %s", errLost, cmp.Or(c.said.String(), "ssh has ended"))
	case <-time.After(time.Second):
		return outcome{}, fmt.Errorf("%w: %s", errLost, cmp.Or(said.String(), "the session has ended early"))
	}
}
