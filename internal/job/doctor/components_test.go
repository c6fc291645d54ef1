package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	readyPod    = `{phase: Running, conditions: [{type: Ready, status: "True"}]}`
	probeFails  = `{phase: Running, conditions: [{type: Ready, status: "False"}]}`
	crashingPod = `{phase: Running, containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]}`
)

func kubeadmConfig(settings string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, "+
		"data: {ClusterConfiguration: %q}}", "{"+settings+"}")
}

func pod(app, node, status string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %[1]s-%[2]s, namespace: kube-system, labels: {app: %[1]s}}, "+
		"spec: {nodeName: %[2]s, containers: [{name: main}]}, status: %[3]s}", app, node, status)
}

// newPod has just been made for w-1.
func newPod(app string) string {
	created := fmt.Sprintf("creationTimestamp: %q, labels:", time.Now().Add(30*time.Second).Format(time.RFC3339))
	return strings.Replace(pod(app, "w-1", "{phase: Pending}"), "labels:", created, 1)
}

// daemonSet wants a pod on both nodes.
func daemonSet(name string, ready int) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %[1]s, namespace: kube-system}, "+
		"spec: {selector: {matchLabels: {app: %[1]s}}, template: {spec: {tolerations: [{operator: Exists}], containers: [{name: %[1]s}]}}}, "+
		"status: {observedGeneration: 1, desiredNumberScheduled: 2, numberReady: %[2]d}}", name, ready)
}

func csiNode(name, drivers string) string {
	return fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: %s}, spec: {drivers: [%s]}}", name, drivers)
}

// whole stages all that a healthy cluster has, and then the changes. An empty text takes that object away.
func whole(changes map[string]string, more ...func(*site)) func(*site) {
	objects := map[string]string{"kubeadm-config": kubeadmConfig("")}
	for _, component := range all("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd") {
		objects[component] = pod(component, "cp-1", readyPod)
	}
	for _, name := range all("kube-proxy", "kube-flannel", "vsphere-csi-node") {
		objects[name] = daemonSet(name, 2)
		for _, node := range all("cp-1", "w-1") {
			objects[name+"/"+node] = pod(name, node, readyPod)
			objects["CSINode/"+node] = csiNode(node, "{name: csi.vsphere.vmware.com}")
		}
	}
	return func(s *site) {
		for name, object := range objects {
			owner, _, _ := strings.Cut(name, "/")
			_, changed := changes[name]
			if text, ownerChanged := changes[owner]; !changed && (!ownerChanged || text != "") {
				s.extra = append(s.extra, object)
			}
		}
		for _, object := range changes {
			if object != "" {
				s.extra = append(s.extra, object)
			}
		}
		for _, stage := range more {
			stage(s)
		}
	}
}

type changes = map[string]string

