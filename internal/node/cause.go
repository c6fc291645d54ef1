package node

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const askDoctor = "run `kubeadm-vsphere doctor` with the cluster's kubeconfig; when the cause is mended, run this command again"

func (l *Local) whyUninitialized(ctx context.Context, client *kube.Client) (cause, fix string) {
	if tools := l.CheckTools(); len(tools) > 0 {
		return tools[0].Message, tools[0].Fix
	}
	return WhyUninitialized(ctx, client, l.Node)
}

// WhyUninitialized follows the chain from the cloud provider's DaemonSet to its log, as far as the client may.
func WhyUninitialized(ctx context.Context, client *kube.Client, planned bootstrap.Node) (cause, fix string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second) // the wait has used up ctx
	defer cancel()

	daemonSet, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, addons.ProviderName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "DaemonSet kube-system/" + addons.ProviderName + " is not installed",
			"run `kubeadm-vsphere apply`, or let the GitOps agent install the addons"
	case err != nil:
		return fmt.Sprintf("either it is not running, or vCenter does not show it the VM %s with the address %s (a worker may not read which)",
			planned.ProviderID, planned.NodeIP()), askDoctor
	}
	selector := metav1.FormatLabelSelector(daemonSet.Spec.Selector)
	pods, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return "its pods cannot be listed: " + err.Error(), askDoctor
	}
	if len(pods.Items) == 0 {
		return "its DaemonSet has no pod", "read `kubectl -n kube-system describe daemonset " + addons.ProviderName + "`"
	}
	for _, pod := range pods.Items {
		log, _ := client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(200))}).DoRaw(ctx)
		if line := lastError(string(log)); line != "" {
			return fmt.Sprintf("its pod %s logs: %s", pod.Name, line), fixFor(line)
		}
	}
	for _, pod := range pods.Items {
		if reason := whyNotRunning(pod); reason != "" {
			return fmt.Sprintf("its pod %s is not running: %s", pod.Name, reason), fixFor(reason)
		}
	}
	return "it runs and logs no error; VMware Tools may not have reported this VM's addresses yet", askDoctor
}

var errorLine = regexp.MustCompile(`^[EF]\d{4} [^\]]*\] (.*)`)

// lastError prefers a line with a known cause, since one failure is logged at several levels.
func lastError(log string) (last string) {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		match := errorLine.FindStringSubmatch(line)
		switch {
		case match == nil:
		case fixFor(match[1]) != askDoctor:
			return fmt.Sprintf("%.500s", match[1])
		case last == "":
			last = fmt.Sprintf("%.500s", match[1])
		}
	}
	return last
}

func whyNotRunning(pod corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
	}
	if pod.Status.Phase != corev1.PodRunning {
		return strings.TrimSpace(string(pod.Status.Phase) + " " + pod.Status.Message)
	}
	return ""
}

func fixFor(symptom string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(symptom, word) })
	}
	switch {
	case has("ImagePull", "ErrImage"):
		return "let the node reach the image's registry, or set imageRepository in cluster.yaml"
	case has("incorrect user name or password", "InvalidLogin", "Login failure"):
		return "put the right account into the cluster with `kubeadm-vsphere apply --secrets-only`"
	case has("x509:", "thumbprint"):
		return "correct vcenters[].thumbprint or caFile in cluster.yaml, and run `kubeadm-vsphere apply`"
	case has("no such host"):
		return "mend the host's DNS, or set vcenters[].address in cluster.yaml and run `kubeadm-vsphere apply`"
	}
	return askDoctor
}
