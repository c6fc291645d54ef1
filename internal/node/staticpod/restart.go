package staticpod

import (
	"context"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// stopGrace is short, since an API server would wait a minute for its watches to end.
const stopGrace = 10 * time.Second

// Restart ends the pods' processes, the last pod first, and restarts the kubelet, which then starts them without its back-off.
// It proves and undoes nothing. It is for a control plane that is locked out: a kubelet that has
// not reached an API server since it started never replaces a static pod, whatever becomes of the manifest.
func (t Trial) Restart(ctx context.Context, manifests []string) error {
	for _, path := range slices.Backward(manifests) {
		w, err := t.watchFile(path)
		if err != nil {
			return err
		}
		if err := t.Host.Gate.Do("stop "+w.pod.Name, func() error { return w.stop(ctx) }); err != nil {
			return err
		}
	}
	return kubelet.Service{Host: t.Host, Settle: t.Settle}.Restart(ctx)
}

func (w *watch) stop(ctx context.Context) error {
	runs, err := w.Runtime.Containers(ctx, w.pod.on(w.Node, w.pod.main().Name))
	if err != nil {
		return err
	}
	for _, run := range runs {
		if !run.Running {
			continue
		}
		if err := w.Runtime.Stop(ctx, run.ID, stopGrace); err != nil {
			return err
		}
	}
	return nil
}
