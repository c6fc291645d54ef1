package lab

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// registry is the nodes' mirror for every image registry. It makes each image when it is first asked for.
type registry struct {
	busybox []byte
	blobs   sync.Map // digest to content
}

func (l *Lab) startRegistry(t T) {
	t.Helper()
	busybox, err := os.ReadFile(testbin.Tool(t, "rootfs", "usr", "bin", "busybox"))
	must(t, err)
	l.registry = &http.Server{Handler: &registry{busybox: busybox}}
	listener := l.listen(t, "registry.lab.test", 5000)
	go func() { _ = l.registry.Serve(listener) }()
}

// ServeHTTP answers /v2/REPOSITORY/manifests/TAG, and the same for manifests and blobs by digest.
func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	collection, digest := path.Split(request.URL.Path)
	repository, isManifest := strings.CutSuffix(collection, "/manifests/")
	if isManifest && !strings.HasPrefix(digest, "sha256:") {
		manifest, err := r.publish(repository, digest)
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		digest = manifest.Digest
	}
	content, ok := r.blobs.Load(digest)
	if !ok {
		http.NotFound(w, request)
		return
	}
	if isManifest {
		w.Header().Set("Content-Type", manifestType)
	}
	w.Header().Set("Docker-Content-Digest", digest)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content.([]byte)))
}

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

// publish stores an image's layer, configuration and manifest.
func (r *registry) publish(repository, tag string) (descriptor, error) {
	image, err := imageFor(repository, tag, r.busybox)
	if err != nil {
		return descriptor{}, err
	}
	content, err := image.layer()
	if err != nil {
		return descriptor{}, err
	}
	layer := r.store("application/vnd.oci.image.layer.v1.tar", content)

	type object = map[string]any
	config, err := json.Marshal(object{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": object{"Entrypoint": []string{image.entrypoint}, "Env": append(image.env, "PATH=/usr/local/bin:/usr/sbin:/bin")},
		"rootfs": object{"type": "layers", "diff_ids": []string{layer.Digest}},
	})
	if err != nil {
		return descriptor{}, err
	}
	manifest, err := json.Marshal(object{
		"schemaVersion": 2, "mediaType": manifestType,
		"config": r.store("application/vnd.oci.image.config.v1+json", config), "layers": []descriptor{layer},
	})
	return r.store(manifestType, manifest), err
}

func (r *registry) store(mediaType string, content []byte) descriptor {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	r.blobs.Store(digest, content)
	return descriptor{MediaType: mediaType, Digest: digest, Size: len(content)}
}
