package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// learn has text replace these names, also where they are made of the vocabulary's words.
func (r *replacer) learn(k kind, names ...string) {
	for _, name := range names {
		r.learnPhrase(k, name)
		if short := labelPattern.FindString(name); !figurePattern.MatchString(short) { // as of an address
			r.learnPhrase(k, short)
		}
	}
}

func (r *replacer) learnPhrase(k kind, name string) {
	// To replace every "a" or "no" would spoil the text, and give the name away all the same.
	tooCommon := len(name) <= 2 && (inVocabulary(name) || figurePattern.MatchString(name))
	if tooCommon || isPublic(name) {
		return
	}
	r.learnSpelling(k, name, name)
	quoted := strconv.Quote(name) // as by %q
	r.learnSpelling(k, name, quoted[1:len(quoted)-1])
}

func (r *replacer) learnSpelling(k kind, name, spelling string) {
	words := wordPattern.FindAllStringIndex(spelling, -1)
	if len(words) == 0 {
		return
	}
	start, end := words[0][0], words[len(words)-1][1]
	phrase := strings.ToLower(spelling[start:end])
	if _, found := r.known[phrase]; !found {
		r.known[phrase] = knownName{kind: k, name: name, before: spelling[:start], after: spelling[end:]}
		r.mostWords = max(r.mostWords, len(words))
	}
}

func (r *replacer) learnPaths(k kind, paths ...string) {
	for _, path := range paths {
		r.learn(k, strings.Split(path, "/")...)
	}
}

func (r *replacer) learnLogins(logins []bootstrap.Account) {
	for _, login := range logins {
		// A mask in the middle of a sentence would tell which word the password is.
		if password := login.Password.Reveal(); !inVocabulary(password) {
			r.learnPhrase(secretKind, password)
		}
		r.learn(userKind, login.User)
	}
}

func (r *replacer) learnCluster(cluster *bootstrap.Cluster) {
	r.learn(clusterKind, cluster.Name)
	r.learn(networkKind, cluster.Network.NodeNetwork)
	r.learn(userKind, cluster.SSH.User)
	r.learn(categoryKind, cluster.TagCategories()...)
	for _, server := range cluster.VCenters {
		r.learn(serverKind, server.Server)
		r.learnPaths(folderKind, slices.Concat(server.Folders, server.Datacenters)...)
	}
	for _, pool := range cluster.Pools {
		r.learn(poolKind, pool.Name)
		r.learn(vmKind, pool.VMs...)
	}
	for _, override := range cluster.Nodes {
		r.learn(vmKind, override.VM, override.Name)
	}
	if cluster.CSI != nil {
		for _, class := range cluster.CSI.StorageClasses {
			r.learn(objectKind, class.Name)
			r.learn(policyKind, class.StoragePolicy)
			r.learnPaths(datastoreKind, class.Datastore)
		}
	}
}

func (r *replacer) learnObjects(objects *kube.Snapshot) {
	for i := range objects.Nodes {
		r.learn(nodeKind, objects.Nodes[i].Name)
	}
	for i := range objects.Pods {
		r.learn(podKind, objects.Pods[i].Name)
		r.learn(namespaceKind, objects.Pods[i].Namespace)
	}
	for _, workload := range objects.Workloads() {
		r.learn(objectKind, workload.Name)
		r.learn(namespaceKind, workload.Namespace)
	}
	for i := range objects.Volumes {
		r.learn(objectKind, objects.Volumes[i].Name)
		if claim := objects.Volumes[i].Spec.ClaimRef; claim != nil {
			r.learn(objectKind, claim.Name)
			r.learn(namespaceKind, claim.Namespace)
		}
	}
	for i := range objects.VolumeAttachments {
		r.learn(nodeKind, objects.VolumeAttachments[i].Spec.NodeName)
	}
	for i := range objects.StorageClasses {
		r.learn(objectKind, objects.StorageClasses[i].Name)
	}
}
