package packages

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

type apt struct{ Installer }

func (apt) name() string { return "apt-get" }

func (a apt) query(ctx context.Context) (map[Package]status, error) {
	list, err := a.Host.Output(ctx, "dpkg-query", "--show", `--showformat=${Package} ${db:Status-Status} ${Version}\n`)
	present := map[Package]status{}
	for line := range strings.Lines(list) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		state, number, _ := strings.Cut(rest, " ")
		if state != "not-installed" && state != "config-files" {
			present[Package(name)] = status{version: number, complete: state == "installed"}
		}
	}
	return present, err
}

func (a apt) pristine(ctx context.Context, path string, content []byte) bool {
	list, _ := a.Host.Output(ctx, "dpkg-query", "--show", `--showformat=${Conffiles}\n`) // without an answer, no file is
	return strings.Contains(" "+list, fmt.Sprintf(" %s %x", path, md5.Sum(content)))
}

// repair leaves a failure to apt, which can also fetch what is missing, and has the better message.
func (a apt) repair(ctx context.Context) error {
	present, err := a.query(ctx)
	if err != nil {
		return err
	}
	interrupted := len(a.Host.Glob("/var/lib/dpkg/updates/[0-9]*")) > 0
	for _, status := range present {
		interrupted = interrupted || !status.complete
	}
	if !interrupted {
		return nil
	}
	if _, err := a.runUnlocked(ctx, "dpkg", "--configure", "--pending", "--force-confold"); gaveUp(ctx, err) {
		return err
	}
	return nil
}

func (a apt) install(ctx context.Context, names []Package, release *version.Version) error {
	// A source that is broken matters only if the install fails. apt uses none whose signature is wrong.
	updated, err := a.runUnlocked(ctx, "apt-get", "update", "--quiet")
	if gaveUp(ctx, err) {
		return err
	}
	// Without --reinstall, apt takes a package that is half unpacked for the newest version.
	args := []string{
		"install", "--yes", "--quiet", "--reinstall", "--no-remove", "--fix-broken", "--allow-downgrades", "--allow-change-held-packages",
		"-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=0", "-o", "APT::Get::AllowUnauthenticated=false",
	}
	for _, name := range names {
		if name.Versioned() {
			name += Package("=" + release.String() + "-*")
		}
		args = append(args, string(name))
	}
	_, err = a.runUnlocked(ctx, "apt-get", args...)
	if words := complaints(updated); err != nil && ctx.Err() == nil && words != "" {
		return fmt.Errorf("%w. Before that, apt-get update said: %s", err, words)
	}
	return err
}

// hold is needed after every install, since apt lifts the hold of what it installs.
func (a apt) hold(ctx context.Context, names []Package) error {
	present, err := a.query(ctx)
	if err != nil {
		return err
	}
	held, err := a.Host.Output(ctx, "apt-mark", "showhold")
	if err != nil {
		return err
	}
	var unheld []string
	for _, name := range names {
		if _, installed := present[name]; installed && !slices.Contains(strings.Fields(held), string(name)) {
			unheld = append(unheld, string(name))
		}
	}
	if len(unheld) == 0 {
		return nil
	}
	_, err = a.runUnlocked(ctx, "apt-mark", append([]string{"hold"}, unheld...)...)
	return err
}

// locked is how apt and dpkg say that another program is at work. apt's own option waits for only one of its three locks.
var locked = regexp.MustCompile(`Could not get lock|(lock was|is) locked by another process`)

// A first run of unattended-upgrades on an old template takes minutes.
const lockLimit, lockInterval = 15 * time.Minute, 3 * time.Second

// runUnlocked runs a program again until it gets its locks. The limit is for the wait, and does not stop the program.
func (a apt) runUnlocked(ctx context.Context, program string, args ...string) (said string, err error) {
	// needrestart would restart the node's services, containerd among them.
	env := append(a.Proxy.variables(), "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1", "APT_LISTCHANGES_FRONTEND=none")
	waiting, cancel := wait.WithDefaultTimeout(ctx, lockLimit)
	defer cancel()
	unmet := wait.Until(waiting, lockInterval, func(context.Context) error {
		if said, err = a.run(ctx, env, program, args...); err != nil && locked.MatchString(said) {
			return err
		}
		return nil
	})
	if unmet != nil {
		return said, diag.WithFix(lockError{unmet}, "wait until the program that holds the lock has ended, such as unattended-upgrades")
	}
	return said, err
}

type lockError struct{ error }

func (e lockError) Unwrap() error { return e.error }

// gaveUp tells the errors after which no other program is worth trying.
func gaveUp(ctx context.Context, err error) bool {
	_, stillLocked := errors.AsType[lockError](err)
	return err != nil && (stillLocked || ctx.Err() != nil)
}
