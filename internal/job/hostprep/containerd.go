package hostprep

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

const containerdService = "containerd.service"

// usesContainerd is false where another socket is named or, with none named, another runtime is installed.
func (p *Preparation) usesContainerd() bool {
	if p.endpoint != "" {
		return cri.IsContainerd(p.endpoint)
	}
	others := p.Host.LookPath("crio") + p.Host.LookPath("cri-dockerd")
	return others == "" && !slices.ContainsFunc([]string{"/run/crio/crio.sock", "/run/cri-dockerd.sock"}, p.Host.Exists)
}

func (p *Preparation) hasContainerd() bool { return p.containerdProgram() != "" }

// containerdProgram is the one that the unit runs, which need not be on PATH.
func (p *Preparation) containerdProgram() string {
	service, err := systemd.Load(p.Host, containerdService)
	if err == nil && len(service.Command) > 0 {
		if program := service.Command[0].Text; path.Base(program) == "containerd" && p.Host.Exists(program) {
			return program
		}
	}
	return p.Host.LookPath("containerd")
}

// Containerd configures containerd and starts it. On a node that has joined, only a change of the proxy restarts it.
func (p *Preparation) Containerd(ctx context.Context) ([]Step, error) {
	coming := slices.Contains(p.installing, packages.Containerd)
	if !p.usesContainerd() || !coming && !p.hasContainerd() {
		return nil, nil
	}
	config, configure, err := p.containerdConfig(ctx, coming)
	if err != nil {
		return nil, err
	}
	proxy, err := p.containerdProxy()
	if err != nil {
		return nil, err
	}
	enable, state, err := p.enable(ctx, packages.Containerd)
	if err != nil || state.masked {
		return nil, err
	}
	if !state.exists && !coming {
		p.note(p.blocking().Finding(p.containerdProgram(), "has no systemd unit", "install "+containerdService+", or remove the program"))
		return nil, nil
	}
	steps := slices.Concat(configure, proxy, enable)
	restart := func(ctx context.Context) error { return p.restartContainerd(ctx, config) }
	switch {
	case !state.active:
		steps = append(steps, step("start "+containerdService, restart))
	case p.joined && p.isDue(config) && p.changedSinceStart(config):
		p.note(advice.Finding(config, "has not been read by containerd, whose restart could change the cgroup driver under running pods",
			"drain the node and reboot it"))
	case p.isDue(proxyDropIn), !p.joined && (p.isDue(config) || p.changedSinceStart(config)):
		steps = append(steps, step("restart "+containerdService, restart))
	}
	return steps, nil
}

// changedSinceStart goes by containerd's socket, which it makes anew at each start.
func (p *Preparation) changedSinceStart(config string) bool {
	file, fileErr := p.Host.Stat(config)
	socket, socketErr := p.Host.Stat(strings.TrimPrefix(cri.ContainerdEndpoint, "unix://"))
	// No restart would catch up with a time in the future.
	return fileErr == nil && socketErr == nil && file.ModTime().After(socket.ModTime()) && file.ModTime().Before(time.Now())
}

func (p *Preparation) restartContainerd(ctx context.Context, config string) error {
	const fix = "`journalctl -u containerd` has the cause"
	if err := p.Host.Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	if err := p.Host.Systemctl(ctx, "restart", containerdService); err != nil {
		return diag.WithFix(err, fix)
	}
	plugins, _ := p.Host.Output(ctx, "ctr", "plugins", "ls") // without ctr, kubeadm's preflight finds it out
	if failed := cri.FailedPlugins(plugins); len(failed) > 0 {
		return diag.WithFix(fmt.Errorf("containerd runs, but could not load %s", strings.Join(failed, ", ")), fix)
	}
	return p.restarted(config, proxyDropIn)
}

// containerdConfig writes containerd's file where it may, and otherwise judges it.
func (p *Preparation) containerdConfig(ctx context.Context, coming bool) (name string, _ []Step, _ error) {
	config, unreadable := cri.ReadContainerd(p.Host)
	file, err := owned.Read(p.Host, config.Path)
	switch {
	case err != nil:
		return "", nil, err
	case unreadable != nil:
		p.note(p.blocking().Finding(config.Path, "would keep containerd from starting: "+unreadable.Error(), "correct it, or remove it"))
		return config.Path, nil, nil
	case p.joined || config.Imports || !p.replaceable(ctx, file):
		p.judgeContainerd(ctx, config)
		return config.Path, nil, nil
	}
	// The content depends on the releases of kubeadm and containerd, which an earlier step may change.
	content := func(ctx context.Context) ([]byte, error) {
		major, err := p.containerdMajor(ctx)
		if err != nil {
			return nil, err
		}
		settings := cri.ContainerdSettings{CgroupDriver: p.driver(), SandboxImage: p.sandboxImage(ctx), CNIDir: p.cniDir(config)}
		text, err := settings.Marshal(major)
		return append([]byte(owned.Header), text...), err
	}
	if file.Ours && !coming && !slices.Contains(p.installing, packages.Kubeadm) {
		if wanted, err := content(ctx); err != nil || bytes.Equal(wanted, file.Content) {
			return config.Path, nil, err
		}
	}
	write := step("write "+config.Path, func(ctx context.Context) error {
		// An install command may have brought a file of its own.
		if now, err := owned.Read(p.Host, config.Path); err != nil || !p.replaceable(ctx, now) {
			return err
		}
		wanted, err := content(ctx)
		if err != nil {
			return err
		}
		return owned.Write(p.Host, config.Path, wanted)
	})
	return config.Path, []Step{p.needingRestart(config.Path, write)}, nil
}

