package cri

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

const (
	podNamespaceLabel = "io.kubernetes.pod.namespace"
	podNameLabel      = "io.kubernetes.pod.name"

	taskNamespace = "kubeadm-vsphere"
	taskLog       = "task.log"
)

// ErrNoProgram says that an image lacks a task's program.
var ErrNoProgram = errors.New("the image has no such program")

// Task is one run of an image's program. The kubelet must be stopped, since it removes the pods that it does not know.
type Task struct {
	Name, Image string
	Command     []string
	Mounts      []Mount
	// CgroupDriver is the kubelet's, with which the runtime agrees.
	CgroupDriver string
}

// Mount shows a folder of the node to a task, under the same path.
type Mount struct {
	Path     string
	ReadOnly bool
}

// RemovePod gives a pod's containers some time to end, and removes it. One that does not exist is no error.
func (c Client) RemovePod(ctx context.Context, namespace, name string, grace time.Duration) error {
	connection, err := c.dial()
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, grace+2*time.Minute)
	defer cancel()
	if err := removePod(ctx, runtimeapi.NewRuntimeServiceClient(connection), namespace, name, grace); err != nil {
		return fmt.Errorf("have the container runtime remove the pod %s: %w", name, err)
	}
	return nil
}

func removePod(ctx context.Context, runtime runtimeapi.RuntimeServiceClient, namespace, name string, grace time.Duration) error {
	labels := map[string]string{podNamespaceLabel: namespace, podNameLabel: name}
	containers, err := runtime.ListContainers(ctx,
		&runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{LabelSelector: labels}})
	if err != nil {
		return err
	}
	for _, container := range containers.Containers {
		stop := &runtimeapi.StopContainerRequest{ContainerId: container.Id, Timeout: int64(grace.Seconds())}
		if _, err := runtime.StopContainer(ctx, stop); err != nil {
			return err
		}
	}
	sandboxes, err := runtime.ListPodSandbox(ctx,
		&runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{LabelSelector: labels}})
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes.Items {
		if _, err := runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: sandbox.Id}); err != nil {
			return err
		}
		if _, err := runtime.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: sandbox.Id}); err != nil {
			return err
		}
	}
	return nil
}

// Run runs a task to its end, and returns its standard output. It first removes what a killed run has left.
func (c Client) Run(ctx context.Context, task Task) (string, error) {
	if err := c.Pull(ctx, task.Image); err != nil {
		return "", fmt.Errorf("pull %s: %w", task.Image, err)
	}
	remove := func() error { return c.RemovePod(context.WithoutCancel(ctx), taskNamespace, task.Name, 0) }
	if err := remove(); err != nil {
		return "", err
	}
	logs, err := os.MkdirTemp("/run", "kubeadm-vsphere-task.")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(logs)

	status, err := c.run(ctx, task, logs)
	if err := errors.Join(err, remove()); err != nil {
		return "", err
	}
	log, err := os.ReadFile(filepath.Join(logs, taskLog))
	if status != 0 {
		return "", fmt.Errorf("%s has ended with status %d:\n%s", task.Command[0], status, LastErrors(streamOf(string(log), "stderr")))
	}
	return streamOf(string(log), "stdout"), err
}

func (c Client) run(ctx context.Context, task Task, logs string) (status int32, _ error) {
	connection, err := c.dial()
	if err != nil {
		return 0, err
	}
	defer connection.Close()
	runtime := runtimeapi.NewRuntimeServiceClient(connection)

	pod, container := task.configs(logs)
	sandbox, err := runtime.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: pod})
	if err != nil {
		return 0, fmt.Errorf("start a pod for %s: %w", task.Command[0], err)
	}
	created, err := runtime.CreateContainer(ctx,
		&runtimeapi.CreateContainerRequest{PodSandboxId: sandbox.PodSandboxId, Config: container, SandboxConfig: pod})
	if err == nil {
		_, err = runtime.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: created.ContainerId})
	}
	// CRI has no code for it, and these words are both runc's and crun's.
	if err != nil && strings.Contains(err.Error(), "not found in $PATH") {
		err = ErrNoProgram
	}
	if err != nil {
		return 0, fmt.Errorf("start %s of %s: %w", task.Command[0], task.Image, err)
	}

	ctx, cancel := wait.WithDefaultTimeout(ctx, time.Hour)
	defer cancel()
	err = wait.For(ctx, func(ctx context.Context) error {
		answer, err := runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: created.ContainerId})
		if err == nil && answer.GetStatus().GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
			return errors.New(task.Command[0] + " still runs")
		}
		status = answer.GetStatus().GetExitCode()
		return wait.Permanent(err)
	})
	return status, err
}

func (t Task) configs(logs string) (*runtimeapi.PodSandboxConfig, *runtimeapi.ContainerConfig) {
	labels := map[string]string{podNamespaceLabel: taskNamespace, podNameLabel: t.Name}
	// There may be no pod network yet.
	namespaces := &runtimeapi.NamespaceOption{Network: runtimeapi.NamespaceMode_NODE, Pid: runtimeapi.NamespaceMode_CONTAINER}
	// With SELinux, only that type may read the node's files as they are labelled.
	unconfined := &runtimeapi.SELinuxOption{Type: "spc_t"}
	pod := &runtimeapi.PodSandboxConfig{
		Metadata:     &runtimeapi.PodSandboxMetadata{Namespace: taskNamespace, Name: t.Name, Uid: t.Name},
		Labels:       labels,
		LogDirectory: logs,
		Linux: &runtimeapi.LinuxPodSandboxConfig{
			SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{NamespaceOptions: namespaces, SelinuxOptions: unconfined},
		},
	}
	if t.CgroupDriver != cgroupfsDriver {
		pod.Linux.CgroupParent = "/system.slice"
	}
	container := &runtimeapi.ContainerConfig{
		Metadata: &runtimeapi.ContainerMetadata{Name: t.Name},
		Labels:   labels,
		Image:    &runtimeapi.ImageSpec{Image: t.Image},
		Command:  t.Command,
		LogPath:  taskLog,
		Linux: &runtimeapi.LinuxContainerConfig{
			SecurityContext: &runtimeapi.LinuxContainerSecurityContext{NamespaceOptions: namespaces, SelinuxOptions: unconfined},
		},
	}
	for _, mount := range t.Mounts {
		container.Mounts = append(container.Mounts, &runtimeapi.Mount{HostPath: mount.Path, ContainerPath: mount.Path, Readonly: mount.ReadOnly})
	}
	return pod, container
}

// streamOf picks one stream from a container's log, whose lines have a time, the stream, a tag and the text.
func streamOf(log, stream string) string {
	var text strings.Builder
	for line := range strings.Lines(log) {
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 && fields[1] == stream {
			text.WriteString(fields[3])
		}
	}
	return text.String()
}
