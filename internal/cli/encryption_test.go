package cli

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// encrypt gives the machine a key, which kubeadm-config does not know of. undo takes it away.
func (s *scene) encrypt() (undo func()) {
	const command = "[kube-apiserver, --encryption-provider-config=" + wellknown.EncryptionConfig + "]"
	hosttest.Write(s.t, s.node, map[string]string{
		host.APIServerManifest:     strings.Replace(sceneAPIServer, "[kube-apiserver]", command, 1),
		wellknown.EncryptionConfig: string(encryption.Keys{encryption.Generate(encryption.Identity)}.Marshal()),
	})
	return func() {
		hosttest.Write(s.t, s.node, map[string]string{host.APIServerManifest: sceneAPIServer})
		must(s.t, os.Remove(s.node.Root+wellknown.EncryptionConfig))
	}
}

// forEncryption gives the commands that change a key one to work on.
func (s *scene) forEncryption(args string) (undo func()) {
	if !strings.HasPrefix(args, "encryption ") {
		return func() {}
	}
	return s.encrypt()
}

func TestPlanListsEncryptionAndNeverItsEnd(t *testing.T) {
	s := newScene(t, "prod")
	s.run(t, "", "plan").expect(t, exitFine)
	undo := s.encrypt()
	s.run(t, "", "plan").expect(t, exitFine, "drift", "keeps its key", "cp-1: add --encryption-provider-config to ConfigMap")
	undo()

	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	must(t, os.WriteFile("cluster.yaml", append(config, "encryptSecrets: true\n"...), 0o600))
	s.run(t, "", "plan -o json").expect(t, exitFine, `"area": "control-plane"`, `"subject": "kube-apiserver"`, "with a new key")

	s.clusters["prod"].Put(t, `{apiVersion: v1, kind: Node, metadata: {name: cp-9, labels: {node-role.kubernetes.io/control-plane: ""}}}`)
	s.run(t, "", "plan").expect(t, exitFindings, "encryption-unsafe", "remove cp-9")
	client, err := kube.ForConfig(s.clusters["prod"].Config)
	must(t, err)
	must(t, client.CoreV1().Nodes().Delete(t.Context(), "cp-9", metav1.DeleteOptions{}))

	s.encrypt()
	hosttest.Write(t, s.node, map[string]string{wellknown.EncryptionConfig: "kind: EncryptionConfiguration\n"})
	s.run(t, "", "plan").expect(t, exitFindings, "encryption-unsafe", "is no key file")
}

func TestADryRunShowsNoKey(t *testing.T) {
	s := newScene(t, "prod")
	result := s.run(t, "", "encryption add-key --dry-run")
	result.expect(t, exitFine, "would write", "encryption-config.yaml")
	if strings.Contains(result.stdout+result.stderr, "secret:") {
		t.Errorf("got %+v", result)
	}
	s.run(t, "", "encryption add-key --from change.yaml").expect(t, exitWrongInput, "is no key file")
}

func TestARotationNeedsEveryControlPlane(t *testing.T) {
	newScene(t, "prod")
	ctx := runctx.WithMachines(t.Context(), func(context.Context, bootstrap.Node) (remote.Machine, error) { return nil, net.ErrClosed })
	var out strings.Builder
	exit := Run(ctx, Streams{In: strings.NewReader(""), Out: &out, Err: &out}, strings.Fields("encryption rotate --yes --context stand-in"))
	outcome{exit, out.String(), ""}.expect(t, exitFindings, "control-plane-unreachable", "needs every one")
}
