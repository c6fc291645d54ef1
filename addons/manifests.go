package addons

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

var unsafeInFileName = regexp.MustCompile(`[^a-zA-Z0-9_-]+`)

// addManifests adds each of the user's manifests as one file. A kustomize folder
// goes in built, so that the addons need nothing that it refers to.
func addManifests(root *folder, cluster *bootstrap.Cluster) error {
	var problems diag.Problems
	definedIn := map[manifest.ID]string{}
	for i, name := range cluster.Manifests {
		problem := func(message, fix string) {
			problems = append(problems, kustomize.ProblemAt(cluster, fmt.Sprintf("manifests[%d]", i), message, fix))
		}
		objects, err := readManifest(cluster, name)
		if found, wrong := errors.AsType[diag.Problems](err); wrong {
			for _, p := range found {
				if p.File == "" { // kustomize's own errors have no place
					p = kustomize.ProblemAt(cluster, fmt.Sprintf("manifests[%d]", i), p.Message, p.Fix)
				}
				problems = append(problems, p)
			}
			continue
		} else if err != nil {
			return err
		}
		if len(objects) == 0 {
			problem(name+" holds no object", "fill it in or remove it from the list")
		}
		for _, object := range objects {
			if first, repeated := definedIn[object.ID()]; repeated {
				problem(fmt.Sprintf("%s is already defined in %s", object.ID(), first), "keep one, and change it with patches")
			}
			definedIn[object.ID()] = name
			problems = append(problems, object.Check(cluster.Minor())...)
			tolerateUninitialized(object)
		}
		stem := strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
		content, err := manifest.Encode(objects...)
		root.addResource(fmt.Sprintf("manifests/%d-%.64s.yaml", i+1, unsafeInFileName.ReplaceAllString(stem, "-")), content, err)
	}
	return problems.Err()
}

func readManifest(cluster *bootstrap.Cluster, name string) ([]*manifest.Object, error) {
	path := cluster.Source.Path(name)
	if _, isFile := cluster.Source.Files[path]; isFile {
		text, err := cluster.Source.Read(name)
		if err != nil {
			return nil, err
		}
		return manifest.Parse(name, text)
	}
	files := kustomize.Files{}
	for file, content := range cluster.Source.Files {
		files[strings.TrimPrefix(filepath.ToSlash(file), "/")] = content
	}
	built, err := kustomize.Build(files, filepath.ToSlash(path))
	if err != nil {
		problems := diag.AsProblems(err)
		for i, problem := range problems {
			if _, read := files[problem.File]; read {
				problems[i].File = "/" + problem.File
			}
		}
		return nil, problems
	}
	return manifest.Parse(name+" (built)", built)
}

// tolerateUninitialized adds the toleration to a workload that does not have it by its key.
func tolerateUninitialized(object *manifest.Object) {
	spec := object.PodSpec()
	if spec == nil || toleratesByKey(typedPodSpec(object), wellknown.TaintUninitialized, "true") {
		return
	}
	tolerations, _ := spec["tolerations"].([]any)
	spec["tolerations"] = append(tolerations,
		map[string]any{"key": wellknown.TaintUninitialized, "operator": "Exists", "effect": "NoSchedule"})
}

// toleratesByKey reports whether a pod names a NoSchedule taint among its tolerations, and in a way that works.
func toleratesByKey(pod corev1.PodSpec, key, value string) bool {
	return slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool {
		return t.Key == key && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == value)
	})
}

// secretFindings reports the user's Secrets, which make the bundle unfit for git. One that
// a patch deletes counts too, since the kustomization holds the manifests as they were before.
func secretFindings(built *output) bootstrap.Findings {
	var findings bootstrap.Findings
	reported := map[manifest.ID]bool{}
	for _, object := range slices.Concat(built.unpatched, built.objects) {
		var secret corev1.Secret
		id := object.ID()
		isSecret := id.Group == "" && id.Kind == "Secret" && object.Into(&secret) == nil
		if isSecret && !reported[id] && len(secret.Data)+len(secret.StringData) > 0 {
			reported[id] = true
			findings = append(findings, checks.SecretInManifests.Finding(id.String(),
				"comes from manifests, and would put its content in the bundle",
				"take it out of the manifest itself, not with patches, and apply it by other means; "+
					"or pass --ignore-checks secret-in-manifests, and keep the bundle out of git"))
		}
	}
	return findings
}
