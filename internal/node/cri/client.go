package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Container is one run of a pod's container. A restart makes another.
type Container struct {
	ID string
	// PodAnnotations are those of the pod as it was when the run began.
	PodAnnotations  map[string]string
	Created         time.Time
	Running, Exited bool
	ExitCode        int
	// PID is 0 where the runtime does not tell it.
	PID     int
	LogPath string
}

// ContainerName says which container of which pod.
type ContainerName struct{ Namespace, Pod, Container string }

// Client asks the container runtime at an endpoint. Empty means containerd's.
type Client struct{ Endpoint string }

func (c Client) dial() (*grpc.ClientConn, error) {
	target := "unix://" + socketOf(cmp.Or(c.Endpoint, ContainerdEndpoint))
	return grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
}

// Containers lists the runs that the runtime still knows.
func (c Client) Containers(ctx context.Context, name ContainerName) ([]Container, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	connection, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	runtime := runtimeapi.NewRuntimeServiceClient(connection)

	listed, err := runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{
		LabelSelector: map[string]string{
			podNamespaceLabel: name.Namespace, podNameLabel: name.Pod, "io.kubernetes.container.name": name.Container,
		},
	}})
	if err != nil {
		return nil, fmt.Errorf("ask the container runtime for %s: %w", name.Pod, err)
	}
	var containers []Container
	for _, entry := range listed.Containers {
		container, err := describe(ctx, runtime, entry)
		if err != nil {
			return nil, fmt.Errorf("ask the container runtime for %s: %w", name.Pod, err)
		}
		containers = append(containers, container)
	}
	return containers, nil
}

func describe(ctx context.Context, runtime runtimeapi.RuntimeServiceClient, entry *runtimeapi.Container) (Container, error) {
	sandbox, err := runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: entry.PodSandboxId})
	if err != nil {
		return Container{}, err
	}
	answer, err := runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: entry.Id, Verbose: true})
	if err != nil {
		return Container{}, err
	}
	var process struct{ PID int }
	_ = json.Unmarshal([]byte(answer.Info["info"]), &process) // CRI does not promise it
	status := answer.GetStatus()
	return Container{
		ID:             entry.Id,
		PodAnnotations: sandbox.GetStatus().GetAnnotations(),
		Created:        time.Unix(0, status.GetCreatedAt()),
		Running:        status.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING,
		Exited:         status.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED,
		ExitCode:       int(status.GetExitCode()),
		PID:            process.PID,
		LogPath:        status.GetLogPath(),
	}, nil
}

// Stop asks a container to end, and kills it once the grace period has passed.
func (c Client) Stop(ctx context.Context, id string, grace time.Duration) error {
	connection, err := c.dial()
	if err != nil {
		return err
	}
	defer connection.Close()
	request := &runtimeapi.StopContainerRequest{ContainerId: id, Timeout: int64(grace.Seconds())}
	_, err = runtimeapi.NewRuntimeServiceClient(connection).StopContainer(ctx, request)
	return err
}

// Pull gets an image, unless the node has it.
func (c Client) Pull(ctx context.Context, image string) error {
	connection, err := c.dial()
	if err != nil {
		return err
	}
	defer connection.Close()
	images, spec := runtimeapi.NewImageServiceClient(connection), &runtimeapi.ImageSpec{Image: image}
	if present, err := images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: spec}); err == nil && present.Image != nil {
		return nil
	}
	_, err = images.PullImage(ctx, &runtimeapi.PullImageRequest{Image: spec})
	return err
}
