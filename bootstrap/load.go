package bootstrap

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	kubeproxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	kubeadmv1beta4 "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// Load reads cluster.yaml and every file that it names, except credentials. It fills in
// defaults and validates; the error is a [Problems], with the file, line and fix of each.
func Load(path string) (*Cluster, error) {
	data, err := input.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, data, (*validator).readFiles)
}

// Parse is Load for text in memory. It reads none of the files that the text names.
func Parse(path string, data []byte) (*Cluster, error) {
	return parse(path, data, func(*validator) {})
}

func parse(path string, data []byte, readFiles func(*validator)) (*Cluster, error) {
	document, err := input.OneDocument(path, data)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(document, ClusterKind); err != nil {
		return nil, err
	}
	cluster, problems := input.Decode[Cluster](document, input.Schemas{
		"kubelet":    reflect.TypeFor[kubeletv1beta1.KubeletConfiguration](),
		"kubeadm":    reflect.TypeFor[kubeadmv1beta4.ClusterConfiguration](),
		"kube-proxy": reflect.TypeFor[kubeproxyv1alpha1.KubeProxyConfiguration](),
	})
	if cluster.Source, err = newSource(path, document); err != nil {
		return nil, err
	}
	for i, problem := range problems {
		if key := problem.Field[strings.LastIndexByte(problem.Field, '.')+1:]; slices.Contains([]string{"password", "user", "username"}, key) {
			problems[i].Fix = "cluster.yaml never holds a login; set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile"
		}
	}

	v := &validator{Cluster: cluster, document: document, problems: problems}
	v.validate()
	readFiles(v)
	if len(v.problems) > 0 {
		slices.SortStableFunc(v.problems, func(a, b diag.Problem) int { return cmp.Compare(a.Line, b.Line) })
		return nil, v.problems
	}
	return cluster, nil
}

// checkFormat rejects another kind of file early, or each of its keys would be reported as unknown.
func checkFormat(document input.Document, kind string) error {
	want := fmt.Sprintf("start the file with apiVersion: %s and kind: %s", APIVersion, kind)
	gotVersion, gotKind := document.Get("apiVersion"), document.Get("kind")
	switch {
	case gotVersion == APIVersion && gotKind == kind:
		return nil
	case gotKind == kind && strings.HasPrefix(gotVersion, ownDomain):
		return diag.Problems{document.Problem("apiVersion", fmt.Sprintf("this release does not know the format %q", gotVersion),
			"use the release of kubeadm-vsphere that the file was written for, or "+want)}
	case gotKind == kind:
		return diag.Problems{document.Problem("apiVersion", fmt.Sprintf("is %q", gotVersion), want)}
	case strings.HasPrefix(gotVersion, "kubeadm.k8s.io/"):
		want = "this is a kubeadm file; `kubeadm-vsphere config import` makes a cluster.yaml from it"
	}
	return diag.Problems{document.Problem("kind", fmt.Sprintf("is %q, not %s", gotKind, kind), want)}
}

// Marshal returns the cluster as YAML that Parse reads back.
func (c *Cluster) Marshal() ([]byte, error) { return toyaml.Ordered(c) }
