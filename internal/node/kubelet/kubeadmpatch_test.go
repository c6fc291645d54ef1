package kubelet

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestKubeadmPatch(t *testing.T) {
	// Part of what kubeadm writes when it is told nothing.
	const plain = `authentication: {anonymous: {enabled: false}, webhook: {cacheTTL: 0s, enabled: true},
  x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}, cgroupDriver: systemd, clusterDNS: [10.96.0.10], clusterDomain: cluster.local,
  containerRuntimeEndpoint: "unix:///var/run/crio/crio.sock", healthzBindAddress: 127.0.0.1, healthzPort: 10248, memorySwap: {},
  logging: {flushFrequency: 0, options: {json: {infoBufferSize: "0"}}, verbosity: 0}, nodeStatusReportFrequency: 0s,
  resolvConf: /run/systemd/resolve/resolv.conf, rotateCertificates: true, staticPodPath: /etc/kubernetes/manifests`
	for _, c := range []struct{ written, wanted, patch string }{
		{plain, "", ""},
		{plain, "maxPods: 110, podsPerCore: 0, rotateCertificates: false, evictionHard: {}, enforceNodeAllocatable: []", ""},
		{plain, "maxPods: 200, featureGates: {KubeletPSI: false}", "featureGates.KubeletPSI=false maxPods=200"},
		{"maxPods: 200", "maxPods: 110", "maxPods=110"},
		{"maxPods: 200, serverTLSBootstrap: true", "", "maxPods=null serverTLSBootstrap=null"},
		{"serializeImagePulls: true", "maxParallelImagePulls: 5", "maxParallelImagePulls=5 serializeImagePulls=null"},
		{"evictionHard: {memory.available: 1Gi, nodefs.available: 5%}", "evictionHard: {memory.available: 1Gi}",
			"evictionHard.nodefs.available=null"},
		{"evictionHard: {memory.available: 1Gi}", "evictionHard: {}", "evictionHard=null"},
		{"cgroupDriver: cgroupfs, staticPodPath: /pods", "", `cgroupDriver="systemd" staticPodPath="/etc/kubernetes/manifests"`},
		{"", "cgroupDriver: systemd", `cgroupDriver="systemd"`},
		{"clusterDNS: [169.254.20.10], resolvConf: /etc/pods.conf", "", `clusterDNS=["10.96.0.10"] resolvConf=null`},
		{"clusterDNS: [10.32.0.10], clusterDomain: corp.test", "", ""},
		{"address: 192.0.2.11, providerID: vsphere://x, tlsCertFile: /w-1.pem, tlsPrivateKeyFile: /key.pem", "", ""},
		{"staticPodURLHeader: {Authorization: [secret]}", "", ""},
		{"address: 127.0.0.1, tlsCertFile: /tls.crt, tlsPrivateKeyFile: /tls.key", "", "address=null tlsCertFile=null tlsPrivateKeyFile=null"},
	} {
		parse := func(text string) Fields {
			fields, unknown, err := ParseFields([]byte("{" + text + "}"))
			if err != nil || len(unknown) > 0 {
				t.Fatal(text, unknown, err)
			}
			return fields
		}
		patch := KubeadmPatch(parse(c.written), parse(c.wanted), netip.MustParsePrefix("10.96.0.0/12"))
		var got []string
		for _, name := range patch.Names() {
			got = append(got, fmt.Sprintf("%s=%s", name, string(patch[name])))
		}
		if strings.Join(got, " ") != c.patch {
			t.Errorf("from {%s} to {%s}: got %q, want %s", c.written, c.wanted, got, c.patch)
		}
	}
}
