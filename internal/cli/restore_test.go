package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive/archivetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

// writeArchive gives a command that names prod.tar.gz an archive of the scene's cluster prod.
func (s *scene) writeArchive(args string) {
	if strings.Contains(args, "prod.tar.gz") {
		must(s.t, os.WriteFile("prod.tar.gz", archivetest.Bytes(s.t, s.archive()), 0o600))
	}
}

func (s *scene) archive() *archive.Archive {
	a := archivetest.New(s.t)
	a.Endpoint, a.Keys[host.CACertificate] = s.endpoint("prod"), archive.Key{Content: s.clusters["prod"].Config.CAData}
	return a
}

func TestARefusedRestoreChangesNothing(t *testing.T) {
	s := newScene(t, "prod")
	whole, namesake := archivetest.Bytes(t, s.archive()), s.archive()
	namesake.Keys[host.CACertificate] = archive.Key{Content: archivetest.Authority(t)}
	must(t, os.WriteFile("cut-off", whole[:len(whole)-9], 0o600))
	must(t, os.WriteFile("namesake", archivetest.Bytes(t, namesake), 0o600))

	before := s.state()
	s.run(t, "", "restore cut-off --confirm prod").expect(t, exitWrongInput, "is cut off")
	s.run(t, "", "restore namesake --confirm prod").expect(t, exitFindings, wrongCluster, "another certificate authority than cp-1")
	s.run(t, "", "restore prod.tar.gz --confirm staging").expect(t, exitFindings, wrongCluster)
	s.run(t, "", "restore prod.tar.gz --yes").expect(t, exitWrongInput, "--confirm prod")
	s.run(t, "y\n", "restore prod.tar.gz").expect(t, exitUnfinished, "Cluster prod at ", "since 2026-03-04T05:06:07Z is lost")
	s.run(t, "", "restore prod.tar.gz --from-node cp-1").expect(t, exitWrongInput, "either")
	s.run(t, "", "restore --from-node cp-2").expect(t, exitWrongInput, "did you mean cp-1?")
	s.run(t, "", "restore --from-node cp-1 --confirm prod").expect(t, exitFindings, "restore-unsafe", "external etcd")
	if diff := cmp.Diff(before, s.state()); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestTheArchiveDecidesOnEncryption(t *testing.T) {
	s := newScene(t, "prod")
	encrypted := s.archive()
	encrypted.EncryptionConfig = "/etc/kubernetes/pki/encryption-config.yaml"
	encrypted.Keys[encrypted.EncryptionConfig] = archive.Key{Content: []byte("a stand-in")}
	must(t, os.WriteFile("encrypted", archivetest.Bytes(t, encrypted), 0o600))
	s.run(t, "", "restore encrypted --dry-run").expect(t, exitFine, "encryptSecrets", "is true for the restored data")

	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	must(t, os.WriteFile("cluster.yaml", append(config, "encryptSecrets: true\n"...), 0o600))
	s.run(t, "", "restore prod.tar.gz --dry-run").expect(t, exitFine, "is false for the restored data")
}

func TestUpWaitsForAnUnfinishedRestore(t *testing.T) {
	s := newScene(t, "prod")
	hosttest.Write(t, s.node, map[string]string{host.StateDir + "/restore.json": `{"version": 1, "state": {"survivor": "cp-1"}}`})
	s.run(t, "", "up --yes").expect(t, exitFindings, "restore-unfinished", "restore --from-node cp-1")
}
