package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// uninitializedCluster makes a cluster of one Node that waits for the provider.
// Its name for vCenter is not cluster.yaml's, so it is never looked up.
func uninitializedCluster(s *site) {
	s.must(s.sim.DeleteVM(workerVM))
	s.worker, s.csi, s.dns.Status.ReadyReplicas = nil, nil, 0
	s.replace(&s.clusterYAML, "csi: {clusterID: prod-1}", "")
	s.replace(&s.providerFile, "127.0.0.1", "vc.example.com")
	taint(wellknown.TaintUninitialized, s.cp)
}

func tolerating(keys ...string) (tolerations []corev1.Toleration) {
	for _, key := range keys {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return tolerations
}

func TestDeadlocks(t *testing.T) {
	const otherName = "warning drift infra/cloud-config"
	deadlock, none := all("error bootstrap-deadlock infra/cloud", otherName), all("error node-uninitialized cp-1", otherName)
	clusterDNS := func(s *site) { uninitializedCluster(s); s.providerPod().DNSPolicy = corev1.DNSClusterFirstWithHostNet }
	noNetwork := func(s *site) {
		setReady(s.cp, corev1.ConditionFalse, "container runtime network not ready")
		taint(corev1.TaintNodeNotReady, s.cp)
		s.cni.Spec.Template.Spec.Tolerations = tolerating(kube.LabelControlPlane, corev1.TaintNodeNotReady)
	}
	diagnose(t, []fault{
		{"through CoreDNS", clusterDNS, deadlock,
			all("asks the cluster's DNS for vc.example.com", "Deployment kube-system/coredns does not tolerate", "dnsPolicy: Default")},
		{"through CoreDNS, from the pod network", func(s *site) {
			uninitializedCluster(s)
			s.providerPod().HostNetwork = false
		}, deadlock, all("dnsPolicy: Default")},
		{"through CoreDNS and the network addon", func(s *site) {
			clusterDNS(s)
			noNetwork(s)
			s.dns.Spec.Template.Spec.Tolerations = tolerating(kube.LabelControlPlane, wellknown.TaintUninitialized)
		}, deadlock, all("coredns needs the pod network", "DaemonSet infra/net does not tolerate")},
		{"through CoreDNS, for the API server's name", func(s *site) {
			clusterDNS(s)
			s.replace(&s.providerFile, "vc.example.com", "192.0.2.5")
			s.providerPod().Containers[0].Env = []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: "api.example.com"}}
		}, deadlock, all("DNS for api.example.com")},
		{"through the not-ready taint", func(s *site) {
			uninitializedCluster(s)
			noNetwork(s)
			s.provider.Status.NumberReady, s.providerPod().Tolerations = 0, tolerating(kube.LabelControlPlane, wellknown.TaintUninitialized)
		}, deadlock, all("cp-1 is not Ready without the network addon", "a toleration for node.kubernetes.io/not-ready")},
		{"through its own taint", func(s *site) {
			uninitializedCluster(s)
			s.provider.Status.NumberReady, s.providerPod().Tolerations = 0, tolerating(kube.LabelControlPlane)
		}, deadlock, all("DaemonSet infra/cloud does not tolerate the taint " + wellknown.TaintUninitialized)},

		{"none on the host's network, where ClusterFirst means the host's DNS", uninitializedCluster, none, nil},
		{"none while CoreDNS runs", func(s *site) { clusterDNS(s); s.dns.Status.ReadyReplicas = 1 }, none, nil},
		{"none if CoreDNS tolerates the taint", func(s *site) {
			clusterDNS(s)
			s.dns.Spec.Template.Spec.Tolerations = tolerating("")
		}, slices.Insert(slices.Clone(none), 1, "error dns-down kube-system/coredns"), nil},
		{"none with an address for vCenter", func(s *site) {
			clusterDNS(s)
			s.replace(&s.providerFile, "vc.example.com", "192.0.2.5")
		}, none, nil},
		{"none with a host alias", func(s *site) {
			clusterDNS(s)
			s.providerPod().HostAliases = []corev1.HostAlias{{IP: "192.0.2.5", Hostnames: all("vc.example.com")}}
		}, none, nil},
	})
}

