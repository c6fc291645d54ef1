package templates

import (
	"path"
	"slices"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

const (
	ownEncryptionFlag = "--" + wellknown.EncryptionFlag + " is set by encryptSecrets, and the API server takes only one"
	fixEncryptionFlag = "remove the flag; to keep an encryption configuration of your own, remove encryptSecrets"
)

// encryptSecrets adds the API server's flag. It comes after the user's patches, so that none can take the flag away.
func (b *builder) encryptSecrets(d *draft) {
	if !b.cluster.EncryptSecrets {
		return
	}
	config, mounted := decodeCurrent[kubeadm.ClusterConfiguration](d), path.Dir(wellknown.EncryptionConfig)
	switch {
	case slices.ContainsFunc(config.APIServer.ExtraArgs, func(arg kubeadm.Arg) bool { return flagName(arg.Name) == wellknown.EncryptionFlag }):
		b.report(kustomize.ProblemAt(b.cluster, "encryptSecrets", "clashes with apiServer.extraArgs: "+ownEncryptionFlag, fixEncryptionFlag))
	case config.CertificatesDir != "" && path.Clean(config.CertificatesDir) != mounted:
		b.report(kustomize.ProblemAt(b.cluster, "encryptSecrets",
			"keeps its key in "+mounted+", which the API server does not mount with another certificatesDir", "remove one of the two"))
	default:
		b.set(d, object{"apiServer": object{"extraArgs": []kubeadm.Arg{{Name: wellknown.EncryptionFlag, Value: wellknown.EncryptionConfig}}}})
	}
}
