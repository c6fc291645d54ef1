package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const day = 24 * time.Hour

// redate signs all of a node's certificates but the CAs again, for a year that ends so far from now. The lab cannot set the clock.
func (f *fleet) redate(t *testing.T, node *lab.Node, left time.Duration) {
	t.Helper()
	authority := func(name string) tls.Certificate {
		read := func(file string) []byte { return []byte(f.Node(t, "cp-1").ReadFile(t, "/etc/kubernetes/pki/"+file)) }
		pair, err := tls.X509KeyPair(read(name+".crt"), read(name+".key"))
		fatalIf(t, err)
		return pair
	}
	signers := map[string]tls.Certificate{"kubernetes": authority("ca"), "front-proxy-ca": authority("front-proxy-ca")}
	signers["etcd-ca"] = authority("etcd/ca")
	resign := func(text []byte) []byte {
		block, others := pem.Decode(text)
		old, err := x509.ParseCertificate(block.Bytes)
		fatalIf(t, err)
		signer, known := signers[old.Issuer.CommonName]
		if !known { // the kubelet's own
			signer, err = tls.X509KeyPair(text, []byte(node.ReadFile(t, "/var/lib/kubelet/pki/kubelet.key")))
			fatalIf(t, err)
		}
		old.NotAfter = time.Now().Add(left)
		old.NotBefore = old.NotAfter.Add(-365 * day)
		block.Bytes, err = x509.CreateCertificate(rand.Reader, old, signer.Leaf, old.PublicKey, signer.PrivateKey)
		fatalIf(t, err)
		return append(pem.EncodeToMemory(block), others...)
	}
	const find = `find /etc/kubernetes -name '*.crt' ! -name '*ca.crt'; find /etc/kubernetes -maxdepth 1 -name '*.conf' ! -name kubelet.conf
readlink -f /var/lib/kubelet/pki/kubelet-client-current.pem /var/lib/kubelet/pki/kubelet.crt`
	for file := range strings.FieldsSeq(node.Sh(t, find)) {
		text := []byte(node.ReadFile(t, file))
		if !strings.HasSuffix(file, ".conf") {
			node.WriteFile(t, file, string(resign(text)))
			continue
		}
		config, err := clientcmd.Load(text)
		fatalIf(t, err)
		for _, user := range config.AuthInfos {
			user.ClientCertificateData = resign(user.ClientCertificateData)
		}
		text, err = clientcmd.Write(*config)
		fatalIf(t, err)
		node.WriteFile(t, file, string(text))
	}
}

// expectFreshCertificates wants that many certificates, each good for nearly a year.
func (f *fleet) expectFreshCertificates(t *testing.T, count int) {
	t.Helper()
	v := f.ask(t, "certs")
	var listed struct {
		Certificates []struct {
			Node, Name string
			Expires    time.Time
		}
	}
	fatalIf(t, json.Unmarshal([]byte(v.Stdout), &listed))
	if v.ExitCode != 0 || len(v.Findings) > 0 || len(listed.Certificates) != count {
		t.Errorf("want %d certificates and no finding: %s", count, v.Result)
	}
	for _, certificate := range listed.Certificates {
		if time.Until(certificate.Expires) < 364*day {
			t.Errorf("%s of %s expires on %s", certificate.Name, certificate.Node, certificate.Expires)
		}
	}
}

func (f *fleet) nodeUIDs(t *testing.T) string {
	t.Helper()
	return f.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].metadata.uid}")
}

// warnOfCertificates leaves those of cp-1 near their end.
func (f *fleet) warnOfCertificates(t *testing.T) {
	f.redate(t, f.Node(t, "cp-1"), 47*time.Hour)
	expiring := []string{"cluster-certificate-expiring cp-1"}
	for _, command := range []string{"certs", "doctor", "status"} {
		errorIf(t, f.ask(t, command).is(expiring, "in 46 hours", "also due"))
	}
	// The API server reads its files again by itself.
	lab.Eventually(t, "doctor warns with nothing but the API server", func() error {
		return f.ask(t, "doctor", "--kubeconfig", ".kube/config").is(expiring, "its certificate apiserver", "only what the API servers serve")
	})
}

func (f *fleet) renewExpired(t *testing.T) {
	uids := f.nodeUIDs(t)
	for _, name := range []string{"w-1", "cp-1"} {
		f.redate(t, f.Node(t, name), -day)
		f.Node(t, name).Run(t, "systemctl", "restart", "kubelet")
	}
	lab.Eventually(t, "the API server is of no use", func() error {
		if result := f.Workstation.Try(t, "kubectl", "get", "nodes"); !strings.Contains(result.Stderr, "certificate has expired") {
			return errors.New(result.String())
		}
		return nil
	})
	planned := f.converge(t, "plan")
	errorIf(t, planned.is(nil, "only certificates were compared"), planned.lists("certificate renew cp-1", "certificate renew w-1"))

	c := f.up(t, "certificate renew cp-1", "certificate renew w-1")
	if strings.Contains(c.Output(), "PRIVATE KEY") || f.Node(t, "w-1").Exists(t, "/etc/kubernetes/pki/ca.key") {
		t.Error("a key has left its place")
	}
	f.expectReady(t, "cp-1", "w-1", "w-2")
	if now := f.nodeUIDs(t); now != uids {
		t.Errorf("the Nodes were %s, and are %s", uids, now)
	}
	f.expectFreshCertificates(t, 16+3+3)
	f.expectNothingToDo(t)
}
