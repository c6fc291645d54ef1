package converge

import (
	"slices"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
)

// newCertifiedSite has one certificate on each node, which is good for long.
func newCertifiedSite(t *testing.T) *site {
	s := newSite(t)
	for name := range s.Answers {
		s.report(name).Stage = Joined
		s.report(name).Certificates = []certs.Certificate{{Name: certs.KubeletServing, Expires: time.Now().AddDate(1, 0, 0)}}
		if s.planned(name).IsControlPlane() {
			s.report(name).Certificates[0].Name = certs.APIServer
		}
	}
	return s
}

func (s *site) expire(node, name string) {
	s.report(node).Certificates = append(s.report(node).Certificates, certs.Certificate{Name: name, Expires: time.Now().Add(-time.Hour)})
}

func expectSubjects(t *testing.T, findings bootstrap.Findings, want ...string) {
	t.Helper()
	if got := lists.Map(findings, func(f bootstrap.Finding) string { return f.Check + " " + f.Subject }); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAControlPlaneMayBeDownOnlyIfExpiryHasStoppedTheCluster(t *testing.T) {
	for name, refused := range map[string]bool{"super-admin.conf": true, "scheduler.conf": true, "etcd-peer": false, "apiserver": false} {
		s := newCertifiedSite(t)
		delete(s.Answers, "cp-2")
		s.expire("cp-1", name)
		if got := DecideRenewals(s.Facts, true).Findings; (got.Err() != nil) != refused {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnUnfinishedUpgradePostponesWhatHasNotExpired(t *testing.T) {
	s := newCertifiedSite(t)
	s.report("cp-1").Upgrading = true
	expectSubjects(t, DecideRenewals(s.Facts, true).Skipped, "upgrade-under-way cp-1", "upgrade-under-way cp-2")
	s.expire("cp-2", "admin.conf")
	work := DecideRenewals(s.Facts, true)
	expectSubjects(t, work.Skipped, "upgrade-under-way cp-1")
	if len(work.Renewals) != 1 || work.Renewals[0].Name != "cp-2" {
		t.Errorf("it renews %v", work.Renewals)
	}
}

func TestARenewalKeepsTheFindingsAboutCertificates(t *testing.T) {
	s := newCertifiedSite(t)
	s.Answers["cp-1"] = Answer{Report: s.report("cp-1"), Findings: bootstrap.Findings{
		checks.NotChecked.Finding("cp-1", "its certificate etcd-peer cannot be read", ""), checks.Drift.Finding("cp-1", "has a flag", ""),
	}}
	expectSubjects(t, DecideRenewals(s.Facts, true).Skipped, "not-checked cp-1")
}
