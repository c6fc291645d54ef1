package backup

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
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
