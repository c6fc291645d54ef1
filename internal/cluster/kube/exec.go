package kube

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
)

// Exec runs a command in a pod's first container, and returns its standard output even if it fails.
// A caller whose command changes anything passes the gate first.
func (c *Client) Exec(ctx context.Context, pod *corev1.Pod, command ...string) ([]byte, error) {
	options := &corev1.PodExecOptions{Container: pod.Spec.Containers[0].Name, Command: command, Stdout: true, Stderr: true}
	request := c.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec")
	executor, err := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, request.VersionedParams(options, scheme.ParameterCodec).URL())
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // the streams may still be writing
	}
	if err != nil {
		said := strings.TrimSpace(stderr.String())
		err = fmt.Errorf("%s in pod %s/%s: %w: %s", command[0], pod.Namespace, pod.Name, err, said[strings.LastIndexByte(said, '\n')+1:])
	}
	return stdout.Bytes(), err
}
