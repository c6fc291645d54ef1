package kubelet

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"

// KubeadmDefaults returns what kubeadm sets in every configuration file, where that is not the kubelet's own default.
func KubeadmDefaults() Fields {
	return Fields{
		"authentication.x509.clientCAFile": valueOf(host.CACertificate),
		"cgroupDriver":                     `"systemd"`,
		"rotateCertificates":               `true`,
		"staticPodPath":                    valueOf(host.ManifestsDir),
	}
}

// KubeadmDrops reports whether kubeadm leaves a value out of what it stores and writes. The pools' drop-ins carry it instead.
func KubeadmDrops(value Value) bool { return value == "[]" || value == "{}" }

// KubeadmDerives reports whether kubeadm works a value out from the cluster's network or from the node, unless it is told one.
func KubeadmDerives(name string, value Value) bool {
	return name == "clusterDNS" || name == "clusterDomain" || name == "resolvConf" && value.Text() == ResolvedConf
}

// LeavesDefault reports whether a value in a configuration file says nothing. kubeadm writes many such zeros.
func LeavesDefault(name string, value Value) bool {
	field, known := schema()[name]
	if Within(name, "logging.options") && value == `"0"` { // a quantity
		return true
	}
	if name == "enforceNodeAllocatable" { // the one list whose default an empty one replaces
		return value.Unset()
	}
	return value.Unset() || known && value.isZero() && !field.pointer && value != "{}"
}

// IsKubeadmDefault reports whether a kubelet would have this value if kubeadm had been told nothing about the field.
func IsKubeadmDefault(name string, value Value) bool {
	if usual, set := KubeadmDefaults()[name]; set {
		return value == usual || LeavesDefault(name, value)
	}
	// Once evictionHard is written, each threshold in it counts: the defaults no longer apply.
	usual, has := defaults[name]
	return LeavesDefault(name, value) || has && value == usual || name == gatesField && value == "{}"
}
