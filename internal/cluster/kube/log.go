package kube

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// logPatience covers the time in which a pod's status still names a container that is gone.
const logPatience = 15 * time.Second

var errLogGone = errors.New("the kubelet has already removed that container")

// Log reads the log of a pod's container.
func (c *Client) Log(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (string, error) {
	log, err := c.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(ctx)
	// The kubelet sends this error with the status 200, as if it were the log.
	if strings.HasPrefix(string(log), "unable to retrieve container logs for ") {
		return "", errLogGone
	}
	return string(log), err
}

// CrashLog reads the last lines of a container that keeps exiting. The kubelet removes all but its latest dead run,
// so the one that the status names may be gone, and then the other is tried.
func (c *Client) CrashLog(ctx context.Context, pod *corev1.Pod, status corev1.ContainerStatus) (log string, _ error) {
	patient, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	options := corev1.PodLogOptions{Container: status.Name, Previous: status.State.Terminated == nil, TailLines: new(int64(200))}
	err := wait.For(patient, func(context.Context) (err error) {
		log, err = c.Log(ctx, pod, options)
		if !errors.Is(err, errLogGone) {
			return wait.Permanent(err)
		}
		options.Previous = !options.Previous
		return err
	})
	return log, err
}
