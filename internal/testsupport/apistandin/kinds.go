package apistandin

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is one that the stand-in serves.
type kind struct {
	schema.GroupVersionKind
	namespaced bool
}

var kinds = slices.Concat(
	group("", false, "Namespace", "Node", "PersistentVolume"),
	group("", true, "ConfigMap", "Secret", "Pod", "Service", "ServiceAccount", "PersistentVolumeClaim", "Event"),
	group("apps", true, "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"),
	group("batch", true, "Job", "CronJob"),
	group("policy", true, "PodDisruptionBudget"),
	group("coordination.k8s.io", true, "Lease"),
	group("networking.k8s.io", true, "NetworkPolicy"),
	group("scheduling.k8s.io", false, "PriorityClass"),
	group("storage.k8s.io", false, "StorageClass", "VolumeAttachment", "CSIDriver", "CSINode"),
	group("rbac.authorization.k8s.io", false, "ClusterRole", "ClusterRoleBinding"),
	group("rbac.authorization.k8s.io", true, "Role", "RoleBinding"),
	group("certificates.k8s.io", false, "CertificateSigningRequest"),
	group("admissionregistration.k8s.io", false, "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
	group("admissionregistration.k8s.io", false, "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"),
	group("apiextensions.k8s.io", false, "CustomResourceDefinition"),
	[]kind{accessReviews},
)

var (
	namespaces    = group("", false, "Namespace")[0]
	accessReviews = group("authorization.k8s.io", false, "SelfSubjectAccessReview")[0]
)

func group(name string, namespaced bool, kindNames ...string) (members []kind) {
	for _, kindName := range kindNames {
		members = append(members, kind{schema.GroupVersionKind{Group: name, Version: "v1", Kind: kindName}, namespaced})
	}
	return members
}

func (k kind) resource() schema.GroupResource {
	plural, _ := meta.UnsafeGuessKindToResource(k.GroupVersionKind)
	return plural.GroupResource()
}

// root is the path under which the kind's group is served.
func (k kind) root() string {
	if k.Group == "" {
		return "/api/v1"
	}
	return "/apis/" + k.Group + "/v1"
}

// discovery returns the discovery document at a path, or nil.
func discovery(path string) any {
	var groups metav1.APIGroupList
	var resources metav1.APIResourceList
	for _, k := range kinds {
		version := metav1.GroupVersionForDiscovery{GroupVersion: k.GroupVersion().String(), Version: k.Version}
		if k.Group != "" && !slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == k.Group }) {
			listed := metav1.APIGroup{Name: k.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version}
			groups.Groups = append(groups.Groups, listed)
		}
		if path == k.root() {
			resources.GroupVersion = version.GroupVersion
			served := metav1.APIResource{Name: k.resource().Resource, Kind: k.Kind, Namespaced: k.namespaced}
			resources.APIResources = append(resources.APIResources, served)
		}
	}
	switch {
	case path == "/api":
		return metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}
	case path == "/apis":
		return groups
	case path == "/api/v1":
		eviction := metav1.APIResource{Name: "pods/eviction", Group: "policy", Version: "v1", Kind: "Eviction", Namespaced: true}
		resources.APIResources = append(resources.APIResources, eviction)
	case resources.GroupVersion == "":
		return nil
	}
	return resources
}
