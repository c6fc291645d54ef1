package backup

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// SpoolDir holds a snapshot or an archive on its way. Only root can read it.
const SpoolDir = host.StateDir + "/spool"

// largestDatabase is the size that etcd advises not to exceed.
const largestDatabase = 8 << 30

// disk is a file system.
type disk struct {
	device      uint64
	free, total int64
}

// CheckRoom refuses to write so many bytes into a folder if they do not fit. On the disk of etcd's dataDir
// there must stay room for etcd to grow, which is a tenth up to largestDatabase, and beside that to defragment.
// On the kubelet's disk there must stay so much that it evicts no pod.
func CheckRoom(h *host.Host, folder string, size int64, dataDir string) error {
	target, err := diskOf(h, folder)
	if err != nil {
		return err
	}
	etcd, err := diskOf(h, dataDir)
	if err != nil {
		return err
	}
	var reserve int64
	if target.device == etcd.device {
		reserve = min(target.total/10, largestDatabase) + DatabaseSize(h, dataDir)
	}
	if config, err := kubelet.Load(h); err == nil && h.Exists(host.KubeletConfig) { // or else no kubelet runs
		if own, err := diskOf(h, config.RootDir()); err == nil && own.device == target.device {
			reserve = max(reserve, evictionReserve(config, target.total))
		}
	}
	if size+reserve <= target.free {
		return nil
	}
	const mebibyte = 1 << 20
	message := fmt.Sprintf("%s has %d MiB free, and this takes up to %d MiB", folder, target.free/mebibyte, size/mebibyte+1)
	if reserve > 0 {
		message += fmt.Sprintf(" beside the %d MiB that stay free for etcd and the kubelet", reserve/mebibyte)
	}
	return diag.WithFix(fmt.Errorf("%s: %w", message, unix.ENOSPC), "free some space there, for example of old backups")
}

// evictionReserve is the highest of a kubelet's thresholds for free space, on a disk of that size. By default that is 15%.
func evictionReserve(config *kubelet.Config, total int64) (reserve int64) {
	for _, kind := range []string{"evictionHard", "evictionSoft"} {
		for _, signal := range []string{"nodefs.available", "imagefs.available"} {
			reserve = max(reserve, bytesOf(config.Get(kind+"."+signal).Text(), total))
		}
	}
	return reserve
}

// bytesOf reads a threshold, which is a percentage or a quantity. 100% turns one off.
func bytesOf(threshold string, total int64) int64 {
	if number, isShare := strings.CutSuffix(threshold, "%"); isShare {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent < 100 {
			return int64(float64(total) * percent / 100)
		}
		return 0
	}
	quantity, _ := resource.ParseQuantity(threshold) // one that is unset is 0
	return quantity.Value()
}

// DatabaseSize bounds the size of a snapshot. It is 0 where there is no stacked etcd.
func DatabaseSize(h *host.Host, dataDir string) int64 {
	info, err := h.Stat(Database(path.Join(dataDir, "member")))
	if err != nil {
		return 0
	}
	return info.Size()
}

// diskOf goes by the nearest parent of a folder that is yet to be made.
func diskOf(h *host.Host, folder string) (disk, error) {
	for !h.Exists(folder) && folder != path.Dir(folder) {
		folder = path.Dir(folder)
	}
	local, err := h.Resolve(folder)
	if err != nil {
		return disk{}, err
	}
	var file unix.Stat_t
	var system unix.Statfs_t
	if err := unix.Stat(local, &file); err != nil {
		return disk{}, &fs.PathError{Op: "stat", Path: folder, Err: err}
	}
	if err := unix.Statfs(local, &system); err != nil {
		return disk{}, &fs.PathError{Op: "statfs", Path: folder, Err: err}
	}
	device, block := uint64(file.Dev), int64(system.Bsize) //nolint:unconvert // macOS has other types
	return disk{device: device, free: int64(system.Bavail) * block, total: int64(system.Blocks) * block}, nil
}
