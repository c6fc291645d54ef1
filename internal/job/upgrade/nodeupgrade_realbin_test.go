//go:build realbin

package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func TestTheRealKubeadmReadsTheConfigurationForPullingImages(t *testing.T) {
	plan, _ := rendered(t, "v1.34.3", "")
	for _, release := range testbin.Versions() {
		if minorOf(release) < firstV1beta4 {
			continue
		}
		to := "v" + strings.TrimPrefix(release, "v")
		for _, api := range []string{"v1beta3", "v1beta4"} {
			text := "apiVersion: kubeadm.k8s.io/" + api + "\nkind: ClusterConfiguration\nimageRepository: mirror.example\n"
			config, err := controlplane.ParseConfig("config", []byte(text))
			must(t, err)
			u := &NodeUpgrade{
				Local: &node.Local{Node: plan.Nodes[0]}, files: given{}.read(t), repairs: Repairs{config: config}, journal: journal{To: to},
			}
			content, err := u.imagesConfig()
			must(t, err)
			file := filepath.Join(t.TempDir(), "images.yaml")
			must(t, os.WriteFile(file, content, 0o600))

			output := says(t, testbin.Path(t, release, "kubeadm"), "config", "images", "list", "--config", file)
			if !strings.Contains(output, "mirror.example/kube-apiserver:"+to) || strings.Contains(output, "unknown field") {
				t.Errorf("kubeadm %s says of %s:\n%s", release, api, output)
			}
		}
	}
}
