package cli

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs/certstest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

const day = 24 * time.Hour

// addCertificates gives the scene's machine something to renew in a dry run, and the folder a worker's certificate.
func (s *scene) addCertificates() {
	authority, err := s.node.ReadFile(host.CACertificate)
	must(s.t, err)
	hosttest.Write(s.t, s.node, map[string]string{host.CAKey: "", "/etc/kubernetes/pki/apiserver.crt": string(authority)})
	must(s.t, os.WriteFile("w-1.crt", []byte(kubeletCertificate(s.t, "w-1")), 0o600))
}

func kubeletCertificate(t *testing.T, node string) string {
	return certstest.NewCA(t, "kubernetes", day).Issue(t, -day, "system:node:"+node, "system:nodes").CertPEM
}

// expire has the nodes report certificates that end so far from now.
func (s *upSite) expire(left time.Duration, names ...string) {
	for _, name := range names {
		certificate := certs.Certificate{Node: name, Name: certs.APIServer, Expires: time.Now().Add(left)}
		inventory := certs.Inventory{}
		if !strings.HasPrefix(name, "cp-") {
			certificate.Name, inventory.KubeletCertificate = certs.KubeletClient, kubeletCertificate(s.t, name)
		}
		inventory.Certificates = []certs.Certificate{certificate}
		s.reports[name].Inventory = inventory
	}
}

// renewCertificates leaves a control plane waiting while most have expired certificates.
func (m scriptedMachine) renewCertificates(words string) string {
	if words == "host certs sign" {
		return `{"certificate": "signed by ` + m.name + `"}`
	}
	m.expire(365*day, m.name)
	controlPlanes := lists.Filter(m.names, func(name string) bool { return strings.HasPrefix(name, "cp-") })
	expired := lists.Filter(controlPlanes, func(name string) bool { return m.reports[name].Certificates[0].Expired(time.Now()) })
	m.reports[m.name].Renewing = 2*len(expired) > len(controlPlanes)
	if len(expired) == 0 {
		m.api.Intercept(nil)
	}
	return fmt.Sprintf(`{"waiting": %t}`, m.reports[m.name].Renewing)
}

func (s *upSite) refuseEveryone() {
	s.api.Intercept(func(*http.Request) error { return apierrors.NewUnauthorized("Unauthorized") })
}

func newCertificateSite(t *testing.T, names ...string) *upSite {
	s := newUpSite(t, "v1.34.3", names...)
	s.expire(365*day, names...)
	return s
}

func TestUpRenewsWhatIsDueAndNothingElse(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "cp-2", "w-1", "w-2")
	s.expire(29*day, "cp-2", "w-2")
	s.expire(31*day, "cp-1")
	s.run("", "plan --exit-code -o json").expect(t, 4, `"area": "certificate"`, `"action": "renew"`, "in 28 days")
	s.expectRan(t)
	s.run("", "up --yes").expect(t, exitFine)
	s.expectRan(t, "cp-2 host certs renew", "cp-1 host certs sign", "w-2 host certs renew")
	if got := string(s.sent["w-2 host certs renew"].Files["kubelet.crt"]); got != "signed by cp-1" {
		t.Errorf("the worker got %q", got)
	}
	s.run("", "plan --exit-code").expect(t, exitFine)
}

func TestUpRenewsWithTheAPIServerRefusingEveryoneAndThenAsksForTheRest(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "cp-2", "cp-3", "w-1", "w-2")
	s.leave("w-2")
	s.expire(-day, "cp-1", "cp-2", "cp-3", "w-1")
	s.refuseEveryone()
	planned := s.run("", "plan --context stand-in")
	planned.expect(t, exitFine, "4 changes", "only certificates were compared")
	if strings.Contains(planned.stdout+planned.stderr, "w-2") {
		t.Errorf("it lists work that it could not judge: %+v", planned)
	}

	s.run("y\nn\n", "up --context stand-in").expect(t, exitUnfinished, "not confirmed", "Not all is done")
	s.expectRan(t, "cp-1 host certs renew", "cp-2 host certs renew", "cp-3 host certs renew", "cp-1 host certs renew",
		"cp-1 host certs sign", "w-1 host certs renew")

	s.expire(-day, "cp-1")
	s.refuseEveryone()
	s.run("", "up --context stand-in --yes -o json").expect(t, exitFine, `"action": "renew"`, `"action": "join"`)
	s.expectRan(t, "cp-1 host certs renew", "w-2 host prepare", "w-2 join")
}

