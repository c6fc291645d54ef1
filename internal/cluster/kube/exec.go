package kube

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// Exec runs a command in a pod's first container, and returns its standard output even if it fails.
// A caller whose command changes anything passes the gate first.
func (c *Client) Exec(ctx context.Context, pod *corev1.Pod, command ...string) ([]byte, error) {
	options := &corev1.PodExecOptions{Container: pod.Spec.Containers[0].Name, Command: command, Stdout: true, Stderr: true}
	request := c.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec")
	executor, err := c.executor(request.VersionedParams(options, scheme.ParameterCodec).URL())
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

// executor heeds the configuration's Dial, as through SSH, which client-go's own does not.
func (c *Client) executor(address *url.URL) (remotecommand.Executor, error) {
	if c.Config.Dial == nil {
		return remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, address)
	}
	tlsConfig, err := rest.TLSConfigFor(c.Config)
	if err != nil {
		return nil, err
	}
	upgrader, err := spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{
		UpgradeTransport: &http.Transport{DialContext: c.Config.Dial, TLSClientConfig: tlsConfig},
	})
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(c.Config, upgrader)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewSPDYExecutorForTransports(transport, clientspdy.NewUpgraderForStreaming(upgrader), http.MethodPost, address)
}
