package e2e

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	keyFile     = "/etc/kubernetes/pki/encryption-config.yaml"
	canaryValue = "the-canary-sings"
)

var keyInFile = regexp.MustCompile(`name: (key-\d+-\w+)\s+secret: (\S+)`)

func TestSecretsAreEncryptedFromInit(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1")
	f.edit(t, "encryptSecrets: true")
	f.up(t, "host prepare cp-1", "node init cp-1")
	f.useKubeconfig(t)
	f.plantCanary(t)
	f.expectEncrypted(t, "key-1-", "cp-1")
}

// plantCanary makes a Secret, and more than one page of others.
func (f *fleet) plantCanary(t *testing.T) {
	t.Helper()
	f.Kubectl(t, "create", "secret", "generic", "canary", "--from-literal", "song="+canaryValue)
	f.Workstation.Sh(t, `for i in $(seq 110); do
  printf -- '---\n{apiVersion: v1, kind: Secret, metadata: {name: s-%s}, immutable: true, stringData: {a: b}}\n' $i
done | kubectl create -f - >/dev/null`)
}

func onlyKey(t *testing.T, node *lab.Node) (name, secret string) {
	t.Helper()
	text := node.ReadFile(t, keyFile)
	keys := keyInFile.FindAllStringSubmatch(text, -1)
	mode := node.Run(t, "stat", "-c", "%a", keyFile)
	if len(keys) != 1 || strings.Contains(text, "identity") || !strings.HasPrefix(mode, "600") {
		t.Fatalf("%s has the mode %s on\n%s", node.Name, mode, text)
	}
	return keys[0][1], keys[0][2]
}

// secretsInEtcd reads the stored values with etcdctl.
func (f *fleet) secretsInEtcd(t *testing.T) map[string]string {
	t.Helper()
	const pki = "/etc/kubernetes/pki/etcd/"
	var printed lab.Result
	lab.Eventually(t, "etcdctl answers", func() error {
		printed = f.Workstation.Try(t, "kubectl", "-n", "kube-system", "exec", "etcd-cp-1", "--", "etcdctl", "--cacert="+pki+"ca.crt",
			"--cert="+pki+"server.crt", "--key="+pki+"server.key", "get", "--prefix", "/registry/secrets/", "-w", "json")
		return json.Unmarshal([]byte(printed.Stdout), &struct{}{})
	})
	var answer struct{ Kvs []struct{ Key, Value []byte } }
	fatalIf(t, json.Unmarshal([]byte(printed.Stdout), &answer))
	stored := map[string]string{}
	for _, entry := range answer.Kvs {
		stored[strings.TrimPrefix(string(entry.Key), "/registry/secrets/")] = string(entry.Value)
	}
	if len(stored) < 111 {
		t.Fatalf("etcd has only %d Secrets", len(stored))
	}
	return stored
}

// expectEncrypted wants one key on all those control planes, every Secret stored with it, and nothing left for plan.
func (f *fleet) expectEncrypted(t *testing.T, keyPrefix string, controlPlanes ...string) {
	t.Helper()
	key, _ := onlyKey(t, f.Node(t, controlPlanes[0]))
	for _, name := range controlPlanes {
		if own, _ := onlyKey(t, f.Node(t, name)); own != key || !strings.HasPrefix(own, keyPrefix) {
			t.Errorf("%s has %s, and the first has %s; want %s", name, own, key, keyPrefix)
		}
	}
	f.expectCanary(t, controlPlanes...)
	stored := f.secretsInEtcd(t)
	for name, value := range stored {
		if !strings.HasPrefix(value, "k8s:enc:secretbox:v1:"+key+":") || strings.Contains(value, canaryValue) {
			t.Fatalf("etcd has %s as %.60q", name, value)
		}
	}
	t.Logf("etcd has %d Secrets, all with %s; the canary is %.70q", len(stored), key, stored["default/canary"])
	f.expectNothingToDo(t)
}

// expectCanary reads the Secret through each control plane's own API server.
func (f *fleet) expectCanary(t *testing.T, controlPlanes ...string) {
	t.Helper()
	for _, name := range controlPlanes {
		got := f.Kubectl(t, "--server", "https://"+f.Node(t, name).IP+":6443", "get", "secret", "canary", "-o", "jsonpath={.data.song}")
		if got != base64.StdEncoding.EncodeToString([]byte(canaryValue)) {
			t.Errorf("%s reads the canary as %q", name, got)
		}
	}
}