var majorRelease = regexp.MustCompile(`\sv?(\d+)\.\d+\.\d+`)

func (p *Preparation) containerdMajor(ctx context.Context) (uint, error) {
	said, err := p.Host.Output(ctx, cmp.Or(p.containerdProgram(), "containerd"), "--version")
	if err != nil {
		return 0, err
	}
	match := majorRelease.FindStringSubmatch(said)
	if match == nil {
		return 0, fmt.Errorf("containerd printed %.80q, which holds no version", said)
	}
	major, err := strconv.ParseUint(match[1], 10, 8)
	return uint(major), err
}

// sandboxImage asks kubeadm where it has the right release, since a patch release may have another tag than the table.
func (p *Preparation) sandboxImage(ctx context.Context) string {
	minor := min(max(int(p.Release.Minor()), release.OldestRendered), release.Newest)
	tags := release.KubeadmImageTags(minor)
	name := "pause:" + tags.Pause
	if wanted := "v" + p.Release.String(); tags.Kubeadm != wanted && p.Installer.Has(ctx, packages.Kubeadm, p.Release) {
		images, _ := p.Host.Output(ctx, "kubeadm", "config", "images", "list", "--kubernetes-version", wanted) // or the table's
		for image := range strings.FieldsSeq(images) {
			if strings.HasPrefix(path.Base(image), "pause:") {
				name = path.Base(image)
			}
		}
	}
	return cmp.Or(p.ImageRepository, kubeadm.DefaultImageRepository) + "/" + name
}

// cniDir keeps a distribution's own folder only where all the plugins are there.
func (p *Preparation) cniDir(config cri.Containerd) string {
	if dir := config.CNIDirs[0]; !p.flannel && !p.hasPlugins(cri.CNIDir) && p.hasPlugins(dir) {
		return dir
	}
	return cri.CNIDir
}

func (p *Preparation) hasPlugins(dir string) bool { return len(p.Host.Glob(dir+"/*")) > 0 }

// judgeContainerd reports what in a file that stays as it is would keep the node from working.
func (p *Preparation) judgeContainerd(ctx context.Context, config cri.Containerd) {
	const thenRestart = "; then restart containerd"
	if config.CRIDisabled != "" {
		p.note(p.blocking().Finding(config.Path, "turns off the CRI, through which the kubelet runs pods",
			fmt.Sprintf("take %q out of disabled_plugins", config.CRIDisabled)+thenRestart))
	}
	for _, finding := range cri.CheckCgroupDriver(p.Host, cri.ContainerdEndpoint, p.driver()) {
		// From 2 on the kubelet asks containerd, and follows it.
		if major, _ := p.containerdMajor(ctx); major < 2 {
			if !p.joined {
				finding.Severity = bootstrap.SeverityError
			}
			p.note(finding)
		}
	}
	dirs := strings.Join(config.CNIDirs, " and ")
	switch {
	case slices.ContainsFunc(config.CNIDirs, func(dir string) bool { return dir == cri.CNIDir || p.Host.SameFile(dir, cri.CNIDir) }):
	case !slices.ContainsFunc(config.CNIDirs, p.hasPlugins):
		p.note(p.blocking().Finding(config.Path, "has containerd look for CNI plugins in "+dirs+", where there are none, so no pod would start",
			config.ToCNIDir()+thenRestart))
	case p.flannel && !slices.ContainsFunc(config.CNIDirs, func(dir string) bool { return p.Host.Exists(dir + "/flannel") }):
		p.note(p.blocking().Finding(config.Path, "has containerd look for CNI plugins in "+dirs+", and Flannel puts its own in "+cri.CNIDir,
			config.ToCNIDir()+thenRestart))
	}
	mirror := cmp.Or(p.ImageRepository, kubeadm.DefaultImageRepository)
	fromUpstream := config.SandboxImage == "" || strings.HasPrefix(config.SandboxImage, kubeadm.DefaultImageRepository+"/")
	if !p.joined && mirror != kubeadm.DefaultImageRepository && fromUpstream {
		p.note(advice.Finding(config.Path, "does not take the sandbox image from "+mirror+", and no pod starts without that image",
			config.ToSandboxImage(p.sandboxImage(ctx))+thenRestart))
	}
}