func TestAddonsThatDoNotRun(t *testing.T) {
	down := func(s *site) { s.provider.Status.NumberReady = 0; taint(wellknown.TaintUninitialized, s.worker) }
	missing := all("error cloud-provider-missing infra/cloud")
	diagnose(t, []fault{
		{"no provider", func(s *site) { down(s); s.provider = nil }, all("error cloud-provider-missing cloud provider"), all("wait for it: w-1")},
		{"no provider in a whole dump", whole(nil, func(s *site) { s.provider = nil }),
			all("error cloud-provider-missing cloud provider"), all("addresses go stale")},
		{"no provider in a partial dump, and nothing waits", func(s *site) { s.provider = nil },
			all("warning cloud-provider-missing cloud provider"), nil},
		{"no DaemonSets in the dump", func(s *site) { s.omit = []kube.Kind{kube.DaemonSets} }, nil, all("the dump holds no DaemonSet")},
		{"a selector that wants another value", func(s *site) {
			down(s)
			s.cp.Labels[kube.LabelControlPlane] = "true"
		}, missing, all("matches no Node")},
		{"a taint of the site's", func(s *site) {
			down(s)
			taint("dedicated", s.cp)
			s.providerPod().Tolerations = tolerating(kube.LabelControlPlane, wellknown.TaintUninitialized)
		}, missing, all("cp-1 has the taint dedicated")},
		{"an image that cannot be pulled", func(s *site) {
			down(s)
			s.extra = all("{apiVersion: v1, kind: Pod, metadata: {name: cloud-x, namespace: infra, labels: {app: cloud}}, " +
				"status: {containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff}}}]}}")
		}, missing, all("pod cloud-x is in ImagePullBackOff")},
		{"the registry that is gone", func(s *site) {
			down(s)
			s.providerPod().Containers[0].Image = "gcr.io/cloud-provider-vsphere/cpi/release/manager:v1.34.0"
		}, all("error image-registry-gone infra/cloud"), all("`kubeadm-vsphere apply --adopt`")},
		{"a file that does not parse", func(s *site) { down(s); s.providerFile = "global: {password: " + stalePassword + "\n" },
			all("error addon-config-invalid infra/cloud-config"), nil},
		{"two IP families without their variable", func(s *site) {
			s.replace(&s.providerFile, "datacenters:", "ipFamily: [ipv4, ipv6], datacenters:")
			s.omit = []kube.Kind{kube.Nodes}
		}, all("error addon-config-invalid infra/cloud"), all("ENABLE_ALPHA_DUAL_STACK")},
		{"the CSI controller", func(s *site) {
			s.csi.Spec.Replicas, s.csi.Status.ReadyReplicas = new(int32(0)), 0
		}, all("error csi-not-running infra/storage"), all("scaled to zero")},
		{"two cluster IDs", func(s *site) {
			s.csi.Status.ReadyReplicas = 0
			s.extra = all("{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-csi-cluster-id, namespace: infra}}")
		}, all("error addon-config-invalid infra/csi-config"), nil},
		{"a CSI user without a domain", func(s *site) {
			s.sim.SetPassword("csi", csiPassword)
			s.replace(&s.csiFile, csiUser, "csi")
		}, all("error user-without-domain csi"), nil},
		{"the in-tree provider and its volumes", func(s *site) {
			s.provider, s.csi = nil, nil
			s.replace(&s.clusterYAML, "csi: {clusterID: prod-1}", "")
			s.extra = all(
				"{apiVersion: v1, kind: Pod, metadata: {name: kcm}, spec: {containers: [{name: kube-controller-manager, "+
					"command: [kube-controller-manager, --cloud-provider=vsphere]}]}}",
				"{apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {vsphereVolume: {volumePath: '[ds] old.vmdk'}}}")
		}, all("warning in-tree-provider --cloud-provider", "error in-tree-volumes old"), nil},
	})
}

