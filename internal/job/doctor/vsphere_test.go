package doctor

import (
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestAnExpiredCertificateWithTheRightThumbprint(t *testing.T) {
	s := newSite(t)
	pinned := s.sim.Thumbprint()
	if err := s.sim.ReplaceCertificate(time.Date(2021, 3, 1, 0, 0, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	for _, text := range []*string{&s.clusterYAML, &s.providerFile, &s.csiFile} {
		s.replace(text, pinned, s.sim.Thumbprint())
	}
	s.expect(s.examine(),
		all("error trust-stale infra/cloud-config", "error trust-stale infra/csi-config", "error certificate-expiring 127.0.0.1"),
		"expired on 2021-03-01")
}

func TestOnlyWhatBearsOnTheNodesStorageIsAnError(t *testing.T) {
	must := func(s *site, err error) {
		if err != nil {
			s.t.Fatal(err)
		}
	}
	diagnose(t, []fault{
		{"a datastore of the same name below a namesake in another datacenter", func(s *site) {
			s.replace(&s.clusterYAML, "clusterID: prod-1", "clusterID: prod-1, storageClasses: [{name: ds, datastore: shared}]")
			must(s, s.sim.AddVM(vcsim.VM{Path: "/dc2/vm/w-1"}))
		}, nil, nil},
		{"the zone's tag on a datastore", func(s *site) {
			s.clusterYAML = ""
			s.csiFile += "[Labels]\ntopology-categories = \"region,zone\"\n"
			must(s, s.sim.Tag("/dc1/datastore/shared", "zone", "eu-a"))
		}, all("error zone-tag-misplaced eu-a"), all("Datastore /dc1/datastore/shared")},
	})
}
