package backup

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestABackupOfFormat1IsReadWhole(t *testing.T) {
	const dir, digest = "/var/lib/kubeadm-vsphere/backups/a", "cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4"
	h, _ := hosttest.New(t, map[string]string{
		dir + "/files/etc/default/kubelet": "old",
		dir + "/backup.json": `{"version": 1, "reason": "upgrade", "kubernetes": "v1.33.4", ` +
			`"absent": ["/etc/a"], "tooLarge": ["/etc/b"], "hasEtcd": true,
			"files": [{"path": "/etc/default/kubelet", "mode": 420, "uid": 1, "gid": 2, "sha256": "` + digest + `"}]}`,
	})
	got, err := Open(h, "a")
	must(t, err)
	want := &Backup{
		Dir: dir, Version: 1, Reason: BeforeUpgrade, Kubernetes: "v1.33.4",
		Absent: []string{"/etc/a"}, TooLarge: []string{"/etc/b"}, HasEtcd: true,
		Files: []File{{Path: "/etc/default/kubelet", Mode: 0o644, UID: 1, GID: 2, SHA256: digest}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
