package join

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

const encryptingAPIServer = `spec: {containers: [{command: [x, --encryption-provider-config=` + wellknown.EncryptionConfig + `]}]}`

func TestInitMakesOneKeyAndNeverLosesIt(t *testing.T) {
	n, _ := freshVM(t, "cp-1", Init)
	n.Cluster.EncryptSecrets = true
	keys, err := n.FirstEncryptionKey()
	if err != nil || len(keys) != 1 || keys[0].Name.Sequence() != 1 {
		t.Fatalf("got %v, %v", keys, err)
	}
	hosttest.Write(t, n.Host, map[string]string{host.APIServerManifest: "spec: {containers: [{}]}"})
	if late, err := n.FirstEncryptionKey(); err != nil || len(late) != 2 || late[1].Name != encryption.Identity {
		t.Errorf("after a start without a key: %v, %v", late, err)
	}

	must(t, keys.Write(n.Host))
	hosttest.Write(t, n.Host, map[string]string{host.APIServerManifest: encryptingAPIServer})
	if again, err := n.FirstEncryptionKey(); err != nil || again != nil {
		t.Errorf("a second run gives %v, %v", again, err)
	}
	n.Cluster.EncryptSecrets = false
	if _, err := n.FirstEncryptionKey(); !strings.Contains(fmt.Sprint(err), "could not read its Secrets") {
		t.Errorf("resuming without encryptSecrets gives %v", err)
	}
}

func TestAControlPlaneJoinsOnlyWithThePresentKey(t *testing.T) {
	const config = `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "apiServer: {extraArgs: [{name: %s, value: ` + wellknown.EncryptionConfig + `}]}"}}`
	server := apistandin.Start(t, fmt.Sprintf(config, wellknown.EncryptionFlag),
		"{apiVersion: v1, kind: Secret, metadata: {name: kubeadm-certs, namespace: kube-system}, data: {ca.key: ''}}")
	client, err := kube.ForConfig(server.Config)
	must(t, err)
	old := encryption.Keys{encryption.Generate(encryption.Identity)}
	present := encryption.Keys{encryption.Generate(old[0].Name)}
	keeper, _ := hosttest.New(t, map[string]string{host.APIServerManifest: encryptingAPIServer})
	must(t, present.Write(keeper))
	must(t, old.Retire(keeper))

	n, _ := freshVM(t, "cp-1", Join)
	expectRefusal := func(says string) {
		t.Helper()
		if _, err := n.FetchEncryptionKeys(t.Context(), client); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	key := bootstrap.Secret(strings.Repeat("ab", 32))
	must(t, encryption.HandOver(t.Context(), keeper, client, key))
	expectRefusal("has not been handed")
	n.Info.CertificateKey = bootstrap.Secret(strings.Repeat("cd", 32))
	expectRefusal("does not open")
	n.Info.CertificateKey = key
	got, err := n.FetchEncryptionKeys(t.Context(), client)
	if err != nil || !slices.Equal(got.Keys, present) || !slices.Equal(got.Retired, old) {
		t.Errorf("got %v, %v", got, err)
	}
	server.Put(t, fmt.Sprintf(config, "other"))
	expectRefusal("lacks the flag")

	server.Put(t, fmt.Sprintf(config, wellknown.EncryptionFlag))
	must(t, present.Write(n.Host))
	must(t, encryption.RevokeHandover(t.Context(), client, &change.Gate{}))
	expectRefusal("has not been handed")
	hosttest.Write(t, n.Host, map[string]string{wellknown.EncryptionConfig: "kind: TheUsersOwn"})
	if got, err := n.FetchEncryptionKeys(t.Context(), client); err != nil || got.Keys != nil {
		t.Errorf("with the user's own file: %v, %v", got, err)
	}
}
