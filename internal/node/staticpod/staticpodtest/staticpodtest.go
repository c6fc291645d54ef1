// Package staticpodtest has a stand-in for the kubelet and the container runtime, as far as static pods go.
package staticpodtest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

// Runtime runs whatever a stand-in node's manifests say at the moment. It serves no probe.
type Runtime struct {
	// Crash, if set, returns the log of a pod that keeps exiting, or nothing for one that runs.
	Crash func(*corev1.Pod) string
	// Missing lists the images that cannot be pulled.
	Missing []string
	// Stopped counts the runs that were ended. Each is back at once.
	Stopped int

	t    testing.TB
	node *host.Host
	mu   sync.Mutex
	seen []string
}

// New returns the runtime of a node of package hosttest.
func New(t testing.TB, node *host.Host) *Runtime { return &Runtime{t: t, node: node} }

// Containers implements staticpod.Runtime.
func (r *Runtime) Containers(_ context.Context, name cri.ContainerName) ([]cri.Container, error) {
	for _, path := range r.node.Glob(host.ManifestsDir + "/*.yaml") {
		text, err := r.node.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var pod corev1.Pod
		if err := yaml.Unmarshal(text, &pod); err == nil && strings.HasPrefix(name.Pod, pod.Name+"-") && len(pod.Spec.Containers) > 0 {
			return r.run(&pod, fmt.Sprintf("%x", sha256.Sum256(text))), nil
		}
	}
	return nil, nil
}

func (r *Runtime) run(pod *corev1.Pod, id string) []cri.Container {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.seen, id) {
		r.seen = append(r.seen, id)
	}
	run := cri.Container{
		ID: id, PodAnnotations: pod.Annotations, Created: time.Now(), PID: 100 + slices.Index(r.seen, id), LogPath: "/var/log/pods/" + id,
	}
	if r.Crash != nil && r.Crash(pod) != "" {
		hosttest.Write(r.t, r.node, map[string]string{run.LogPath: r.Crash(pod)})
		run.Exited, run.ExitCode = true, 1
		again := run
		again.ID += "-again"
		return []cri.Container{run, again}
	}
	main := pod.Spec.Containers[0]
	var variables []string
	for _, variable := range main.Env {
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	hosttest.Write(r.t, r.node, map[string]string{
		fmt.Sprintf("/proc/%d/cmdline", run.PID): strings.Join(slices.Concat(main.Command, main.Args), "\x00"),
		fmt.Sprintf("/proc/%d/environ", run.PID): strings.Join(variables, "\x00"),
	})
	run.Running = true
	return []cri.Container{run}
}

// Stop implements staticpod.Runtime.
func (r *Runtime) Stop(context.Context, string, time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Stopped++
	return nil
}

// Pull implements staticpod.Runtime.
func (r *Runtime) Pull(_ context.Context, image string) error {
	if slices.Contains(r.Missing, image) {
		return fmt.Errorf("%s: not found", image)
	}
	return nil
}
