package templates

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubeadminternal "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/scheme"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

// Each document is checked three ways: by the guards of guard.go, by the
// component's own validation, and by what the target release knows.

const p384Since = 34

func (b *builder) clusterValidator() validator {
	return strictValidator(func(config *kubeadm.ClusterConfiguration) []diag.Problem {
		g := guard(guardCluster(config, b.cluster))
		g.forbid("encryptionAlgorithm", config.EncryptionAlgorithm == kubeadm.EncryptionAlgorithmECDSAP384 && b.cluster.Minor() < p384Since,
			fmt.Sprintf("kubeadm knows ECDSA-P384 from 1.%d on", p384Since), "use ECDSA-P256")
		return append(g, validate(config, func(c *kubeadminternal.ClusterConfiguration) field.ErrorList {
			// The linked kubeadm knows only its own release's gates, and logs advice about long periods.
			c.FeatureGates, c.CertificateValidityPeriod, c.CACertificateValidityPeriod = nil, nil, nil
			return validation.ValidateClusterConfiguration(c)
		})...)
	}).and(b.knownToKubeadm("ClusterConfiguration"))
}

func (b *builder) initValidator() validator {
	return strictValidator(func(config *kubeadm.InitConfiguration) []diag.Problem {
		return append(guardInit(config, b.cluster), validate(config, func(c *kubeadminternal.InitConfiguration) field.ErrorList {
			portErrs := validation.ValidatePort(c.LocalAPIEndpoint.BindPort, field.NewPath("localAPIEndpoint", "bindPort"))
			return append(validateRegistration(c.NodeRegistration), portErrs...)
		})...)
	}).and(b.knownToKubeadm("InitConfiguration"))
}

func (b *builder) joinValidator(controlPlane bool) validator {
	return strictValidator(func(config *kubeadm.JoinConfiguration) []diag.Problem {
		return append(guardJoin(config, b.cluster, controlPlane), validate(config, func(c *kubeadminternal.JoinConfiguration) field.ErrorList {
			errs := append(validateRegistration(c.NodeRegistration), validation.ValidateAbsolutePath(c.CACertPath, field.NewPath("caCertPath"))...)
			if c.ControlPlane != nil {
				portField := field.NewPath("controlPlane", "localAPIEndpoint", "bindPort")
				errs = append(errs, validation.ValidatePort(c.ControlPlane.LocalAPIEndpoint.BindPort, portField)...)
			}
			return errs
		})...)
	}).and(b.knownToKubeadm("JoinConfiguration"))
}

func (b *builder) upgradeValidator(controlPlane bool) validator {
	return strictValidator(func(config *kubeadm.UpgradeConfiguration) []diag.Problem {
		return append(guardUpgrade(config, b.cluster, controlPlane), validate(config, validation.ValidateUpgradeConfiguration)...)
	}).and(b.knownToKubeadm("UpgradeConfiguration"))
}

func (b *builder) kubeletValidator() validator {
	return strictValidator(guardKubelet).and(func(data []byte) []diag.Problem { return release.CheckKubelet(b.cluster.Minor(), data) })
}

func (b *builder) kubeProxyValidator() validator {
	return strictValidator(func(config *kubeproxy.KubeProxyConfiguration) []diag.Problem {
		var g guard
		g.forbid("hostnameOverride", config.HostnameOverride != "", "would give every node one name",
			"remove it: kubeadm passes each Node's name")
		return g
	}).and(func(data []byte) []diag.Problem { return release.CheckKubeProxy(b.cluster.Minor(), data) })
}

func (b *builder) knownToKubeadm(kind string) func([]byte) []diag.Problem {
	return func(data []byte) []diag.Problem { return release.CheckKubeadm(b.cluster.Minor(), kind, data) }
}

// validate runs kubeadm's validation on a defaulted, throwaway copy of a document.
func validate[Internal any](config runtime.Object, check func(*Internal) field.ErrorList) []diag.Problem {
	config, internal := config.DeepCopyObject(), new(Internal)
	scheme.Scheme.Default(config)
	if err := scheme.Scheme.Convert(config, internal, nil); err != nil {
		return []diag.Problem{{Message: err.Error()}}
	}
	var problems []diag.Problem
	for _, err := range check(internal) {
		problems = append(problems, diag.Problem{Field: err.Field, Message: err.ErrorBody(), Fix: "correct the value: kubeadm would refuse it"})
	}
	return problems
}

// validateRegistration stands in for what kubeadm finds out on the node.
func validateRegistration(node kubeadminternal.NodeRegistrationOptions) field.ErrorList {
	node.Name, node.CRISocket = "node", cmp.Or(node.CRISocket, "/run/cri.sock")
	if strings.HasPrefix(node.CRISocket, "/") {
		node.CRISocket = kubeadm.DefaultContainerRuntimeURLScheme + "://" + node.CRISocket
	}
	return validation.ValidateNodeRegistrationOptions(&node, field.NewPath("nodeRegistration"))
}
