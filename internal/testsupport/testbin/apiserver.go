package testbin

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

const startTimeout = 5 * time.Minute

// APIServer starts a real etcd and kube-apiserver on loopback, stops them when the test ends, and returns the path
// of an administrator's kubeconfig. The server has the Node and RBAC authorizers, NodeRestriction, bootstrap tokens
// and service account tokens. To act as a node or another user, impersonate it. Flags are added to the server's.
//
// No controller runs: a pod needs its ServiceAccount created first, and nothing is scheduled or collected.
func APIServer(t testing.TB, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, content, 0o600))
		return path
	}
	cert, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	must(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	token := rand.Text()

	etcdURL := "http://" + testport.Reserve(t).String()
	etcd := start(t, dir, Tool(t, "bin", "etcd"),
		"--data-dir="+filepath.Join(dir, "etcd-data"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls=http://127.0.0.1:0")

	port := strconv.Itoa(int(testport.Reserve(t).Port()))
	server := start(t, dir, Path(t, Latest, "kube-apiserver"), append([]string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + write("server.crt", cert), "--tls-private-key-file=" + write("server.key", key),
		"--token-auth-file=" + write("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--enable-bootstrap-token-auth", "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + write("sa.key", signingKey),
		"--service-account-signing-key-file=" + filepath.Join(dir, "sa.key"),
		"--service-cluster-ip-range=10.96.0.0/12",
	}, flags...)...)

	kubeconfig := filepath.Join(dir, "admin.conf")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: "https://127.0.0.1:" + port, CertificateAuthorityData: cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "admin"}},
		CurrentContext: "test",
	}, kubeconfig))
	waitUntilReady(t, kubeconfig, etcd, server)
	return kubeconfig
}

func waitUntilReady(t testing.TB, kubeconfig string, etcd, server *process) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	get := func(path string) error { return client.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error() }
	err = wait.Until(ctx, 250*time.Millisecond, func(context.Context) error {
		select {
		case <-etcd.exited:
			t.Fatalf("etcd stopped:\n%s", etcd.lastOutput())
		case <-server.exited:
			t.Fatalf("kube-apiserver stopped:\n%s", server.lastOutput())
		default:
		}
		// The default namespace is the last of the built-in ones to appear.
		return errors.Join(get("/readyz"), get("/api/v1/namespaces/default"))
	})
	if err != nil {
		t.Fatalf("kube-apiserver is not ready after %s: %v\n%s", startTimeout, err, server.lastOutput())
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
