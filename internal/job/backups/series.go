package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	defaultDirectory = host.BackupDir + "/scheduled"
	timeLayout       = "20060102T150405Z"
)

func directoryOf(backups *bootstrap.Backups) string {
	return cmp.Or(backups.Directory, defaultDirectory)
}

// checkDirectory makes no folder of the user's: one that is missing is likely on a share that is not mounted.
func checkDirectory(h *host.Host, backups *bootstrap.Backups) error {
	if backups.Directory == "" {
		return nil
	}
	if info, err := h.Stat(backups.Directory); err != nil || !info.IsDir() {
		return diag.WithFix(fmt.Errorf("backups.directory is %s, and this control plane has no such folder", backups.Directory),
			"make or mount it there, or correct cluster.yaml")
	}
	return nil
}

// series is one control plane's archives in a folder, which others may share.
type series struct {
	host           *host.Host
	folder, prefix string
}

// MakeNext adds an archive to the timer's series, and only then removes the oldest, if mayPrune agrees.
func MakeNext(ctx context.Context, h *host.Host, subject Subject, mayPrune func() bool) (_ *Made, pruned []string, _ error) {
	wanted := subject.Cluster.Backups
	recipient, err := archive.ParseRecipient(wanted.Recipient)
	if err != nil {
		return nil, nil, err
	}
	if err := checkDirectory(h, wanted); err != nil {
		return nil, nil, err
	}
	if err := awaitQuorum(ctx, h); err != nil {
		return nil, nil, err
	}
	s := series{host: h, folder: directoryOf(wanted)}
	if s.prefix, err = prefixOf(h, subject.Cluster.Name); err != nil {
		return nil, nil, err
	}
	if err := errors.Join(h.Mkdir(s.folder, 0o700), s.removePartial()); err != nil {
		return nil, nil, err
	}
	name := s.prefix + time.Now().UTC().Format(timeLayout) + ".tar.gz"
	if recipient != nil {
		name += ".age"
	}
	made, err := Make(ctx, h, subject, path.Join(s.folder, name), recipient)
	if err != nil || made.NoQuorum != nil || !mayPrune() {
		return made, nil, err
	}
	pruned, err = s.prune(name, wanted.Keep)
	return made, pruned, err
}

// prefixOf has the CA in it, so that a new cluster does not take the archives of a lost one of its name for its own.
func prefixOf(h *host.Host, cluster string) (string, error) {
	bundle, err := h.ReadFile(host.CACertificate)
	if err != nil {
		return "", err
	}
	authorities := archive.Authorities(bundle)
	if len(authorities) == 0 {
		return "", errors.New(host.CACertificate + " holds no certificate")
	}
	return fmt.Sprintf("%s_%.8s_%s_", cluster, strings.TrimPrefix(authorities[0], "sha256:"), backup.NodeName(h)), nil
}

// awaitQuorum lets etcd start after a boot, and keeps a member that is cut off from replacing good archives with stale ones.
func awaitQuorum(ctx context.Context, h *host.Host) error {
	source, err := backup.OpenSource(h)
	if err != nil {
		return err
	}
	etcd, err := backup.EtcdOf(source.APIServer)
	if err != nil {
		return err
	}
	return wait.For(ctx, func(ctx context.Context) error { return etcd.CheckQuorum(ctx, h) })
}

func (s series) owns(name string) bool {
	return regexp.MustCompile(`^` + regexp.QuoteMeta(s.prefix) + `\d{8}T\d{6}Z\.tar\.gz(\.age)?$`).MatchString(name)
}

// list is sorted by name, and so by age.
func (s series) list(wanted func(name string) bool) (names []string, _ error) {
	if !s.host.Exists(s.folder) {
		return nil, nil
	}
	entries, err := s.host.ReadDir(s.folder)
	for _, entry := range entries {
		if entry.Type().IsRegular() && wanted(entry.Name()) {
			names = append(names, path.Join(s.folder, entry.Name()))
		}
	}
	return names, err
}

func (s series) removePartial() error {
	left, err := s.list(func(name string) bool { return s.owns(archive.PartialOf(name)) })
	for _, name := range left {
		err = errors.Join(err, s.host.Remove(name))
	}
	return err
}

// prune spares the newest archive by its name, since a clock that was set back would make it look old.
func (s series) prune(newest string, keep int) ([]string, error) {
	others, err := s.list(func(name string) bool { return s.owns(name) && name != newest })
	if err != nil {
		return nil, err
	}
	surplus := others[:max(0, len(others)-(keep-1))]
	for _, name := range surplus {
		err = errors.Join(err, s.host.Remove(name))
	}
	return surplus, err
}

// Announce puts an archive's time on the Node, where status and doctor look for it.
func Announce(ctx context.Context, h *host.Host, origin archive.Origin) error {
	client, err := node.ConnectAsKubelet(h)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return wait.Until(ctx, 5*time.Second, func(ctx context.Context) error {
		return client.PatchNode(ctx, h.Gate, "note the backup on Node "+origin.Node, origin.Node, func(object *corev1.Node) error {
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, backup.LastAnnotation, origin.Taken.Format(time.RFC3339))
			return nil
		})
	})
}
