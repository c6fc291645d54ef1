package bundle

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// standInKubeadm puts a script on PATH that answers as a kubeadm of that version with unusual tags.
func standInKubeadm(t *testing.T, version string) {
	t.Helper()
	dir := t.TempDir()
	script := "#!/bin/sh\nif [ $1 = version ]; then echo " + version + "; else echo r/coredns/coredns:v9 r/pause:9 r/etcd:9-0; fi\n"
	must(t, os.WriteFile(filepath.Join(dir, "kubeadm"), []byte(script), 0o755))
	t.Setenv("PATH", dir)
}

func TestOnlyAKubeadmOfTheClustersVersionIsAsked(t *testing.T) {
	for _, c := range []struct {
		cluster, onPath, etcd string
		raised                []string
	}{
		{"v1.34.9", "v1.34.9", "etcd:9-0", nil},
		{"v1.34.9", "v1.34.8", "etcd:3.6.5-0", []string{"warning image-tags-assumed"}},
		{"v1.34.3", "v1.33.4", "etcd:3.6.5-0", nil},
	} {
		standInKubeadm(t, c.onPath)
		images, findings, err := Images(t.Context(), examplePlan(t, "minimal", atVersion(c.cluster)).Cluster)
		raised := lists.Map(findings, func(f bootstrap.Finding) string { return string(f.Severity) + " " + f.Check })
		if got := string(encodeImages(images)); err != nil || !strings.Contains(got, c.etcd) || !slices.Equal(raised, c.raised) {
			t.Errorf("%+v: got %v, %v and\n%s", c, findings, err, got)
		}
		if got := string(example(t, "minimal", atVersion(c.cluster)).Files["images.txt"]); !strings.Contains(got, "etcd:3.6.5-0") {
			t.Errorf("%+v: images.txt depends on PATH:\n%s", c, got)
		}
	}
}

func TestWithoutKubeadmTheWarningNamesBothReleases(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, findings, err := Images(t.Context(), examplePlan(t, "minimal", atVersion("v1.34.9")).Cluster)
	if err != nil || len(findings) != 1 {
		t.Fatalf("got %v, %v, want one finding", findings, err)
	}
	if got := findings[0]; got.Check != "image-tags-assumed" || got.Fix != "put kubeadm v1.34.9 on PATH and run this again" ||
		!strings.Contains(got.Message, "those of kubeadm v1.34.3, and v1.34.9 may pull others") {
		t.Errorf("got %+v", got)
	}
}

func TestAWorkerPullsNoImageOfTheControlPlane(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	plan, b := examplePlan(t, "air-gapped", atVersion("v1.34.3")), example(t, "air-gapped", atVersion("v1.34.3"))
	for _, node := range plan.Nodes {
		want := []string{"kube-proxy:v1.34.3", "pause:3.10.1"}
		if node.IsControlPlane() {
			want = slices.Concat([]string{"coredns:v1.12.1", "etcd:3.6.5-0", "kube-apiserver:v1.34.3", "kube-controller-manager:v1.34.3"},
				[]string{"kube-proxy:v1.34.3", "kube-scheduler:v1.34.3", "pause:3.10.1"})
		}
		images, _, err := b.KubeadmImagesOf(t.Context(), plan.Cluster, node)
		if err != nil || !slices.Equal(images, lists.Map(want, func(image string) string { return "mirror.example/k8s/" + image })) {
			t.Errorf("%s: got %v, %v", node.Name, images, err)
		}
	}
}

func TestEveryImageComesFromTheMirror(t *testing.T) {
	list := string(example(t, "air-gapped").Files["images.txt"])
	for line := range strings.Lines(list) {
		source, target, _ := strings.Cut(line, " ")
		if strings.HasPrefix(source, "mirror.example") || !strings.HasPrefix(target, "mirror.example/k8s/") {
			t.Errorf("wrong line %q", line)
		}
	}
	for _, want := range []string{
		"registry.k8s.io/coredns/coredns:v1.12.1 mirror.example/k8s/coredns:v1.12.1\n",
		"registry.k8s.io/kube-apiserver:v1.34.3 mirror.example/k8s/kube-apiserver:v1.34.3\n",
		"/cloud-provider-vsphere:", "/syncer:", "/kube-vip:",
	} {
		if !strings.Contains(list, want) {
			t.Errorf("images.txt lacks %q:\n%s", want, list)
		}
	}
}

func TestImagesFollowTheClusterConfiguration(t *testing.T) {
	list := string(example(t, "minimal", func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.ClusterConfiguration = []byte(`{"proxy": {"disabled": true}, "dns": {"imageRepository": "dns.example", "imageTag": "v2"},
			"etcd": {"external": {"endpoints": ["http://192.0.2.7:2379"]}}}`)
	}).Files["images.txt"])
	if strings.Contains(list, "kube-proxy") || strings.Contains(list, "etcd") ||
		!strings.Contains(list, "registry.k8s.io/coredns/coredns:v2 dns.example/coredns:v2\n") {
		t.Errorf("got\n%s", list)
	}
}
