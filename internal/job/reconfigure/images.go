package reconfigure

import (
	"cmp"
	"path"
	"strings"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
)

// splitImage parts a reference before its tag or digest.
func splitImage(image string) (name, version string) {
	folder, last := path.Split(image)
	at := strings.IndexAny(last, ":@")
	if at < 0 {
		return image, ""
	}
	return folder + last[:at], last[at:]
}

// addonImage returns the image that an addon is to have. It stays, unless cluster.yaml names a repository or a tag, or did so.
func (p *ClusterPlan) addonImage(name, live string) (string, error) {
	var sides [2]kubeadm.ImageMeta
	for i, record := range []applied.ControlPlane{p.record.Addons, p.wanted} {
		config, err := record.Config()
		if err != nil {
			return "", err
		}
		sides[i].ImageRepository = cmp.Or(config.Text("imageRepository"), kubeadm.DefaultImageRepository)
		if name == CoreDNS {
			sides[i] = kubeadm.ImageMeta{
				ImageRepository: cmp.Or(config.Text("dns", "imageRepository"), sides[i].ImageRepository), ImageTag: config.Text("dns", "imageTag"),
			}
		}
	}
	before, wanted := sides[0], sides[1]
	if own := p.next.Text("dns", "imageRepository"); name == CoreDNS && own != "" && own != wanted.ImageRepository {
		return live, nil // somebody else has given it a repository of its own
	}
	image, version := splitImage(live)
	if wanted.ImageRepository != kubeadm.DefaultImageRepository || image == imageIn(before.ImageRepository, name) {
		image = imageIn(wanted.ImageRepository, name)
	}
	// Without a tag of cluster.yaml's, the next upgrade brings kubeadm's own.
	if wanted.ImageTag != "" {
		version = ":" + wanted.ImageTag
	}
	return image + version, nil
}

func imageIn(repository, name string) string {
	if name == CoreDNS && repository == kubeadm.DefaultImageRepository {
		return repository + "/coredns/coredns"
	}
	return repository + "/" + name
}

func describeImage(from, to string) string { return "change image from " + from + " to " + to }

func imageOf(pod *kyaml.Node, container string) *kyaml.Node {
	return threeway.At(pod, "spec", "containers", container, "image")
}

func keepImage(sides threeway.Sides, container string) {
	for _, pod := range []*kyaml.Node{sides.Stock, sides.Before, sides.Wanted} {
		if image := imageOf(pod, container); image != nil {
			image.Value = threeway.Text(imageOf(sides.Live, container))
		}
	}
}

// keepVersion gives kubeadm's images the tag that runs. Only an upgrade changes that, whichever kubeadm is installed.
func keepVersion(sides threeway.Sides, container string) {
	_, running := splitImage(threeway.Text(imageOf(sides.Live, container)))
	_, usual := splitImage(threeway.Text(imageOf(sides.Stock, container)))
	_, applied := splitImage(threeway.Text(imageOf(sides.Before, container)))
	if running == applied && applied != usual {
		return // a patch has set it, and may since have gone
	}
	for _, pod := range []*kyaml.Node{sides.Stock, sides.Before, sides.Wanted} {
		image := imageOf(pod, container)
		if name, version := splitImage(threeway.Text(image)); version == usual && image != nil {
			image.Value = name + running
		}
	}
}
