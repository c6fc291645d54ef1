package reconfigure

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"k8s.io/kubernetes/cmd/kubeadm/app/constants"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// generator runs this node's kubeadm in a scratch folder, to see what it makes of a configuration.
type generator struct {
	host    *host.Host
	version *version.Version
	local   kubeadm.InitConfiguration
}

func (n *Node) newGenerator(ctx context.Context, apiServer *controlplane.Manifest) (*generator, error) {
	installed, err := n.Host.KubeadmVersion(ctx)
	if err != nil {
		return nil, err
	}
	config, err := kubelet.Load(n.Host)
	if err != nil {
		return nil, err
	}
	return &generator{host: n.Host, version: installed, local: kubeadm.InitConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: kubeadm.SchemeGroupVersion.String(), Kind: "InitConfiguration"},
		LocalAPIEndpoint: n.endpointOf(apiServer),
		NodeRegistration: kubeadm.NodeRegistrationOptions{Name: n.Name, CRISocket: config.Get("containerRuntimeEndpoint").Text()},
	}}, nil
}

// endpointOf goes by the API server as it runs, which may be at another address than the plan would choose today.
func (n *Node) endpointOf(apiServer *controlplane.Manifest) kubeadm.APIEndpoint {
	endpoint := kubeadm.APIEndpoint{AdvertiseAddress: n.IPs[0].String(), BindPort: constants.KubeAPIServerPort}
	if address := apiServer.Args().Value("advertise-address"); address != "" {
		endpoint.AdvertiseAddress = address
	}
	if port, err := strconv.ParseUint(apiServer.Args().Value("secure-port"), 10, 16); err == nil {
		endpoint.BindPort = int32(port)
	}
	return endpoint
}

// scratch is a private folder in memory.
type scratch struct {
	*generator
	dir string
}

func (g *generator) inScratch(work func(scratch) error) error {
	parent, err := g.host.Resolve("/run")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "kubeadm-vsphere-scratch.")
	if err != nil {
		return err
	}
	return errors.Join(work(scratch{g, dir}), os.RemoveAll(dir))
}

func (s scratch) configFile() string { return filepath.Join(s.dir, "kubeadm.yaml") }

// writeConfig names kubeadm's own release, so that it never refuses the cluster's. The caller minds the images' tags.
func (s scratch) writeConfig(config *controlplane.Config, patches map[string]string) error {
	local := s.local
	local.Patches = &kubeadm.Patches{Directory: filepath.Join(s.dir, "patches")}
	if err := os.Mkdir(local.Patches.Directory, 0o700); err != nil {
		return err
	}
	for name, text := range patches {
		if err := os.WriteFile(filepath.Join(local.Patches.Directory, filepath.Base(name)), []byte(text), 0o600); err != nil {
			return err
		}
	}
	config = config.Copy()
	if err := errors.Join(config.Convert(), config.SetVersion("v"+s.version.String())); err != nil {
		return err
	}
	// A kubeadm that is ahead of the cluster may no longer know one of its gates.
	for _, gate := range config.Gates() {
		if _, refused := release.RefusedKubeadmGate(int(s.version.Minor()), gate.Name, gate.Value); refused {
			config.DropGate(gate.Name)
		}
	}
	localText, localErr := toyaml.Marshal(local)
	clusterText, clusterErr := config.Marshal()
	return errors.Join(localErr, clusterErr, os.WriteFile(s.configFile(), slices.Concat(localText, []byte("---\n"), clusterText), 0o600))
}

// phase runs one of kubeadm init. Its error may quote a patch, so secrets are hidden.
func (s scratch) phase(ctx context.Context, args ...string) (string, error) {
	output, err := s.host.KubeadmIn(ctx, s.dir, append([]string{"init", "phase"}, args...)...)
	if err != nil && ctx.Err() == nil {
		said := strings.Join(redact.Lines(strings.Split(err.Error(), "\n")), "\n")
		return "", diag.WithFix(errors.New(said), "correct clusterConfiguration or patches in cluster.yaml")
	}
	return output, err
}

// manifests holds the static pods by component.
type manifests map[controlplane.Component][]byte

func (g *generator) manifests(ctx context.Context, config *controlplane.Config, patches map[string]string) (manifests, error) {
	made := manifests{}
	return made, g.inScratch(func(s scratch) error {
		if err := s.writeConfig(config, patches); err != nil {
			return err
		}
		for _, phase := range [][]string{{"control-plane", "all"}, {"etcd", "local"}} {
			if _, err := s.phase(ctx, append(phase, "--dry-run", "--config", s.configFile())...); err != nil {
				return err
			}
		}
		// Up to 1.31, kubeadm makes folders of its own in there.
		return filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			component := controlplane.Component(strings.TrimSuffix(entry.Name(), ".yaml"))
			if slices.Contains(controlplane.Components(), component) {
				made[component], err = os.ReadFile(path)
			}
			return err
		})
	})
}

// printsWithConfig is the first minor release whose kubeadm takes --print-manifest beside --config.
const printsWithConfig = 32

// coreDNS returns kubeadm's Deployment, with no patch.
func (g *generator) coreDNS(ctx context.Context, config *controlplane.Config) (*appsv1.Deployment, error) {
	deployment := &appsv1.Deployment{}
	return deployment, g.inScratch(func(s scratch) error {
		if err := s.writeConfig(config, nil); err != nil {
			return err
		}
		source := []string{"--config", s.configFile()}
		if g.version.Minor() < printsWithConfig {
			source = []string{"--kubernetes-version", "v" + g.version.String()}
		}
		output, err := s.phase(ctx, append([]string{"addon", "coredns", "--print-manifest"}, source...)...)
		if err != nil {
			return err
		}
		for document := range strings.SplitSeq(output, "---") {
			if strings.Contains(document, "\nkind: Deployment\n") {
				return yaml.Unmarshal([]byte(document), deployment)
			}
		}
		return errors.New("kubeadm has printed no Deployment for CoreDNS")
	})
}

// servingCertificate has kubeadm sign a new one for those names, with the authority in that folder of the node.
func (g *generator) servingCertificate(
	ctx context.Context, config *controlplane.Config, names []string, authority string,
) (certificate, key []byte, err error) {
	err = g.inScratch(func(s scratch) error {
		for _, name := range []string{"ca.crt", "ca.key"} {
			local, err := g.host.Resolve(authority + "/" + name)
			if err != nil {
				return err
			}
			if err := os.Symlink(local, filepath.Join(s.dir, name)); err != nil {
				return err
			}
		}
		config, err := config.ForCertificate(names, s.dir)
		if err != nil {
			return err
		}
		if err := s.writeConfig(config, nil); err != nil {
			return err
		}
		if _, err := s.phase(ctx, "certs", "apiserver", "--config", s.configFile()); err != nil {
			return err
		}
		if certificate, err = os.ReadFile(filepath.Join(s.dir, "apiserver.crt")); err != nil {
			return err
		}
		key, err = os.ReadFile(filepath.Join(s.dir, "apiserver.key"))
		return err
	})
	return certificate, key, err
}

// treeOf parses a document, or returns nil for none.
func treeOf(text []byte) (*kyaml.Node, error) {
	if len(text) == 0 {
		return nil, nil
	}
	tree, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("a manifest is not valid YAML: %w", err)
	}
	return tree.YNode(), tree.DeAnchor()
}
