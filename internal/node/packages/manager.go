package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// manager is apt or dnf. query, sources and pristine only read, and need no network.
type manager interface {
	name() string
	// query returns the packages that are installed, also in part.
	query(ctx context.Context) (map[Package]status, error)
	// sources lists the Kubernetes repositories that the host has.
	sources() ([]source, error)
	// pristine reports whether a configuration file is as its package shipped it.
	pristine(ctx context.Context, path string, content []byte) bool
	// repair finishes what an interrupted install has left, as far as it can.
	repair(ctx context.Context) error
	// use makes a minor release's folder of a repository known, with its signing key.
	use(ctx context.Context, repository, minor string) error
	install(ctx context.Context, names []Package, release *version.Version) error
	hold(ctx context.Context, names []Package) error
}

// status is how a package is installed.
type status struct {
	version  string
	complete bool
}

// source is an entry for a Kubernetes repository in the manager's configuration.
type source struct {
	// url has no final slash.
	file, url string
	ours      bool
	// key is apt's signed-by, and id is the section of a .repo file.
	key, id string
	// guarded says that dnf checks the packages' signatures, and keeps them from routine updates.
	guarded bool
}

// repository is the URL without the minor release's folder.
func (s source) repository() string {
	repository, _, _ := strings.Cut(s.url, wellknown.MinorFolder)
	return repository
}

// manager returns nil for a host with neither. A host with an immutable /usr may have the programs, but cannot use them.
func (i Installer) manager() manager {
	switch h := i.Host; {
	case h.Exists("/run/ostree-booted"):
	case h.LookPath("apt-get") != "" && h.Exists("/var/lib/dpkg/status"):
		return apt{i}
	case h.LookPath("dnf") != "":
		return dnf{i}
	}
	return nil
}

// Pristine reports whether a configuration file is as the distribution's package shipped it.
func Pristine(ctx context.Context, h *host.Host, path string, content []byte) bool {
	manager := Installer{Host: h}.manager()
	return manager != nil && manager.pristine(ctx, path, content)
}

// Source returns where apt or dnf will get these packages of a release. It is empty if none is the Kubernetes project's.
func (i Installer) Source(names []Package, release *version.Version) (string, error) {
	manager := i.manager()
	if i.HasCommand() || manager == nil || !slices.ContainsFunc(names, Package.fromKubernetes) {
		return "", nil
	}
	repository, err := i.chooseRepository(manager)
	return repository + wellknown.MinorFolder + minorOf(release), err
}

func (i Installer) chooseRepository(manager manager) (string, error) {
	if i.Repository != "" {
		return i.Repository, nil
	}
	sources, err := manager.sources()
	var owners, last string
	for _, s := range sources {
		// One with a login is not taken over, since the URL is printed.
		switch repository, _ := wellknown.ParseRepository(s.repository()); {
		case !s.ours:
			owners = cmp.Or(owners, repository)
		case i.KeepRepository:
			last = repository
		}
	}
	return cmp.Or(last, owners, wellknown.PackageRepository), err
}

// runManager holds these packages and those of an earlier run, however the install ends.
func (i Installer) runManager(ctx context.Context, names, earlier []Package, release *version.Version) error {
	manager := i.manager()
	if manager == nil {
		return i.Obstacle(ctx, names[0])
	}
	failure := i.installMissing(ctx, manager, names, len(earlier) > 0, release)

	// A dpkg that was told to stop may still have the lock.
	const timeToHold = 2 * time.Minute
	holding, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeToHold)
	defer cancel()
	unheld := manager.hold(holding, lists.Filter(lists.Union(slices.Clone(earlier), names...), Package.Versioned))
	if failure != nil && unheld != nil {
		return errors.Join(failure, unheld)
	}
	if err := cmp.Or(failure, unheld); err != nil {
		return err
	}
	for _, name := range names {
		if err := i.verify(ctx, name, release, manager.name()); err != nil {
			return err
		}
	}
	return nil
}

func (i Installer) installMissing(ctx context.Context, manager manager, names []Package, resuming bool, release *version.Version) error {
	if err := manager.repair(ctx); err != nil {
		return err
	}
	present, err := manager.query(ctx)
	if err != nil {
		return err
	}
	missing := lists.Filter(names, func(name Package) bool {
		return !present[name].complete || name.Versioned() && !strings.HasPrefix(present[name].version, release.String()+"-")
	})
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if resuming && !present[name].complete && !name.Versioned() { // a dependency, in which our own install was cut short
			missing = lists.Union(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if slices.ContainsFunc(missing, Package.fromKubernetes) {
		repository, err := i.chooseRepository(manager)
		if err != nil {
			return err
		}
		if err := manager.use(ctx, repository, minorOf(release)); err != nil {
			return err
		}
	}
	return diag.WithFix(manager.install(ctx, missing, release), "remove the cause and run this again")
}

// run runs one of the manager's programs, and returns all that it printed. An error quotes the lines that complain.
func (i Installer) run(ctx context.Context, env []string, program string, args ...string) (string, error) {
	var said strings.Builder
	output := io.Writer(&said)
	if i.Output != nil {
		output = io.MultiWriter(&said, i.Output)
	}
	err := i.Host.Run(ctx, change.Command{Name: program, Args: args, Env: env, Output: output})
	if words := complaints(said.String()); err != nil && ctx.Err() == nil && words != "" {
		err = diag.WithFix(fmt.Errorf("%s failed: %s", program, words), diag.Fix(err))
	}
	return said.String(), err
}

func complaints(output string) string {
	const most = 6
	starts := []string{"E: ", "W: GPG", "W: Failed", "dpkg: ", "Error", "No match", "Failed"}
	var lines []string
	for line := range strings.Lines(output) {
		if slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(line, start) }) {
			lines = lists.Union(lines, strings.TrimSpace(line))
		}
	}
	return strings.Join(lines[:min(most, len(lines))], "; ")
}
