package restore

import (
	"bytes"
	"cmp"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Settings is the little that a restore needs to know of the documents in a control plane's init.yaml.
type Settings struct {
	NodeRegistration kubeadm.NodeRegistrationOptions `json:"nodeRegistration"`
	Etcd             kubeadm.Etcd                    `json:"etcd"`
	CgroupDriver     string                          `json:"cgroupDriver"`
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
