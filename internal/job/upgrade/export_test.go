package upgrade

// These are for the tests that run whole workflows, which must be outside the package.
var (
	Must           = must
	ExpectFindings = expectFindings
	Rendered       = rendered
	NodeFiles      = nodeFiles
	FlagsFile      = flagsFile
	KubeadmConfig  = kubeadmConfig
	KubeletConfig  = kubeletConfig
	APIServerPod   = apiServerPod
	CoreDNS        = coreDNS
)