func TestControlPlaneFaults(t *testing.T) {
	unhealthy := all("error control-plane-unhealthy cp-1")
	silence := func(s *site) { setReady(s.cp, corev1.ConditionUnknown, "") }
	faults := []fault{
		{"none", whole(nil), nil, nil},
		{"etcd fails its probe", whole(changes{"etcd": pod("etcd", "cp-1", probeFails)}), unhealthy, all("its etcd is not ready", "probes")},
		{"a crash", whole(changes{"kube-scheduler": pod("kube-scheduler", "cp-1", crashingPod)}), unhealthy, all("CrashLoopBackOff")},
		{"an external etcd", whole(changes{"etcd": "", "kubeadm-config": kubeadmConfig("etcd: {external: {}}")}), nil, nil},
		{"a dump without kubeadm-config proves no absence",
			whole(changes{"kubeadm-config": "", "kube-scheduler": "", "kube-proxy": ""}, func(s *site) { s.dns = nil }), nil, nil},
		{"nor does one without pods", func(s *site) {
			s.extra = all(kubeadmConfig("proxy: {disabled: true}"), daemonSet("vsphere-csi-node", 2))
		},
			nil, nil},
		{"nor one with the pods of another namespace", func(s *site) {
			s.extra = all(kubeadmConfig("proxy: {disabled: true}"), daemonSet("vsphere-csi-node", 2),
				strings.Replace(pod("shop", "w-1", readyPod), "kube-system", "team", 1))
		}, nil, all("no pod of kube-system")},
		{"a finished Job with etcd's label", whole(changes{"job": `{apiVersion: v1, kind: Pod, status: {phase: Succeeded},
  metadata: {name: snapshot, namespace: kube-system, labels: {component: etcd}, ownerReferences: [{kind: Job, controller: true}]},
  spec: {nodeName: cp-1, containers: [{name: main}]}}`}), nil, nil},
		{"a silent kubelet is one finding", whole(nil, silence), unhealthy, all("is silent")},
		{"a VM that is off is the cause", whole(nil, silence, func(s *site) { s.must(s.sim.PowerOff("/dc1/vm/prod/cp-1")) }),
			all("error vm-powered-off cp-1", "warning control-plane-unhealthy cp-1"), nil},
	}
	for _, component := range all("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd") {
		faults = append(faults,
			fault{"no " + component, whole(changes{component: ""}), unhealthy, all("runs no "+component, "manifests/"+component+".yaml")})
	}
	diagnose(t, faults)
}

func TestEtcdsOwnWordCountsAlthoughItsPodsAreReady(t *testing.T) {
	s := newSite(t)
	whole(nil)(s)
	healthy := []etcd.Member{{Name: "cp-2", Healthy: true}, {Name: "cp-3", Healthy: true}}
	for name, c := range map[string]struct {
		member     etcd.Member
		want, says []string
	}{
		"healthy": {etcd.Member{Name: "cp-1", Healthy: true}, nil, nil},
		"cut off": {etcd.Member{Name: "cp-1", Fault: "context deadline exceeded"},
			all("error control-plane-unhealthy cp-1"), all("unhealthy: context deadline exceeded", "2 of 3 members healthy, and its quorum is 2")},
		"left behind":   {etcd.Member{Name: "cp-9", ID: 255}, all("error control-plane-unhealthy cp-9"), all("has no Node", "member remove ff")},
		"never started": {etcd.Member{PeerURLs: all("https://192.0.2.14:2380")}, all("error control-plane-unhealthy etcd"), all("192.0.2.14")},
		"a learner":     {etcd.Member{Name: "cp-1", IsLearner: true}, all("warning control-plane-unhealthy cp-1"), nil},
	} {
		t.Log(name)
		d := &diagnosis{objects: s.dump(), members: append(slices.Clone(healthy), c.member), seen: map[bootstrap.Finding]bool{}}
		d.checkControlPlanes()
		s.expect(d.report(), c.want, c.says...)
	}
}

func TestDNSFaults(t *testing.T) {
	down := all("error dns-down kube-system/coredns")
	gone := func(s *site) { s.dns = nil }
	unready := func(s *site) { s.dns.Status.ReadyReplicas = 0 }
	diagnose(t, []fault{
		{"scaled to zero", func(s *site) {
			s.dns.Spec.Replicas, s.dns.Status.Replicas, s.dns.Status.ReadyReplicas = new(int32), 0, 0
		},
			down, all("scale deployment coredns")},
		{"no ready pod", unready, down, all("has no ready pod")},
		{"just made", whole(changes{"coredns": newPod("coredns")}, unready, func(s *site) {
			s.dns.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "coredns"}}
		}), all("warning dns-down kube-system/coredns"), all("may only be starting")},
		{"one of two is enough", func(s *site) { s.dns.Status.ReadyReplicas = 1 }, nil, nil},
		{"deleted", whole(nil, gone), down, all("kubeadm init phase addon coredns")},
		{"turned off", whole(changes{"kubeadm-config": kubeadmConfig("dns: {disabled: true}")}, gone), nil, nil},
		{"installed under another name", whole(nil, func(s *site) { s.dns.Name = "site-coredns" }), nil, nil},
		{"known only by its pods' label", whole(nil, func(s *site) {
			s.dns.Name, s.dns.Spec.Selector = "resolver", &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": "kube-dns"}}
		}), nil, nil},
		{"installed in another namespace", whole(nil, func(s *site) {
			s.dns.Namespace, s.dns.Spec.Template.Spec.Containers = "dns", []corev1.Container{{Image: "coredns/coredns:1.12.0"}}
		}), all("warning dns-down kube-system/coredns"), all("unless Deployment dns/coredns replaces it")},
		{"uninitialised nodes are the cause", func(s *site) { unready(s); taint(wellknown.TaintUninitialized, s.cp, s.worker) },
			all("error node-uninitialized cp-1", "error node-uninitialized w-1"), nil},
	})
}

