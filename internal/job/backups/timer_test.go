package backups

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestADirectoryThatTheNodeLacksIsAWarning(t *testing.T) {
	h, _ := hosttest.New(t, map[string]string{"/mnt/share/other": "", "/mnt/file": ""})
	for settings, missing := range map[string]string{
		"":                              "",
		"backups: {every: 6h, keep: 3}": "",
		"backups: {every: 6h, keep: 3, directory: /mnt/share}":  "",
		"backups: {every: 6h, keep: 3, directory: /mnt/absent}": "/mnt/absent",
		"backups: {every: 6h, keep: 3, directory: /mnt/file}":   "/mnt/file",
	} {
		got := Timer{Host: h, Subject: subjectWith(t, settings)}.Warnings("cp-1")
		if missing == "" {
			if len(got) > 0 {
				t.Errorf("%q gives %v", settings, got)
			}
			continue
		}
		if len(got) != 1 || got[0].Check != "backup-stale" || got[0].Severity != bootstrap.SeverityWarning || got[0].Subject != "cp-1" ||
			!strings.Contains(got[0].Message, "backups.directory is "+missing) || !strings.Contains(got[0].Fix, "make or mount it") {
			t.Errorf("%q gives %v, want one warning that names the folder", settings, got)
		}
	}
	if h.Exists("/mnt/absent") {
		t.Error("the folder was made, where a share may be meant to be mounted")
	}
}
