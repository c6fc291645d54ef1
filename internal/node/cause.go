package node

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
)

const (
	askDoctor = "run `kubeadm-vsphere doctor` with the cluster's kubeconfig; when the cause is mended, run this command again"
	// restartProvider follows another fix.
	restartProvider = ". This provider looks for a Ready Node's VM only once, so after the mending restart it, as an administrator: " +
		"`kubectl -n kube-system delete pod -l name=" + addons.ProviderName + "`"
)

// Why follows the chain from the cloud provider's DaemonSet to its log, as far as the client may.
func (w *ProviderWait) Why(ctx context.Context) (cause, fix string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second) // the wait has used up ctx
	defer cancel()

	daemonSet, err := w.daemonSet(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return "DaemonSet kube-system/" + addons.ProviderName + " is not installed",
			"run `kubeadm-vsphere apply`, or let the GitOps agent install the addons"
	case err != nil:
		return fmt.Sprintf("either it is not running, or vCenter does not show it the VM %s with the address %s (a worker may not read which)",
			w.Node.ProviderID, w.Node.NodeIP()), w.fixWithoutLog()
	}
	pods, leads, err := w.activePods(ctx, daemonSet)
	if err != nil {
		return "its pods cannot be listed: " + err.Error(), w.fixWithoutLog()
	}
	if len(pods) == 0 {
		return "its DaemonSet has no pod", "read `kubectl -n kube-system describe daemonset " + addons.ProviderName + "`"
	}
	cause = "it runs and logs no error; VMware Tools may not have reported this VM's addresses yet"
	for _, pod := range pods {
		switch verdict, err := w.readLog(ctx, pod, leads); {
		case err != nil:
			cause = fmt.Sprintf("the log of its pod %s cannot be read: %v", pod.Name, err)
		case verdict.uncached:
			return fmt.Sprintf("its pod %s logs: %s", pod.Name, verdict.cause), fixFor(verdict.cause) + restartProvider
		case verdict.cause != "":
			return fmt.Sprintf("its pod %s logs: %s", pod.Name, verdict.cause), fixFor(verdict.cause)
		}
	}
	for _, pod := range pods {
		if reason := whyNotRunning(pod); reason != "" {
			return fmt.Sprintf("its pod %s is not running: %s", pod.Name, reason), fixFor(reason)
		}
	}
	return cause, w.fixWithoutLog()
}

// fixWithoutLog goes by the provider's release to tell whether it needs a restart.
func (w *ProviderWait) fixWithoutLog() string {
	release, err := version.ParseGeneric(addons.Versions(w.Cluster).Provider)
	if err != nil {
		release = version.MajorMinor(1, uint(w.Cluster.Minor()))
	}
	if release.AtLeast(version.MajorMinor(1, 35)) {
		return askDoctor + restartProvider
	}
	return askDoctor
}

func whyNotRunning(pod corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
		if ended := container.State.Terminated; ended != nil {
			return fmt.Sprintf("it has exited with status %d", ended.ExitCode)
		}
	}
	if pod.Status.Phase != corev1.PodRunning {
		return strings.TrimSpace(string(pod.Status.Phase) + " " + pod.Status.Message)
	}
	return ""
}

func fixFor(symptom string) string {
	switch {
	case containsAny(symptom, "ImagePull", "ErrImage"):
		return "let the node reach the image's registry, or set imageRepository in cluster.yaml"
	case isRejectedLogin(symptom):
		return "put the right account into the cluster with `kubeadm-vsphere apply --secrets-only`"
	case containsAny(symptom, "x509:", "thumbprint"):
		return "correct vcenters[].thumbprint or caFile in cluster.yaml, and run `kubeadm-vsphere apply`"
	case containsAny(symptom, "no such host"):
		return "mend the host's DNS, or set vcenters[].address in cluster.yaml and run `kubeadm-vsphere apply`"
	}
	return askDoctor
}