func TestKubeProxyFaults(t *testing.T) {
	down := all("error kube-proxy-down kube-system/kube-proxy")
	onWorker := func(status string) changes {
		return changes{"kube-proxy": daemonSet("kube-proxy", 1), "kube-proxy/w-1": status}
	}
	nowhere := strings.Replace(daemonSet("kube-proxy", 0), "desiredNumberScheduled: 2", "desiredNumberScheduled: 0", 1)
	diagnose(t, []fault{
		{"just made", whole(onWorker(newPod("kube-proxy"))),
			all("warning kube-proxy-down kube-system/kube-proxy"), all("may only be starting")},
		{"deleted", whole(changes{"kube-proxy": ""}), down, all("kubeadm init phase addon kube-proxy")},
		{"turned off", whole(changes{"kube-proxy": "", "kubeadm-config": kubeadmConfig("proxy: {disabled: true}")}), nil, nil},
		{"turned off in cluster.yaml", whole(changes{"kube-proxy": ""}, func(s *site) {
			s.clusterYAML += "clusterConfiguration: {proxy: {disabled: true}}\n"
		}), nil, nil},
		{"deleted beside Cilium", whole(changes{"kube-proxy": "", "cilium": daemonSet("cilium", 2)}),
			all("warning kube-proxy-down kube-system/kube-proxy"), all("unless cilium replaces it")},
		{"deleted beside Calico", whole(changes{"kube-proxy": "", "calico": daemonSet("calico-node", 2),
			"settings": "{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-proxy, namespace: kube-system}}"}), down, nil},
		{"never installed beside Calico", whole(changes{"kube-proxy": "", "calico": daemonSet("calico-node", 2)}),
			all("warning kube-proxy-down kube-system/kube-proxy"), all("unless calico-node replaces it")},
		{"crashing on one node", whole(onWorker(pod("kube-proxy", "w-1", crashingPod))), down, all("no ready pod on w-1", "CrashLoopBackOff")},
		{"absent from one node", whole(onWorker("")), down, all("w-1 has none of its pods")},
		{"a dump lacks one of its pods", whole(changes{"kube-proxy/w-1": ""}), nil, nil},
		{"only its count is known", func(s *site) { s.extra = all(daemonSet("kube-proxy", 0)) }, down, all("0 of its 2 pods")},
		{"it selects no node", func(s *site) { s.extra = all(nowhere) }, down, all("runs on no Node")},
		{"a silent node is the cause", whole(onWorker(pod("kube-proxy", "w-1", probeFails)), func(s *site) {
			setReady(s.worker, corev1.ConditionUnknown, "")
		}), all("warning node-not-ready w-1"), nil},
		{"and excuses its count", func(s *site) {
			s.extra = all(daemonSet("kube-proxy", 1))
			setReady(s.worker, corev1.ConditionUnknown, "")
		}, all("warning node-not-ready w-1"), nil},
	})
}

