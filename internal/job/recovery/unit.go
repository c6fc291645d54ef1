package recovery

import (
	"bytes"
	"context"
	_ "embed" // for the watcher's unit

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	// WatchUnit runs `recover --watch`.
	WatchUnit = watchers.Unit
	// WatchDropIn has that unit take all that it needs from the cluster.
	WatchDropIn = localUnit + ".d/50-from-cluster.conf"

	localUnit = "/etc/systemd/system/" + WatchUnit
	// ownKubeconfig marks a watcher that its operator has set up, with a login of its own. The unit alone runs that one.
	ownKubeconfig = "/etc/kubeadm-vsphere/recover/kubeconfig"
)

var (
	//go:embed kubeadm-vsphere-recover.service
	watchUnit []byte
	//go:embed from-cluster.conf
	watchDropIn []byte
)

// HasOwnWatcher reports whether the node's operator has set up its watcher.
func HasOwnWatcher(node *host.Host) bool { return node.Exists(ownKubeconfig) }

// wantedDropIn returns nil beside an operator's own set-up.
func wantedDropIn(ctx context.Context, node *host.Host) ([]byte, error) {
	if HasOwnWatcher(node) {
		return nil, nil
	}
	program, err := kubelet.ProgramWith(ctx, node, "host", "watcher-kubeconfig")
	return bytes.ReplaceAll(watchDropIn, []byte("/usr/bin/kubeadm-vsphere"), []byte(program)), err
}

func hasDropIn(node *host.Host, wanted []byte) bool {
	present, _ := node.ReadFile(WatchDropIn) // one that cannot be read is written again
	return bytes.Equal(present, wanted)
}

// unitState counts a unit that waits for its restart as running, and one whose state is unknown as neither.
func unitState(ctx context.Context, node *host.Host) (enabled, running bool) {
	state, _ := node.Unit(ctx, WatchUnit, "UnitFileState", "ActiveState")
	return state["UnitFileState"] == "enabled", state["ActiveState"] == "active" || state["ActiveState"] == "activating"
}

// WatchInstalled reports whether [InstallWatch] has nothing to do.
// An operator's own watcher need not run: it may have ended on a rejected login.
func WatchInstalled(ctx context.Context, node *host.Host) bool {
	wanted, err := wantedDropIn(ctx, node)
	enabled, running := unitState(ctx, node)
	return err == nil && hasDropIn(node, wanted) && enabled && (running || wanted == nil)
}

// InstallWatch makes systemd run the watcher now and at every boot.
func InstallWatch(ctx context.Context, node *host.Host) error {
	wanted, err := wantedDropIn(ctx, node)
	if err != nil {
		return err
	}
	if !hasDropIn(node, wanted) {
		if err := replaceDropIn(ctx, node, wanted); err != nil {
			return err
		}
	}
	return kubelet.InstallUnit(ctx, node, WatchUnit, watchUnit)
}

// replaceDropIn stops the unit first, so that a run that is cut off leaves none with the earlier settings.
func replaceDropIn(ctx context.Context, node *host.Host, content []byte) error {
	if _, running := unitState(ctx, node); running {
		if err := node.Systemctl(ctx, "stop", WatchUnit); err != nil {
			return err
		}
	}
	if content == nil {
		return node.Remove(WatchDropIn)
	}
	return node.WriteFile(WatchDropIn, content, 0o644)
}

// RemoveWatch undoes [InstallWatch] on a node that has the drop-in. That goes last, so that a run that is cut off is resumed.
func RemoveWatch(ctx context.Context, node *host.Host) error {
	if enabled, running := unitState(ctx, node); enabled || running {
		if err := node.Systemctl(ctx, "disable", "--now", WatchUnit); err != nil {
			return err
		}
	}
	for _, file := range []string{localUnit, WatchDropIn} {
		if err := node.Remove(file); err != nil {
			return err
		}
	}
	return node.Systemctl(ctx, "daemon-reload")
}