func TestStaleLogins(t *testing.T) {
	diagnose(t, []fault{
		{"the driver's copy", func(s *site) { s.replace(&s.csiFile, csiPassword, stalePassword) },
			all("error credentials-rejected infra/csi-config"), all("the copy in Secret infra/login works")},
		{"the provider's copy explains the waiting Node", func(s *site) {
			s.clusterYAML, s.providerLogin["127.0.0.1.password"] = "", stalePassword
			taint(wellknown.TaintUninitialized, s.worker)
		}, all("error credentials-rejected infra/login"), all("the copy in Secret infra/csi-config works")},
		{"an inline copy ahead of a good Secret", func(s *site) {
			s.replace(&s.providerFile, "global: {", "global: {user: "+vcsim.User+", password: "+stalePassword+", ")
		}, all("warning credentials-rejected infra/cloud-config"), nil},
		{"keys for another spelling of the server", func(s *site) {
			s.providerLogin = map[string]string{"localhost.username": vcsim.User, "localhost.password": vcsim.Password}
		}, all("error credentials-rejected infra/login"), all("no key 127.0.0.1.username")},
		{"a key that is no login", func(s *site) {
			s.providerLogin["ca.crt"] = "x"
		}, all("error credentials-rejected infra/login"), all("ca.crt")},
		{"the operator's own", func(s *site) {
			s.t.Setenv("VSPHERE_PASSWORD", stalePassword)
		}, all("warning credentials-rejected 127.0.0.1"), nil},
		{"Secrets that cannot be read", func(s *site) {
			s.clusterYAML, s.omit = "", []kube.Kind{kube.Secrets}
			s.t.Setenv("VSPHERE_SERVER", s.sim.Address())
			s.t.Setenv("VSPHERE_THUMBPRINT", s.sim.Thumbprint())
		}, nil, all("not checked: the login of the cloud provider")},
	})
}

func TestNoWrongPasswordIsSentTwiceOrNeedlessly(t *testing.T) {
	s := newSite(t)
	s.providerLogin["127.0.0.1.password"] = stalePassword
	s.replace(&s.csiFile, csiUser, vcsim.User)
	s.replace(&s.csiFile, csiPassword, stalePassword)
	both := all("error credentials-rejected infra/login", "error credentials-rejected infra/csi-config")

	s.expect(s.examine(), both)
	if logins := s.sim.Usage().Logins; logins != 1 {
		t.Errorf("%d logins, although the operator's proves the other password wrong", logins)
	}

	t.Setenv("VSPHERE_PASSWORD", stalePassword)
	report := s.examine()
	s.expect(report, append(both, "warning not-checked 127.0.0.1"))
	if logins := s.sim.Usage().Logins; logins != 1 || !report.Unfinished {
		t.Errorf("%d logins with one wrong password; unfinished: %t", logins, report.Unfinished)
	}
}

var otherThumbprint = strings.Repeat("AB:", 31) + "AB"

func TestStaleTrust(t *testing.T) {
	stale := all("error trust-stale infra/cloud-config")
	withCA := func(s *site, pem []byte) {
		s.replace(&s.providerFile, "thumbprint: "+strconv.Quote(s.sim.Thumbprint()), "caFile: /ca/vc.pem")
		pod := s.providerPod()
		pod.Volumes = append(pod.Volumes, *decode[corev1.Volume](s.t, "{name: ca, configMap: {name: ca}}"))
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "ca", MountPath: "/ca"})
		s.extra = all(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: ca, namespace: infra}, data: {vc.pem: %q}}", pem))
	}
	diagnose(t, []fault{
		{"another thumbprint", func(s *site) {
			s.replace(&s.providerFile, s.sim.Thumbprint(), otherThumbprint)
		}, stale, all("another certificate's")},
		{"lower case", func(s *site) {
			s.replace(&s.providerFile, s.sim.Thumbprint(), strings.ToLower(s.sim.Thumbprint()))
		}, stale, all("upper case")},
		{"trust for one addon only", func(s *site) {
			s.replace(&s.csiFile, s.sim.Thumbprint(), "")
		}, all("error trust-stale infra/csi-config"), all("neither a thumbprint nor a CA")},
		{"SHA-256 for a release that knows only SHA-1", func(s *site) {
			s.clusterYAML, s.csi = "", nil
			s.replace(&s.providerPod().Containers[0].Image, "v1.34.0", "v1.28.0")
		}, stale, all("v1.28.0 compares only SHA-1")},
		{"the right CA", func(s *site) { withCA(s, s.sim.CA()); s.clusterYAML, s.csi = "", nil }, nil, nil},
		{"another CA", func(s *site) { withCA(s, vcsim.Run(s.t, vcsim.Config{}).CA()) }, stale, all("/ca/vc.pem does not fit")},
		{"no verification", func(s *site) {
			s.clusterYAML, s.csi = "", nil
			s.replace(&s.providerFile, "global: {", "global: {insecureFlag: true, ")
		},
			all("warning tls-insecure infra/cloud-config"), nil},
	})
}

