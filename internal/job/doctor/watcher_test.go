package doctor

import "testing"

func TestAWatcherIsMissedOnlyWhereOneIsWanted(t *testing.T) {
	const released = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kubeadm-vsphere, name: recover-watch}}"
	diagnose(t, []fault{
		{"recoverWatch is off", func(s *site) { s.extra = append(s.extra, released) }, nil, nil},
		{"nobody holds the Lease", func(s *site) {
			s.clusterYAML += "recoverWatch: true\n"
			s.extra = append(s.extra, released)
		}, all("warning watcher-down recover --watch"), all("no watcher can act")},
	})
}
