package staticpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	defaultSettle = 5 * time.Second
	// healthyLimit is how long a process that keeps running may take to become healthy.
	healthyLimit = 2 * time.Minute
	// longestBackOff is how long the kubelet may wait to restart a component that has exited several times, as with each API server restart.
	longestBackOff = 5 * time.Minute
	// One exit may come from a port that the old process still held. The kubelet tries again at once.
	exitsToFail = 2
)

// SettleTime is how long a new process must stay healthy.
func (t Trial) SettleTime() time.Duration { return cmp.Or(t.Settle, defaultSettle) }

// watch follows one pod, as its manifest is now.
type watch struct {
	Trial
	pod *pod
	// aliveOnly leaves out the readiness probe.
	aliveOnly bool
	// exits holds the runs that were seen to end, since the kubelet deletes all but the last.
	exits map[string]bool
	// running is the main container's run, and healthySince is zero while that is not healthy.
	running      cri.Container
	healthySince time.Time
}

func (t Trial) watch(manifest kubelet.File) (*watch, error) {
	parsed, err := parsePod(manifest)
	t.Runtime = t.runtime()
	return &watch{Trial: t, pod: parsed, exits: map[string]bool{}}, err
}

// awaitNew waits for a pod that has just been written to stay healthy, and reads its settings back.
func (t Trial) awaitNew(ctx context.Context, manifest kubelet.File) (*watch, error) {
	w, err := t.watch(manifest)
	if err != nil {
		return nil, err
	}
	t.Progress.Printf("Restarting %s, and watching that it stays healthy", w.pod.Name)
	w.stopEarlier(ctx)
	// The kubelet's own limits: it waits two minutes for a volume, and then the old process has its grace period.
	limited, cancel := context.WithTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	err = wait.For(limited, func(ctx context.Context) error {
		if err := w.checkExits(ctx); err != nil {
			return err
		}
		err := w.checkSettled(ctx)
		if err != nil && w.running.Running && (errors.Is(err, errUnauthorized) || time.Since(w.running.Created) > healthyLimit) {
			return wait.Permanent(w.withLog(err, w.running))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, w.readBack()
}

// stopEarlier cuts the old API server's exit short. It closes its port at once, and would then
// wait for its watches until the kubelet kills it after 30 seconds. A pod that says how it is to end is left to the kubelet.
func (w *watch) stopEarlier(ctx context.Context) {
	const forRequests = 5 * time.Second
	main := w.pod.main()
	setsShutdown := slices.ContainsFunc(main.Command, func(word string) bool { return strings.HasPrefix(word, "--shutdown-") })
	setsGrace := main.Lifecycle != nil || w.pod.Spec.TerminationGracePeriodSeconds != nil
	if main.Name != string(controlplane.APIServer) || setsShutdown || setsGrace {
		return
	}
	runs, _ := w.Runtime.Containers(ctx, w.pod.on(w.Node, main.Name)) // if either call fails, the kubelet still stops it
	for _, run := range runs {
		if run.Running && !w.pod.made(run) {
			_ = w.Runtime.Stop(ctx, run.ID, forRequests)
		}
	}
}

// checkExits ends the wait for a pod in which a container keeps exiting.
func (w *watch) checkExits(ctx context.Context) error {
	for _, spec := range w.pod.Spec.Containers {
		runs, err := w.Runtime.Containers(ctx, w.pod.on(w.Node, spec.Name))
		if err != nil {
			return err
		}
		for _, run := range runs {
			if !run.Exited || !w.pod.made(run) {
				continue
			}
			w.exits[run.ID] = true
			if len(w.exits) >= exitsToFail {
				return wait.Permanent(w.withLog(fmt.Errorf("%s keeps exiting, with status %d", spec.Name, run.ExitCode), run))
			}
		}
	}
	return nil
}

// check says why the pod is not healthy now.
func (w *watch) check(ctx context.Context) error {
	main := w.pod.main()
	runs, err := w.Runtime.Containers(ctx, w.pod.on(w.Node, main.Name))
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run cri.Container) bool { return !run.Running })
	switch {
	case len(runs) == 0:
		w.running = cri.Container{}
		return fmt.Errorf("%s does not run; `journalctl -u kubelet` may say why", w.pod.Name)
	case len(runs) > 1 || !w.pod.made(runs[0]):
		w.running = cri.Container{}
		return fmt.Errorf("the kubelet has not replaced %s", w.pod.Name)
	case runs[0].ID != w.running.ID:
		w.running, w.healthySince = runs[0], time.Time{}
	}
	if w.aliveOnly {
		main.ReadinessProbe = nil
	}
	return probeAll(ctx, main)
}

func (w *watch) checkSettled(ctx context.Context) error {
	if err := w.check(ctx); err != nil {
		w.healthySince = time.Time{}
		return err
	}
	if w.healthySince.IsZero() {
		w.healthySince = time.Now()
	}
	if time.Since(w.healthySince) < w.SettleTime() {
		return fmt.Errorf("%s does not stay healthy", w.pod.Name)
	}
	return nil
}

func (t Trial) watchFile(path string) (*watch, error) {
	manifest, err := kubelet.ReadFile(t.Host, path)
	if err != nil {
		return nil, err
	}
	return t.watch(manifest)
}

// healthyManifests lists those of the control plane whose pods are healthy now.
func (t Trial) healthyManifests(ctx context.Context) []string {
	paths := []string{host.KubeVIPManifest}
	for _, component := range controlplane.Components() {
		paths = append(paths, component.Path())
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		w, err := t.watchFile(path)
		return err != nil || w.check(ctx) != nil
	})
}

// AwaitHealthy waits until the pods of those manifests have all stayed healthy.
func (t Trial) AwaitHealthy(ctx context.Context, manifests ...string) error {
	var watches []*watch
	for _, path := range manifests {
		w, err := t.watchFile(path)
		if err != nil {
			return err
		}
		// They are ready only once they have found the API server again, and they wait up to a minute between two tries.
		w.aliveOnly = path == controlplane.Scheduler.Path() || path == controlplane.ControllerManager.Path()
		w.stopEarlier(ctx)
		watches = append(watches, w)
	}
	limited, cancel := context.WithTimeout(ctx, longestBackOff+healthyLimit)
	defer cancel()
	return wait.For(limited, func(ctx context.Context) (err error) {
		for _, w := range watches {
			err = cmp.Or(err, w.checkSettled(ctx))
		}
		return err
	})
}

// whileRunning runs a proof, and ends it if one of the pods keeps exiting.
func whileRunning(ctx context.Context, watches []*watch, prove func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	crashed := make(chan error, 1)
	go func() {
		crashed <- wait.Until(ctx, 500*time.Millisecond, func(ctx context.Context) (err error) {
			for _, w := range watches {
				err = cmp.Or(err, w.checkExits(ctx))
			}
			return cmp.Or(err, errNoCrash)
		})
		cancel()
	}()
	err := prove(ctx)
	cancel()
	crash := <-crashed
	if _, none := errors.AsType[*wait.UnmetError](crash); none {
		return err
	}
	return crash
}

var errNoCrash = errors.New("no pod has crashed")
