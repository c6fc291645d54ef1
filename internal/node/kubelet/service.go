package kubelet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Service is a node's running kubelet.
type Service struct {
	Host *host.Host
	// Timeout is how long the kubelet may take to become healthy; 40 seconds by default.
	Timeout time.Duration
	// Settle is how long it must then stay so; 10 seconds by default. A kubelet can answer for a moment before it fails.
	Settle time.Duration
}

// StartError says that the kubelet did not come up, or did not stay up.
type StartError struct {
	// What was seen.
	What string
	// Logged is the kubelet's own error, if the journal holds one.
	Logged string
}

func (e *StartError) Error() string {
	return strings.TrimSuffix("the kubelet "+e.What+": "+e.Logged, ": ")
}

// Restart restarts the kubelet with its files as they are now, and waits until it is healthy and stays so.
func (s Service) Restart(ctx context.Context) error {
	if err := s.Host.Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	// systemd refuses to start a unit that failed too often.
	if state, _ := s.Host.Unit(ctx, Unit, "ActiveState"); state["ActiveState"] == "failed" {
		if err := s.Host.Systemctl(ctx, "reset-failed", Unit); err != nil {
			return err
		}
	}
	started, oldSocket := time.Now(), s.socketTime()
	if err := s.Host.Systemctl(ctx, "restart", Unit); err != nil || s.Host.Gate.DryRun {
		return err
	}
	err := s.waitHealthy(ctx, oldSocket)
	if failed, ok := errors.AsType[*StartError](err); ok {
		failed.Logged = s.lastError(ctx, started)
	}
	return err
}

// deviceSocket is made anew as the last step of starting the container manager. /healthz answers well before that.
const deviceSocket = host.KubeletDir + "/device-plugins/kubelet.sock"

// socketTime is when deviceSocket was made, or zero if there is none.
func (s Service) socketTime() time.Time {
	info, err := s.Host.Stat(deviceSocket)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// waitHealthy waits until one and the same process has been healthy for a while. systemctl reports success whatever becomes of it.
func (s Service) waitHealthy(ctx context.Context, oldSocket time.Time) error {
	config, err := Load(s.Host)
	if err != nil {
		return err
	}
	timeout := cmp.Or(s.Timeout, 40*time.Second)
	deadline := time.Now().Add(timeout)
	var first string
	var healthySince time.Time
	err = wait.Until(ctx, s.interval(), func(ctx context.Context) error {
		process, err := s.process(ctx)
		if err != nil {
			return wait.Permanent(err)
		}
		first = cmp.Or(first, process)
		if process == "" || process != first {
			return wait.Permanent(&StartError{What: "exited"})
		}
		starting := !oldSocket.IsZero() && s.socketTime().Equal(oldSocket) && time.Now().Before(deadline)
		switch err := healthz(ctx, config); {
		case err != nil && ctx.Err() == nil && time.Now().After(deadline):
			return wait.Permanent(&StartError{What: fmt.Sprintf("is not healthy after %s (%v)", timeout, err)})
		case err != nil || starting:
			healthySince = time.Time{}
		case healthySince.IsZero():
			healthySince = time.Now()
		case time.Since(healthySince) >= s.settle():
			return nil
		}
		return errors.New("the kubelet has not settled")
	})
	if interrupted, ok := errors.AsType[*wait.UnmetError](err); ok {
		return interrupted.Cause
	}
	return err
}

func (s Service) settle() time.Duration { return cmp.Or(s.Settle, 10*time.Second) }

// interval gives twenty probes while the kubelet settles.
func (s Service) interval() time.Duration { return s.settle() / 20 }

// process returns the kubelet's process id, or the empty string if it does not run.
func (s Service) process(ctx context.Context) (string, error) {
	state, err := s.Host.Unit(ctx, Unit, "MainPID")
	if err != nil || state["MainPID"] == "0" {
		return "", err
	}
	return state["MainPID"], nil
}

func healthz(ctx context.Context, config *Config) error {
	if config.Get("healthzPort").isZero() {
		return nil // turned off: that the process lives is all there is to see
	}
	_, err := get(ctx, &http.Transport{}, "http://"+localAddress(config.Get("healthzBindAddress"), config.Get("healthzPort"))+"/healthz")
	return err
}

// localAddress is where a server that is bound to an address can be reached from its own node.
func localAddress(bound, port Value) string {
	address, err := netip.ParseAddr(bound.Text())
	if err != nil || address.IsUnspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return net.JoinHostPort(address.String(), port.Text())
}

var (
	fatalLine  = regexp.MustCompile(`command failed|Failed to start|Failed to run|^F\d{4} |^panic: |^Error: `)
	errorLine  = regexp.MustCompile(`^E\d{4} `)
	linePrefix = regexp.MustCompile(`^[EF]\d{4} [^\]]*\] `)
)

// lastError returns the kubelet's last error since a time.
func (s Service) lastError(ctx context.Context, since time.Time) string {
	const longest = 800
	var lines []string
	// The journal may lag behind the process.
	limited, cancel := context.WithTimeout(ctx, 4*s.interval())
	defer cancel()
	_ = wait.Until(limited, s.interval(), func(context.Context) error {
		journal, _ := s.Host.Output(ctx, "journalctl", "--unit="+Unit, "--output=cat", "--no-pager", "--lines=500",
			fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000))
		lines = strings.Split(journal, "\n")
		if !slices.ContainsFunc(lines, fatalLine.MatchString) {
			return errors.New("the journal holds no fatal error")
		}
		return nil
	})
	for _, pattern := range []*regexp.Regexp{fatalLine, errorLine} {
		for _, line := range slices.Backward(lines) {
			if pattern.MatchString(line) {
				var structured struct{ Err string } // with logging.format: json
				_ = json.Unmarshal([]byte(line), &structured)
				return fmt.Sprintf("%.*s", longest, cmp.Or(structured.Err, linePrefix.ReplaceAllString(line, "")))
			}
		}
	}
	return ""
}