func TestPodNetworkFaults(t *testing.T) {
	down := all("error pod-network-down kube-system/kube-flannel")
	const initFails = "{phase: Pending, initContainerStatuses: [{name: install, state: {terminated: {exitCode: 1, reason: Error}}}]}"
	diagnose(t, []fault{
		{"it crashes on Ready nodes, which also stops DNS", whole(changes{
			"kube-flannel/cp-1": pod("kube-flannel", "cp-1", crashingPod), "kube-flannel/w-1": pod("kube-flannel", "w-1", crashingPod),
		}, func(s *site) { s.dns.Status.ReadyReplicas = 0 }), down, all("on cp-1, w-1", "spec.podCIDR")},
		{"it keeps a node from being Ready", whole(changes{"kube-flannel/w-1": pod("kube-flannel", "w-1", initFails)}, func(s *site) {
			setReady(s.worker, corev1.ConditionFalse, "container runtime network not ready")
		}), down, all("container install of pod kube-flannel-w-1 has exited with 1")},
	})
}

func TestTheBuiltInFlannel(t *testing.T) {
	installed := func(tag string, ready int) changes {
		own := strings.NewReplacer("kube-system", "flannel-system",
			"containers: [{name: flannel}]", "containers: [{name: flanneld, image: 'flannel:"+tag+"', command: [flanneld, --kube-subnet-mgr]}]")
		onWorker := map[int]string{1: crashingPod, 2: readyPod}[ready]
		return changes{
			"kube-flannel": "", "flannel": own.Replace(daemonSet("flannel", ready)),
			"flannel/cp-1": own.Replace(pod("flannel", "cp-1", readyPod)), "flannel/w-1": own.Replace(pod("flannel", "w-1", onWorker)),
		}
	}
	declared := func(s *site) { s.replace(&s.clusterYAML, "network: {", "network: {plugin: flannel, ") }
	drift := all("warning drift network.plugin")
	diagnose(t, []fault{
		{"it runs", whole(installed("v0.28.9", 2), declared), nil, nil},
		{"it crashes", whole(installed("v0.28.9", 1), declared), all("error pod-network-down flannel-system/flannel"), all("on w-1")},
		{"it is old", whole(installed("v0.28.1", 2), declared), drift, all("runs v0.28.1")},
		{"it is missing", whole(changes{"kube-flannel": ""}, declared), drift, all("lacks the built-in Flannel")},
		{"it has left cluster.yaml", whole(installed("v0.28.9", 2)), drift, all("is not set")},
	})
}

func TestCSINodeFaults(t *testing.T) {
	down := all("error csi-node-not-running kube-system/vsphere-csi-node")
	diagnose(t, []fault{
		{"it crashes", whole(changes{"vsphere-csi-node/w-1": pod("vsphere-csi-node", "w-1", crashingPod), "CSINode/w-1": csiNode("w-1", "")}),
			down, all("no ready pod on w-1", "CrashLoopBackOff")},
		{"it is not registered", whole(changes{"CSINode/w-1": csiNode("w-1", "{name: other.example}")}), down, all("runs on w-1", "--root-dir")},
		{"it is not installed", whole(changes{"vsphere-csi-node": ""}), all("error csi-node-not-running infra/storage"), nil},
		{"only the CSINodes show it", func(s *site) { s.extra, s.omit = all(csiNode("w-1", "")), []kube.Kind{kube.DaemonSets} },
			all("error csi-node-not-running infra/storage"), nil},
	})
}

func TestALookalikeIsNotTakenForTheProvider(t *testing.T) {
	const lookalike = "{apiVersion: v1, kind: Pod, metadata: {name: tool, namespace: a-team}, " +
		"spec: {containers: [{name: main, args: [--cloud-provider=vsphere]}]}, status: " + readyPod + "}"
	diagnose(t, []fault{{"while the real one is down", whole(changes{"tool": lookalike}, func(s *site) { s.provider.Status.NumberReady = 0 }),
		all("error cloud-provider-missing infra/cloud"), nil}})
}
