package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Images lists every image of a cluster. Unlike images.txt, which must be the same on
// every machine, it takes kubeadm's from the kubeadm on PATH if that has the cluster's version.
func Images(ctx context.Context, cluster *bootstrap.Cluster) ([]addons.Image, bootstrap.Findings, error) {
	set, err := wait.Result(ctx, templates.Build, cluster)
	if err != nil {
		return nil, nil, err
	}
	others, err := wait.Result(ctx, addons.Images, cluster)
	if err != nil {
		return nil, nil, err
	}
	return withKubeadmImages(ctx, cluster, set, others)
}

// Images is [Images] for a bundle, of which cluster is the cluster.yaml.
func (b *Bundle) Images(ctx context.Context, cluster *bootstrap.Cluster) ([]addons.Image, bootstrap.Findings, error) {
	var listed []addons.Image
	for line := range strings.Lines(string(b.Files[imagesFile])) {
		source, target, _ := strings.Cut(strings.TrimSpace(line), " ")
		listed = append(listed, addons.Image{Source: source, Target: target})
	}
	if len(listed) == 0 {
		return nil, nil, diag.Problems{{File: imagesFile, Message: "is not in the bundle", Fix: fixDamage}}
	}
	objects, err := manifest.Parse(addonsFile, b.Addons())
	if err != nil {
		return nil, nil, err
	}
	// The list has kubeadm's tags from the table of the release that rendered it, so those are worked out again.
	ofKubeadm, err := listImages(b.Templates, release.ImageTags{}, nil)
	if err != nil {
		return nil, nil, err
	}
	replaced := lists.Map(ofKubeadm, func(image addons.Image) string { return withoutTag(image.Target) })
	used := lists.FlatMap(objects, (*manifest.Object).Images)
	others := slices.DeleteFunc(listed, func(image addons.Image) bool {
		return slices.Contains(replaced, withoutTag(image.Target)) && !slices.Contains(used, image.Target)
	})
	return withKubeadmImages(ctx, cluster, b.Templates, others)
}

// KubeadmImagesOf lists those of kubeadm's images that a node runs from its start, as it pulls them.
func (b *Bundle) KubeadmImagesOf(
	ctx context.Context, cluster *bootstrap.Cluster, node bootstrap.Node,
) ([]string, bootstrap.Findings, error) {
	images, findings, err := withKubeadmImages(ctx, cluster, b.Templates, nil)
	runs := func(image addons.Image) bool {
		name := path.Base(withoutTag(image.Source))
		return node.IsControlPlane() || name == "pause" || name == "kube-proxy"
	}
	return lists.Map(lists.Filter(images, runs), func(image addons.Image) string { return image.Target }), findings, err
}

func withoutTag(image string) string {
	folder, name := path.Split(image)
	name, _, _ = strings.Cut(name, ":")
	return folder + name
}

func withKubeadmImages(
	ctx context.Context, cluster *bootstrap.Cluster, set *templates.Set, others []addons.Image,
) ([]addons.Image, bootstrap.Findings, error) {
	var findings bootstrap.Findings
	tags, err := kubeadmImageTags(ctx, cluster.KubernetesVersion)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if err != nil {
		if tags = release.KubeadmImageTags(cluster.Minor()); tags.Kubeadm != cluster.KubernetesVersion {
			findings = append(findings, checks.ImageTagsAssumed.Finding("kubernetesVersion",
				fmt.Sprintf("the tags of coredns, etcd and pause are those of kubeadm %s, and %s may pull others (%v)",
					tags.Kubeadm, cluster.KubernetesVersion, err),
				fmt.Sprintf("put kubeadm %s on PATH and run this again", cluster.KubernetesVersion)))
		}
	}
	images, err := listImages(set, tags, others)
	return images, findings, err
}

func kubeadmImageTags(ctx context.Context, version string) (release.ImageTags, error) {
	const limit = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	ask := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "kubeadm", args...)
		cmd.WaitDelay = time.Second
		answer, err := cmd.Output()
		return strings.TrimSpace(string(answer)), err
	}

	tags := release.ImageTags{Kubeadm: version}
	found, err := ask("version", "-o", "short")
	if err != nil {
		return tags, err
	}
	if found != version {
		return tags, fmt.Errorf("the kubeadm on PATH is %q", found)
	}
	// With a version it needs no network.
	list, err := ask("config", "images", "list", "--kubernetes-version", version)
	if err != nil {
		return tags, fmt.Errorf("kubeadm config images list: %w", err)
	}
	byName := map[string]string{}
	for image := range strings.FieldsSeq(list) {
		name, tag, _ := strings.Cut(path.Base(image), ":")
		byName[name] = tag
	}
	tags.CoreDNS, tags.Etcd, tags.Pause = byName["coredns"], byName["etcd"], byName["pause"]
	if tags.CoreDNS == "" || tags.Etcd == "" || tags.Pause == "" {
		return tags, errors.New("kubeadm config images list left one of them out")
	}
	return tags, nil
}

// listImages returns kubeadm's images and the others, sorted.
func listImages(set *templates.Set, tags release.ImageTags, others []addons.Image) ([]addons.Image, error) {
	var config kubeadm.ClusterConfiguration
	if err := yaml.Unmarshal([]byte(set.ClusterConfiguration), &config); err != nil {
		return nil, err
	}
	images := slices.Concat(kubeadmImages(&config, tags), others)
	slices.SortFunc(images, func(a, b addons.Image) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Target, b.Target))
	})
	return slices.Compact(images), nil
}

func kubeadmImages(config *kubeadm.ClusterConfiguration, tags release.ImageTags) []addons.Image {
	var images []addons.Image
	add := func(name, tag string, own kubeadm.ImageMeta) {
		name += ":" + cmp.Or(own.ImageTag, tag)
		image := addons.Image{Source: kubeadm.DefaultImageRepository + "/" + name}
		image.Target = image.Source
		// kubeadm drops the folder of coredns/coredns in any repository but its own.
		if repository := cmp.Or(own.ImageRepository, config.ImageRepository); repository != "" && repository != kubeadm.DefaultImageRepository {
			image.Target = repository + "/" + path.Base(name)
		}
		images = append(images, image)
	}

	version := strings.ReplaceAll(config.KubernetesVersion, "+", "_")
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		add(name, version, kubeadm.ImageMeta{})
	}
	add("pause", tags.Pause, kubeadm.ImageMeta{})
	if !config.Proxy.Disabled {
		add("kube-proxy", version, kubeadm.ImageMeta{})
	}
	if !config.DNS.Disabled {
		add("coredns/coredns", tags.CoreDNS, config.DNS.ImageMeta)
	}
	if config.Etcd.External == nil {
		add("etcd", tags.Etcd, cmp.Or(config.Etcd.Local, &kubeadm.LocalEtcd{}).ImageMeta)
	}
	return images
}

// encodeImages writes one line for each image: its source, a space, and its target.
func encodeImages(images []addons.Image) []byte {
	var text []byte
	for _, image := range images {
		text = fmt.Appendf(text, "%s %s\n", image.Source, image.Target)
	}
	return text
}
