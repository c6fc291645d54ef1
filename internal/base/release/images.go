package release

// ImageTags holds the tags of those images of kubeadm that do not follow the Kubernetes version.
type ImageTags struct {
	// Kubeadm is the release that has these tags. Other patch releases may have others.
	Kubeadm              string
	CoreDNS, Etcd, Pause string
}

// KubeadmImageTags returns the tags for a minor release from OldestRendered to Newest.
func KubeadmImageTags(minor int) ImageTags {
	return map[int]ImageTags{
		31: {Kubeadm: "v1.31.4", CoreDNS: "v1.11.3", Etcd: "3.5.15-0", Pause: "3.10"},
		32: {Kubeadm: "v1.32.3", CoreDNS: "v1.11.3", Etcd: "3.5.16-0", Pause: "3.10"},
		33: {Kubeadm: "v1.33.4", CoreDNS: "v1.12.0", Etcd: "3.5.21-0", Pause: "3.10"},
		34: {Kubeadm: "v1.34.3", CoreDNS: "v1.12.1", Etcd: "3.6.5-0", Pause: "3.10.1"},
		35: {Kubeadm: "v1.35.4", CoreDNS: "v1.13.1", Etcd: "3.6.6-0", Pause: "3.10.1"},
		36: {Kubeadm: "v1.36.0", CoreDNS: "v1.14.2", Etcd: "3.6.8-0", Pause: "3.10.2"},
		37: {Kubeadm: "v1.37.2", CoreDNS: "v1.14.6", Etcd: "3.7.0-0", Pause: "3.10.2"},
	}[minor]
}
