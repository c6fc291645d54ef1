package host

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
)

// Kubeconfig is a kubeconfig of kubeadm's, with the files that it names read in.
type Kubeconfig struct {
	Server string
	TLS    rest.TLSClientConfig
	// NodeName is the name of the Node, if it is a kubelet's.
	NodeName string
	// Rotating marks a certificate in a file of its own, which the kubelet renews.
	Rotating bool
}

// ReadKubeconfig fails for a kubeconfig that cannot log in, such as a kubelet.conf whose certificate
// has not been issued yet. What could be read, as in a copy without keys, comes with the error.
func (h *Host) ReadKubeconfig(name string) (found Kubeconfig, _ error) {
	const nodePrefix = "system:node:"
	data, err := h.ReadText(name)
	if err != nil {
		return found, err
	}
	file, err := clientcmd.Load(data)
	if err != nil || clientcmd.ResolveConfigPaths(file, path.Dir(name)) != nil {
		return found, fmt.Errorf("%s is no kubeconfig", name) // the decoder's words could quote a key
	}
	for user := range file.AuthInfos {
		if nodeName, ok := strings.CutPrefix(user, nodePrefix); ok {
			found.NodeName = nodeName
		}
	}
	current := cmp.Or(file.Contexts[file.CurrentContext], &clientcmdapi.Context{})
	cluster := cmp.Or(file.Clusters[current.Cluster], &clientcmdapi.Cluster{})
	user := cmp.Or(file.AuthInfos[current.AuthInfo], &clientcmdapi.AuthInfo{})
	found.Server, found.Rotating = cluster.Server, user.ClientCertificate != ""
	found.TLS = rest.TLSClientConfig{
		ServerName: cluster.TLSServerName,
		CAData:     cluster.CertificateAuthorityData, CAFile: cluster.CertificateAuthority,
		CertData: user.ClientCertificateData, CertFile: user.ClientCertificate,
		KeyData: user.ClientKeyData, KeyFile: user.ClientKey,
	}
	if err := h.LoadTLSFiles(&found.TLS); err != nil {
		return found, fmt.Errorf("%s: %w", name, err)
	}
	if found.Server == "" || file.AuthInfos[current.AuthInfo] == nil {
		return found, fmt.Errorf("%s has no current cluster and user", name)
	}
	certificates, err := certutil.ParseCertsPEM(found.TLS.CertData)
	if err != nil {
		return found, fmt.Errorf("%s has no client certificate", name)
	}
	found.NodeName = strings.TrimPrefix(certificates[0].Subject.CommonName, nodePrefix)
	return found, nil
}

// LoadTLSFiles replaces the paths in a configuration, which are the node's, with the files' content.
func (h *Host) LoadTLSFiles(config *rest.TLSClientConfig) error {
	load := func(data *[]byte, file *string) (err error) {
		if len(*data) == 0 && *file != "" {
			*data, err = h.ReadFile(*file)
		}
		*file = ""
		return err
	}
	return errors.Join(load(&config.CAData, &config.CAFile), load(&config.CertData, &config.CertFile), load(&config.KeyData, &config.KeyFile))
}
