package certs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// scratchDir is kubeadm's root while it renews. It gets copies of the CAs' keys, so it is in memory.
const scratchDir = host.RunDir + "/certificates"

// Settings is what a ClusterConfiguration says about new certificates. An empty field means kubeadm's default.
type Settings struct {
	Validity  string `json:"certificateValidityPeriod,omitempty"`
	Algorithm string `json:"encryptionAlgorithm,omitempty"`
}

// SettingsOf reads them from a ClusterConfiguration.
func SettingsOf(clusterConfiguration string) (Settings, error) {
	config, err := controlplane.ParseConfig("ClusterConfiguration", []byte(clusterConfiguration))
	if err != nil {
		return Settings{}, err
	}
	return Settings{Validity: config.Text("certificateValidityPeriod"), Algorithm: config.Text("encryptionAlgorithm")}, nil
}

// Renew has kubeadm renew copies of those certificates, other than the kubelet's, and returns the new files. The node's own stay as
// they are. Each key comes before its certificate. The caller holds the node's lock. A dry run returns nothing.
func Renew(ctx context.Context, h *host.Host, settings Settings, certificates []Certificate) (_ []kubelet.File, err error) {
	chosen := lists.Filter(sources, func(s source) bool { return s.signer != "" && slices.Contains(Names(certificates), s.name) })
	if len(chosen) == 0 {
		return nil, nil
	}
	if h.Gate.DryRun {
		h.Gate.Expect("have kubeadm renew " + strings.Join(lists.Map(chosen, func(s source) string { return s.name }), ", "))
		return nil, nil
	}
	defer func() { err = errors.Join(err, h.Remove(scratchDir)) }()
	if err := fillScratch(ctx, h, settings, chosen); err != nil {
		return nil, err
	}
	root, err := h.Resolve(scratchDir)
	if err != nil {
		return nil, err
	}
	// kubeadm has a flag for the pki folder, and none for that of the kubeconfigs.
	if err := h.Kubeadm(ctx, nil, "certs", "renew", "all", "--rootfs", root, "--config", "/kubeadm.yaml"); err != nil {
		return nil, diag.WithFix(err, "no certificate was changed; mend what kubeadm names, and run this again")
	}
	var files []kubelet.File
	for _, s := range chosen {
		paths := []string{s.keyPath(), s.path}
		if s.isKubeconfig() {
			paths = paths[1:]
		}
		for _, name := range paths {
			file, err := takeRenewed(h, name)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func fillScratch(ctx context.Context, h *host.Host, settings Settings, chosen []source) error {
	config, err := kubeadmConfig(ctx, h, settings)
	if err != nil {
		return err
	}
	if err := h.Remove(scratchDir); err != nil {
		return err
	}
	if err := h.Mkdir(scratchDir, 0o700); err != nil {
		return err
	}
	var paths []string
	for _, s := range chosen {
		authority, _ := sourceOf(s.signer)
		paths = lists.Union(paths, s.path, authority.path, authority.keyPath())
	}
	for _, name := range paths {
		content, err := h.ReadFile(name)
		if err != nil {
			return err
		}
		if err := h.WriteSecret(scratchDir+name, content); err != nil {
			return err
		}
	}
	return h.WriteSecret(scratchDir+"/kubeadm.yaml", config)
}

// kubeadmConfig keeps kubeadm from asking the API server, the routes or the internet. A renewal takes
// its names and addresses from the old certificate, so those given here are never used.
func kubeadmConfig(ctx context.Context, h *host.Host, settings Settings) ([]byte, error) {
	installed, err := h.KubeadmVersion(ctx)
	if err != nil {
		return nil, err
	}
	apiVersion := "kubeadm.k8s.io/v1beta4"
	if installed.Minor() < 31 {
		apiVersion, settings = "kubeadm.k8s.io/v1beta3", Settings{}
	}
	cluster, err := toyaml.Marshal(struct {
		APIVersion        string `json:"apiVersion"`
		Kind              string `json:"kind"`
		KubernetesVersion string `json:"kubernetesVersion"`
		Settings
	}{apiVersion, "ClusterConfiguration", "v" + installed.String(), settings})
	return fmt.Appendf(cluster, `---
apiVersion: %s
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: unused, criSocket: "unix:///unused"}
`, apiVersion), err
}

// takeRenewed does not go by kubeadm's exit status, which is 0 also where it has left a certificate alone.
func takeRenewed(h *host.Host, name string) (kubelet.File, error) {
	content, err := h.ReadFile(scratchDir + name)
	if err != nil {
		return kubelet.File{}, fmt.Errorf("kubeadm has not renewed %s: %w", name, err)
	}
	file := kubelet.File{Path: name, Content: content}
	if same, _ := file.IsOn(h); same {
		return file, fmt.Errorf("kubeadm has not renewed %s", name)
	}
	return file, nil
}
