package controlplane

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// stockFlags are those that kubeadm writes itself. Where a value is given, it is the same on every cluster.
var stockFlags = map[Component]string{
	APIServer: `
		advertise-address allow-privileged=true authorization-mode=Node,RBAC client-ca-file enable-admission-plugins=NodeRestriction
		enable-bootstrap-token-auth=true etcd-cafile etcd-certfile etcd-keyfile etcd-servers kubelet-client-certificate
		kubelet-client-key kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname proxy-client-cert-file proxy-client-key-file
		requestheader-allowed-names=front-proxy-client requestheader-client-ca-file requestheader-extra-headers-prefix
		requestheader-group-headers requestheader-username-headers secure-port service-account-issuer service-account-key-file
		service-account-signing-key-file service-cluster-ip-range tls-cert-file tls-private-key-file`,
	ControllerManager: `
		allocate-node-cidrs authentication-kubeconfig authorization-kubeconfig bind-address=127.0.0.1 client-ca-file cluster-cidr
		cluster-name cluster-signing-cert-file cluster-signing-key-file controllers=*,bootstrapsigner,tokencleaner kubeconfig
		leader-elect=true requestheader-client-ca-file root-ca-file service-account-private-key-file service-cluster-ip-range
		use-service-account-credentials=true`,
	Scheduler: `
		authentication-kubeconfig authorization-kubeconfig bind-address=127.0.0.1 kubeconfig leader-elect=true`,
	Etcd: `
		advertise-client-urls cert-file client-cert-auth=true data-dir experimental-initial-corrupt-check
		experimental-watch-progress-notify-interval feature-gates=InitialCorruptCheck=true initial-advertise-peer-urls initial-cluster
		initial-cluster-state key-file listen-client-urls listen-metrics-urls=http://127.0.0.1:2381
		listen-metrics-urls=http://[::1]:2381 listen-peer-urls name peer-cert-file peer-client-cert-auth=true peer-key-file
		peer-trusted-ca-file snapshot-count=10000 trusted-ca-file watch-progress-notify-interval`,
}

// IsStockFlag reports whether kubeadm writes that flag itself.
func IsStockFlag(component Component, arg Arg) bool {
	stock := strings.Fields(stockFlags[component])
	return slices.Contains(stock, arg.Name) || slices.Contains(stock, arg.Name+"="+arg.Value)
}

// stockVolumes are those of all that kubeadm makes.
var stockVolumes = strings.Fields(`
	ca-certs etc-ca-certificates etc-pki etc-pki-ca-trust etc-pki-tls-certs etcd-certs etcd-certs-0 etcd-certs-1 etcd-certs-2
	etcd-data flexvolume-dir k8s-certs kubeconfig usr-local-share-ca-certificates usr-share-ca-certificates config-volume kube-proxy
	lib-modules xtables-lock`)

// StockPod returns a pod as kubeadm would make it, as far as people edit it. extra names the volumes and variables of its configuration.
func StockPod(name string, live *corev1.PodSpec, extra []string) *corev1.PodSpec {
	pod := live.DeepCopy()
	main := mainContainer(pod, name)
	added := func(name string) bool { return !slices.Contains(stockVolumes, name) && !slices.Contains(extra, name) }
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return added(v.Name) })
	main.VolumeMounts = slices.DeleteFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return added(m.Name) })
	main.Env = slices.DeleteFunc(main.Env, func(v corev1.EnvVar) bool { return v.Name != "NODE_NAME" && !slices.Contains(extra, v.Name) })
	main.Resources = stockResources[name]
	pod.Containers, pod.InitContainers = []corev1.Container{main}, nil
	pod.Affinity, pod.HostAliases, pod.ImagePullSecrets, pod.TopologySpreadConstraints = nil, nil, nil, nil
	pod.PriorityClassName, pod.NodeSelector = "system-node-critical", map[string]string{corev1.LabelOSStable: "linux"}

	switch name {
	case "kube-proxy":
		pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	case "coredns":
		pod.PriorityClassName, pod.DNSPolicy, pod.HostNetwork = "system-cluster-critical", corev1.DNSDefault, false
		pod.Tolerations = []corev1.Toleration{
			{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}, {Key: kube.LabelControlPlane, Effect: corev1.TaintEffectNoSchedule},
		}
		otherReplicas := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k8s-app", Operator: metav1.LabelSelectorOpIn, Values: []string{"kube-dns"}}},
		}}
		pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: otherReplicas}},
		}}
	}
	return pod
}

var stockResources = map[string]corev1.ResourceRequirements{
	"kube-apiserver":          {Requests: corev1.ResourceList{"cpu": resource.MustParse("250m")}},
	"kube-controller-manager": {Requests: corev1.ResourceList{"cpu": resource.MustParse("200m")}},
	"kube-scheduler":          {Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}},
	"etcd":                    {Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("100Mi")}},
	"coredns": {
		Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("70Mi")},
		Limits:   corev1.ResourceList{"memory": resource.MustParse("170Mi")},
	},
}

// mainContainer returns the container of that name, or else the first, or else an empty one.
func mainContainer(pod *corev1.PodSpec, name string) corev1.Container {
	if len(pod.Containers) == 0 {
		return corev1.Container{}
	}
	return pod.Containers[max(0, slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }))]
}

// ArgsOf lists the flags of a pod's container of that name, or else of its first.
func ArgsOf(pod *corev1.Pod, name string) Args {
	main := mainContainer(&pod.Spec, name)
	return ParseArgs(slices.Concat(main.Command, main.Args))
}
