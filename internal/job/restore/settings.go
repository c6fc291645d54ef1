package restore

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Settings is the little that a restore needs to know of the documents in a control plane's init.yaml.
type Settings struct {
	NodeRegistration  kubeadm.NodeRegistrationOptions `json:"nodeRegistration"`
	Etcd              kubeadm.Etcd                    `json:"etcd"`
	CgroupDriver      string                          `json:"cgroupDriver"`
	Networking        kubeadm.Networking              `json:"networking"`
	APIServer         kubeadm.ControlPlaneComponent   `json:"apiServer"`
	ControllerManager kubeadm.ControlPlaneComponent   `json:"controllerManager"`
}

// SettingsOf reads a node's folder of the bundle, which has been validated.
func SettingsOf(files map[string][]byte) (settings Settings) {
	for document := range bytes.SplitSeq(files[templates.InitFile], []byte("\n---\n")) {
		_ = yaml.Unmarshal(document, &settings)
	}
	return settings
}

func (s Settings) localEtcd() *kubeadm.LocalEtcd { return cmp.Or(s.Etcd.Local, &kubeadm.LocalEtcd{}) }

// DataDir is where the restored etcd has its data.
func (s Settings) DataDir() string { return cmp.Or(s.localEtcd().DataDir, backup.DefaultDataDir) }

// network is what an archive of a control plane with these settings would say.
func (s Settings) network() archive.Network {
	services := cmp.Or(flagOf(s.APIServer, backup.ServiceSubnetFlag), s.Networking.ServiceSubnet, kubeadm.DefaultServicesSubnet)
	return archive.Network{
		PodSubnet:     cmp.Or(flagOf(s.ControllerManager, backup.PodSubnetFlag), s.Networking.PodSubnet, archive.NoSubnet),
		ServiceSubnet: services,
		DNSDomain:     cmp.Or(s.Networking.DNSDomain, kubeadm.DefaultServiceDNSDomain),
	}
}

func flagOf(component kubeadm.ControlPlaneComponent, name string) (value string) {
	for _, arg := range component.ExtraArgs {
		if arg.Name == name {
			value = arg.Value
		}
	}
	return value
}

var encryptionInPatch = regexp.MustCompile(`--` + wellknown.EncryptionFlag + `=([^\s"',\]}]+)`)

// encryptionConfigOf is the file on the node that the rendered API server has its encryption keys from, if any.
func encryptionConfigOf(files map[string][]byte) string {
	server := SettingsOf(files).APIServer
	name := flagOf(server, wellknown.EncryptionFlag)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if match := encryptionInPatch.FindSubmatch(files[file]); match != nil && path.Dir(file) == templates.PatchesDir {
			name = string(match[1])
		}
	}
	if name == "" {
		return ""
	}
	name = path.Join("/", name)
	for mount := name; mount != "/"; mount = path.Dir(mount) {
		for _, volume := range server.ExtraVolumes {
			if path.Clean(volume.MountPath) == mount {
				return path.Join(volume.HostPath, name[len(mount):])
			}
		}
	}
	return name
}
