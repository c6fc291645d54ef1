package host

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// Run runs a command that changes something: through the gate, and with a clean
// environment, to which command.Env is added. On a copy it works only as a dry run.
func (h *Host) Run(ctx context.Context, command change.Command) error {
	command.Env = append(cleanEnvironment(os.Environ()), command.Env...)
	if !h.Live() {
		return h.Gate.Do("run "+command.String(), func() error { return ErrNotLive })
	}
	return h.Machine.Run(ctx, h.Gate, command)
}

// Output runs a command that only reads, also in a dry run, and returns what it printed.
func (h *Host) Output(ctx context.Context, name string, args ...string) (string, error) {
	if !h.Live() {
		return "", ErrNotLive
	}
	output, err := h.Machine.Output(ctx, change.Command{Name: name, Args: args, Env: cleanEnvironment(os.Environ())})
	return strings.TrimSpace(output), err
}

// Kubeadm runs kubeadm. What it prints reaches output, which may be nil, without tokens and keys.
func (h *Host) Kubeadm(ctx context.Context, output io.Writer, args ...string) error {
	redacted := &redactor{out: output}
	err := h.Run(ctx, change.Command{Name: "kubeadm", Args: args, Output: redacted})
	redacted.flush()
	if err != nil && ctx.Err() == nil && redacted.cause() != "" {
		return fmt.Errorf("%w: %s", err, redacted.cause())
	}
	return err
}

// KubeadmIn runs a phase of kubeadm that writes only into a scratch folder, also in a dry run. That is where its own --dry-run writes.
func (h *Host) KubeadmIn(ctx context.Context, scratch string, args ...string) (string, error) {
	if !h.Live() {
		return "", ErrNotLive
	}
	env := append(cleanEnvironment(os.Environ()), "KUBEADM_INIT_DRYRUN_DIR="+scratch)
	return h.Machine.Output(ctx, change.Command{Name: "kubeadm", Args: args, Env: env})
}

// Systemctl runs a systemctl command that changes something, such as "restart", "kubelet".
func (h *Host) Systemctl(ctx context.Context, args ...string) error {
	return h.Run(ctx, change.Command{Name: "systemctl", Args: args})
}

// Unit returns properties of a systemd unit, such as ActiveState, MainPID and NRestarts.
// A unit that does not exist has the LoadState not-found.
func (h *Host) Unit(ctx context.Context, unit string, properties ...string) (map[string]string, error) {
	output, err := h.Output(ctx, "systemctl", "show", "--property="+strings.Join(properties, ","), "--", unit)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for line := range strings.SplitSeq(output, "\n") {
		if name, value, ok := strings.Cut(line, "="); ok {
			values[name] = value
		}
	}
	return values, nil
}

// KubeadmVersion asks the installed kubeadm.
func (h *Host) KubeadmVersion(ctx context.Context) (*version.Version, error) {
	return h.Version(ctx, "kubeadm", "version", "-o", "short")
}

// KubeletVersion asks the installed kubelet, which need not be the one that runs.
func (h *Host) KubeletVersion(ctx context.Context) (*version.Version, error) {
	return h.Version(ctx, "kubelet", "--version")
}

var versionPattern = regexp.MustCompile(`v\d+\.\d+\.\d+`)

// RememberVersions has each program asked for its version only once, since kubeadm and the kubelet are slow to start.
// It is for a run that installs nothing, and asks from one goroutine.
func (h *Host) RememberVersions() { h.versions = map[string]*version.Version{} }

// Version runs a program that prints its version. A vendor's suffix is dropped.
// The error for one that is not installed is [exec.ErrNotFound].
func (h *Host) Version(ctx context.Context, program string, args ...string) (*version.Version, error) {
	if h.versions == nil {
		return h.askVersion(ctx, program, args...)
	}
	path := program
	if !filepath.IsAbs(program) {
		path = cmp.Or(h.LookPath(program), program)
	}
	var err error
	if h.versions[path] == nil {
		h.versions[path], err = h.askVersion(ctx, program, args...)
	}
	return h.versions[path], err
}

func (h *Host) askVersion(ctx context.Context, program string, args ...string) (*version.Version, error) {
	output, err := h.Output(ctx, program, args...)
	if err != nil {
		return nil, err
	}
	parsed, err := version.ParseSemantic(versionPattern.FindString(output))
	if err != nil {
		return nil, fmt.Errorf("%s printed %.80q, which holds no version", program, output)
	}
	return parsed, nil
}