func TestARenewalStopsAtAControlPlaneThatFails(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "cp-2", "cp-3")
	s.before = func(node, _ string) error {
		if node == "cp-2" {
			return &remote.CommandError{Status: exitUnfinished, Message: "the change is undone"}
		}
		return nil
	}
	s.run("", "certs renew --yes").expect(t, exitUnfinished, "cp-2", "the change is undone")
	s.expectRan(t, "cp-1 host certs renew", "cp-2 host certs renew")
}

func TestOnlyExpiredCertificatesAreRenewedWithAControlPlaneAway(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "cp-2", "cp-3")
	s.silent = []string{"cp-3"}
	s.run("", "certs renew --yes").expect(t, exitFindings, "host-unreachable")
	s.expectRan(t)
	s.expire(-day, "cp-1", "cp-2")
	s.run("", "certs renew --yes").expect(t, exitFindings, "host-unreachable")
	s.expectRan(t, "cp-1 host certs renew", "cp-2 host certs renew")
}

func TestAnExternalCAIsRefusedWithTheReason(t *testing.T) {
	const reason = "the CA is external"
	s := newCertificateSite(t, "cp-1", "w-1")
	s.expire(3*day, "cp-1", "w-1")
	s.reports["cp-1"].CannotSign, s.reports["cp-1"].Certificates[0].NotRenewable = reason, reason
	s.run("", "certs renew --yes").expect(t, exitFindings, "certificate-not-renewable  cp-1", reason)
	s.expectRan(t)
	s.run("", "up --yes").expect(t, exitFindings, "cluster-certificate-expiring  cp-1", reason, "cluster-certificate-expiring  w-1")
	s.expectRan(t)
}

func TestAWorkerGetsNoCertificateOfAnotherNode(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "w-1")
	s.expire(day, "w-1")
	s.reports["w-1"].KubeletCertificate = kubeletCertificate(t, "cp-1")
	s.run("", "up --yes").expect(t, exitFindings, "no certificate of its own kubelet")
	s.expectRan(t)
}

func TestAKubeletWithoutANodeIsNotSignedFor(t *testing.T) {
	s := newScene(t, "prod")
	must(t, os.WriteFile("gone.crt", []byte(kubeletCertificate(t, "gone")), 0o600))
	s.run(t, "", "host certs sign --certificate gone.crt").expect(t, exitFindings, "certificate-not-renewable  gone", "reset gone")
	s.run(t, "", "host certs sign --certificate change.yaml").expect(t, exitWrongInput, "change.yaml")
}

func TestCertsDoctorAndStatusWarnAndSayWhatTheyHaveNotSeen(t *testing.T) {
	s := newCertificateSite(t, "cp-1", "w-1", "w-2")
	s.expire(47*time.Hour+time.Minute, "cp-1")
	s.silent = []string{"w-2"}
	const expiring = "error  cluster-certificate-expiring  cp-1"
	s.run("", "certs").expect(t, exitFindings, expiring, "47 hours", "w-1    kubelet.conf", "host-unreachable  w-2")
	s.run("", "doctor").expect(t, exitFindings, expiring, "not checked: the certificate files of w-2")
	s.run("", "status").
		expect(t, exitFindings, expiring, "of 2 certificates read, apiserver of cp-1 is first", "; not read: those of w-2\n")
	s.run("", "doctor --context stand-in").
		expect(t, exitFindings, "the certificate files of cp-1, w-1, w-2; only what the API servers serve was read")
}
