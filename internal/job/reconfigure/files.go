package reconfigure

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// compareFiles brings controlPlane.files, and also the patches, which a later kubeadm upgrade reads.
func (c *comparison) compareFiles() error {
	owned, _, err := host.BundleFiles.Read(c.Host)
	if err != nil {
		return err
	}
	for _, name := range lists.SortedSet(slices.Concat(owned, slices.Collect(maps.Keys(c.Files)))) {
		folder := path.Dir(name)
		if folder != templates.FilesDir && folder != templates.PatchesDir && name != bundle.KubeVIPFile {
			continue
		}
		content, wanted := c.Files[name]
		file := kubelet.File{Path: path.Join(host.NodeDir, name), Content: content, Absent: !wanted}
		if current, err := file.IsOn(c.Host); err != nil {
			return err
		} else if current {
			continue
		}
		c.trial.Files, c.fileNames = append(c.trial.Files, file), append(c.fileNames, name)
		if folder == templates.FilesDir {
			c.noteFile(file)
		} else if folder == templates.PatchesDir && c.wasEdited(file.Path, c.record.ControlPlane.Patches[path.Base(name)]) {
			c.Findings = append(c.Findings, fileEdited(file.Path, "patches"))
		}
	}
	return nil
}

// noteFile lists a file under each component that reads the files, and has that restarted even if the file was only edited on the node.
func (c *comparison) noteFile(file kubelet.File) {
	line := "write " + file.Path
	if file.Absent {
		line = "remove " + file.Path
	}
	readers := lists.Filter(restartOrder, func(component controlplane.Component) bool {
		return filesDigest(c.wanted.Patches, component) != "" && controlplane.Find(c.manifests, component) != nil
	})
	for _, component := range readers {
		if !c.restarts(component.Path()) {
			live := controlplane.Find(c.manifests, component)
			c.trial.Pods = append(c.trial.Pods, kubelet.File{Path: component.Path(), Content: live.Text()})
			c.Findings = append(c.Findings, fileEdited(file.Path, "controlPlane.files"))
		}
		c.Changes.Add(string(component), line)
	}
	if len(readers) == 0 {
		c.Changes.Add(string(controlplane.APIServer), line)
	}
}

func (c *comparison) wasEdited(file, applied string) bool {
	present, err := c.Host.ReadFile(file)
	return err == nil && string(present) != applied
}

func fileEdited(path, key string) bootstrap.Finding {
	return checks.Drift.Finding(path, "was edited or deleted on the node; `up` overwrites that with cluster.yaml's file",
		"to keep the edit, make it under "+key+" of cluster.yaml")
}

// filesDigest returns the annotation that a component gets if it reads controlPlane.files.
func filesDigest(patches map[string]string, component controlplane.Component) string {
	pod := &corev1.Pod{}
	for _, name := range controlplane.PatchesOf(patches, string(component)) {
		if patched, err := controlplane.ApplyPatch(pod, string(component), name, patches[name]); err == nil { // others need a real pod
			pod = patched
		}
	}
	return pod.Annotations[wellknown.FilesAnnotation]
}