func TestNoPasswordGoesToACertificateThatNothingTrusts(t *testing.T) {
	for _, withFile := range []bool{true, false} {
		s := newSite(t)
		for _, text := range []*string{&s.clusterYAML, &s.providerFile, &s.csiFile} {
			s.replace(text, s.sim.Thumbprint(), otherThumbprint)
		}
		if !withFile {
			s.clusterYAML = ""
		}
		want := all("error trust-stale infra/cloud-config", "error trust-stale infra/csi-config", "warning not-checked 127.0.0.1")
		s.expect(s.examine(), want, s.sim.Thumbprint())
		if logins := s.sim.Usage().Logins; logins != 0 {
			t.Errorf("with cluster.yaml: %t; %d logins", withFile, logins)
		}
	}
}

func TestOneAddonsInsecureFlagDoesNotExposeTheOthersPassword(t *testing.T) {
	s := newSite(t)
	s.clusterYAML = ""
	s.replace(&s.providerFile, "global: {", "global: {insecureFlag: true, ")
	s.replace(&s.csiFile, s.sim.Thumbprint(), otherThumbprint)
	s.expect(s.examine(), all("warning tls-insecure infra/cloud-config", "error trust-stale infra/csi-config"),
		"not checked: the login of the CSI driver")
	if logins := s.sim.Usage().Logins; logins != 1 {
		t.Errorf("%d logins, and only the provider's may be sent", logins)
	}
}

func TestThePasswordForOneVCenterIsNotSentToAnotherThatADumpNames(t *testing.T) {
	s := newSite(t)
	s.clusterYAML, s.omit = "", []kube.Kind{kube.Secrets}
	t.Setenv("VSPHERE_SERVER", "vc.example.com")
	s.expect(s.examine(), all("warning not-checked 127.0.0.1"), "is for vc.example.com")
	if logins := s.sim.Usage().Logins; logins != 0 {
		t.Errorf("%d logins", logins)
	}
	t.Setenv("VSPHERE_SERVER", s.sim.Address())
	t.Setenv("VSPHERE_THUMBPRINT", s.sim.Thumbprint())
	s.expect(s.examine(), nil)
}

func TestTheRestGoesOnWithoutVCenter(t *testing.T) {
	diagnose(t, []fault{
		{"it is down", func(s *site) {
			s.sim.Close()
			s.worker.Spec.ProviderID = "vsphere://" + twinUUID
		}, all("warning not-checked 127.0.0.1", "error provider-id-wrong w-1"), all("cannot be reached")},
		{"only its tags are denied", func(s *site) {
			s.providerFile += "labels: {region: region, zone: zone}"
			s.clusterYAML += "zones: {regionCategory: region, zoneCategory: zone}"
			s.must(s.sim.PowerOff(workerVM))
			s.sim.Inject(vcsim.Faults{Before: func(method string) {
				if method == "RESTLogin" {
					s.sim.SetPassword(vcsim.User, "no tags")
				}
			}})
		}, all("error vm-powered-off w-1"), all("not checked: zones")},
		{"nothing names it", func(s *site) {
			s.clusterYAML, s.omit = "", []kube.Kind{kube.ConfigMaps, kube.Secrets}
		}, all("warning not-checked vCenter"), all("--config")},
		{"there is no account", func(s *site) { s.omit = []kube.Kind{kube.Secrets}; s.t.Setenv("VSPHERE_PASSWORD", "") },
			all("warning not-checked 127.0.0.1"), all("VSPHERE_PASSWORD")},
	})
}
