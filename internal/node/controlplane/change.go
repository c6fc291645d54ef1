package controlplane

// Change lists what differs from cluster.yaml in one component or addon, a setting to a line. It shows no secret.
type Change struct {
	Subject string   `json:"subject"`
	Lines   []string `json:"lines"`
}

// The addons that kubeadm installs, as the subjects of a change.
const (
	KubeProxy = "kube-proxy"
	CoreDNS   = "coredns"
)

// IsAddon reports whether a change's subject is one of those.
func IsAddon(subject string) bool { return subject == KubeProxy || subject == CoreDNS }
