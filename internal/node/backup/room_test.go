package backup

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func TestABackupLeavesEtcdItsRoom(t *testing.T) {
	const database = DefaultDataDir + "/member/snap/db"
	h, _ := hosttest.New(t, map[string]string{database: ""})
	present, err := diskOf(h, DefaultDataDir)
	must(t, err)
	// It would fit, and leave too little.
	if err := CheckRoom(h, SpoolDir, present.free-min(present.total/20, 4<<30), DefaultDataDir); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	must(t, os.Truncate(h.Root+database, present.free)) // a sparse file takes no room
	if err := CheckRoom(h, SpoolDir, 1, DefaultDataDir); err == nil || !strings.Contains(err.Error(), "stay free for etcd") {
		t.Errorf("with no room to defragment, got %v", err)
	}
}

func TestABackupMakesTheKubeletEvictNothing(t *testing.T) {
	const head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	for settings, want := range map[string]int64{
		"": 150 << 20, "evictionHard: {nodefs.available: 1Mi}": 1 << 20, "evictionHard: {nodefs.available: 100%}": 0,
		"evictionSoft: {nodefs.available: 20%}": 200 << 20,
	} {
		h, _ := hosttest.New(t, kubelettest.Files(map[string]string{host.KubeletConfig: head + settings}))
		config, err := kubelet.Load(h)
		must(t, err)
		if got := evictionReserve(config, 1000<<20); got != want {
			t.Errorf("%q: got %d, want %d", settings, got, want)
		}
	}
	h, _ := hosttest.New(t, kubelettest.Files(map[string]string{host.KubeletConfig: head + "evictionHard: {nodefs.available: 1Pi}"}))
	if err := CheckRoom(h, SpoolDir, 1, DefaultDataDir); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("below the threshold, got %v", err)
	}
}
