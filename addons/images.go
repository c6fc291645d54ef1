package addons

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// Image is a container image: where it is published, and where the nodes pull it from.
type Image struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

// usedImage is an image together with the name under which an object asked for it.
type usedImage struct {
	Image
	name string
}

// Images lists the images of a cluster's addons. It needs no topology.
func Images(cluster *bootstrap.Cluster) ([]Image, error) {
	result, err := Build(&bootstrap.Plan{Cluster: cluster})
	if err != nil {
		return nil, err
	}
	return result.Images, nil
}

// mirror returns an image with repository in place of its registry. The rest of
// the path stays, so that images of one name from two publishers do not collide.
func mirror(image, repository string) string {
	if repository == "" || strings.HasPrefix(image, repository+"/") {
		return image
	}
	registry, rest, hasSlash := strings.Cut(image, "/")
	if !hasSlash || !strings.ContainsAny(registry, ".:") && registry != "localhost" {
		registry, rest = "docker.io", image
	}
	if registry == "docker.io" && !strings.Contains(rest, "/") {
		rest = "library/" + rest
	}
	return repository + "/" + rest
}

type reference struct{ name, tag, digest string }

func splitImage(image string) reference {
	var r reference
	r.name, r.digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(r.name, ":"); colon > strings.LastIndex(r.name, "/") {
		r.name, r.tag = r.name[:colon], r.name[colon+1:]
	}
	return r
}

// override returns what cluster.yaml puts in place of the image of that name.
func override(cluster *bootstrap.Cluster, name string) (image string, ok bool) {
	image = cmp.Or(cluster.Images[name], cluster.Images[path.Base(name)])
	return image, image != ""
}

// redirectImages lists the objects' images, and the kustomize rules that lead them to their targets.
func redirectImages(cluster *bootstrap.Cluster, objects []*manifest.Object) ([]usedImage, []types.Image, error) {
	var images []usedImage
	mirrored, replaced := map[string]types.Image{}, map[string]types.Image{}
	for _, object := range objects {
		for _, source := range object.Images() {
			name := splitImage(source).name
			if image, overridden := override(cluster, name); overridden {
				to := splitImage(image)
				if to.tag == "" && to.digest == "" {
					return nil, nil, diag.Problems{kustomize.ProblemAt(cluster, "images", image+" has neither a tag nor a digest", "add one")}
				}
				replaced[name] = types.Image{Name: name, NewName: to.name, NewTag: to.tag, Digest: to.digest}
				images = append(images, usedImage{Image{Source: image, Target: image}, name})
				continue
			}
			if to := mirror(name, cluster.ImageRepository); to != name {
				mirrored[name] = types.Image{Name: name, NewName: to}
			}
			images = append(images, usedImage{Image{Source: source, Target: mirror(source, cluster.ImageRepository)}, name})
		}
	}
	// kustomize applies the rules in turn, so a replacement that came first could be mirrored.
	byName := func(a, b types.Image) int { return cmp.Compare(a.Name, b.Name) }
	return images, append(slices.SortedFunc(maps.Values(mirrored), byName), slices.SortedFunc(maps.Values(replaced), byName)...), nil
}

// checkOverrides refuses an entry of images that names no image, or several.
func checkOverrides(cluster *bootstrap.Cluster, images []usedImage) error {
	var problems diag.Problems
	for _, key := range slices.Sorted(maps.Keys(cluster.Images)) {
		var named, known []string
		for _, image := range images {
			name := image.name
			known = append(known, path.Base(name))
			if _, byWholeName := cluster.Images[name]; name == key || path.Base(name) == key && !byWholeName {
				named = append(named, name)
			}
		}
		switch named = lists.SortedSet(named); {
		case len(named) == 0:
			problems = append(problems, kustomize.ProblemAt(cluster, "images."+key,
				"names no image of the addons", input.Suggest(key, lists.SortedSet(known))))
		case len(named) > 1:
			problems = append(problems, kustomize.ProblemAt(cluster, "images."+key,
				fmt.Sprintf("names %d images: %s", len(named), strings.Join(named, ", ")), "use the whole name of the one to replace as the key"))
		}
	}
	return problems.Err()
}

// distinctImages sorts the images, and lists each once.
func distinctImages(images []usedImage) []Image {
	distinct := lists.Map(images, func(used usedImage) Image { return used.Image })
	slices.SortFunc(distinct, func(a, b Image) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Target, b.Target))
	})
	return slices.Compact(distinct)
}
