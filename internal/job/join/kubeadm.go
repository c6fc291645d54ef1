package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// completedJoinConfig is join.yaml with the token in it.
const completedJoinConfig = host.RunDir + "/join.yaml"

// RunKubeadm runs kubeadm, or what an earlier run has left of it. Until it succeeds, the attempt is on record for a later run to resume.
func (n *NodeSetup) RunKubeadm(ctx context.Context) (err error) {
	run := n.kubeadmInit
	if n.Action == Join {
		run = n.kubeadmJoin
		defer func() { err = errors.Join(err, n.ForgetToken()) }()
		if err := n.stopUnregisteredKubelet(ctx); err != nil {
			return err
		}
	}
	if err := attemptState.Write(n.Host, n.newAttempt()); err != nil {
		return err
	}
	if err := n.removeTruncated(); err != nil {
		return err
	}
	if err := run(ctx, n.Args); err != nil {
		return diag.WithFix(err, "mend the cause and run this command again, which resumes; "+startOver)
	}
	if err := attemptState.Remove(n.Host); err != nil {
		return err
	}
	return n.ReadState()
}

func (n *NodeSetup) kubeadmInit(ctx context.Context, args Arguments) error {
	// The join command that kubeadm prints would make a node without its provider ID.
	args.skipPhases = append(slices.Clip(args.skipPhases), "show-join-command")
	switch {
	case n.attempt != nil && n.Member() && n.kubelet.Rotating:
		// Only the restart that ends kubelet-finalize and the addons remain, so the control plane is not touched again.
		args.skipPhases = append(args.skipPhases, "preflight", "certs", "kubeconfig", "etcd", "control-plane", "kubelet-start",
			"upload-config", "bootstrap-token", "kubelet-finalize")
		if err := n.Host.Systemctl(ctx, "restart", "kubelet"); err != nil {
			return err
		}
	case n.attempt != nil:
		args = n.resuming(args)
	}
	command := args.command(Init, host.InitConfig, n.config(Init))
	return n.Host.Kubeadm(ctx, n.Progress, append(command, "--skip-token-print", "--skip-certificate-key-print")...)
}

func (n *NodeSetup) kubeadmJoin(ctx context.Context, args Arguments) error {
	switch {
	case n.Member():
		if err := n.finishKubeletStart(ctx); err != nil || !n.IsControlPlane() {
			return err
		}
		args.skipPhases = append(slices.Clip(args.skipPhases), "preflight", "control-plane-prepare", "kubelet-start")
	case n.attempt != nil:
		args = n.resuming(args)
	}
	if err := n.WriteToken(); err != nil {
		return err
	}
	return n.Host.Kubeadm(ctx, n.Progress, args.command(Join, completedJoinConfig, n.config(Join))...)
}

// stopUnregisteredKubelet keeps an earlier run's kubelet from registering while kubeadm starts again: kubeadm refuses a Node that is Ready.
func (n *NodeSetup) stopUnregisteredKubelet(ctx context.Context) error {
	if n.attempt == nil || n.Member() {
		return nil
	}
	if err := n.Host.Systemctl(ctx, "stop", "kubelet"); err != nil {
		return err
	}
	return n.ReadState()
}

// removeTruncated removes what a kubeadm that was killed in a write has left empty.
// It makes a missing file again, but stops at an empty one.
func (n *NodeSetup) removeTruncated() (err error) {
	for _, name := range []string{
		host.AdminKubeconfig, host.SuperAdminKubeconfig, host.KubeletKubeconfig, host.CACertificate,
		host.KubernetesDir + "/controller-manager.conf", host.KubernetesDir + "/scheduler.conf",
	} {
		if info, statErr := n.Host.Lstat(name); statErr == nil && info.Mode().IsRegular() && info.Size() == 0 {
			err = errors.Join(err, n.Host.Remove(name))
		}
	}
	return err
}

// resuming lets kubeadm's preflight checks pass over what the interrupted run has made, and over nothing else.
func (n *NodeSetup) resuming(args Arguments) Arguments {
	n.Progress.Printf("resuming the kubeadm %s that was cut short", n.Action)
	asked := slices.Concat(args.ignoreErrors, n.config(n.Action).NodeRegistration.IgnorePreflightErrors)
	if slices.ContainsFunc(asked, func(check string) bool { return strings.EqualFold(check, "all") }) {
		return args // kubeadm takes no other name beside that one
	}
	config := n.config(Init) // a control plane has it even if it joins
	ignored := slices.Clone(args.ignoreErrors)
	ignore := func(check, path string) { ignored = append(ignored, check+"-"+strings.ReplaceAll(path, "/", "-")) }
	for _, name := range n.leftovers {
		ignore("FileAvailable", name)
	}
	if n.Action == Join {
		ignore("FileAvailable", host.CACertificate)
	}
	if len(n.leftovers) > 0 {
		ignored = append(ignored, "Port-10250")
	}
	if slices.Contains(n.leftovers, host.APIServerManifest) {
		ignored = append(ignored, fmt.Sprint("Port-", cmp.Or(config.LocalAPIEndpoint.BindPort, 6443)), "Port-10257", "Port-10259")
	}
	if slices.Contains(n.leftovers, host.EtcdManifest) {
		ignored = append(ignored, "Port-2379", "Port-2380")
		ignore("DirAvailable", cmp.Or(config.Etcd.Local.DataDir, "/var/lib/etcd"))
	}
	args.ignoreErrors = ignored
	return args
}

// finishKubeletStart does what kubeadm does once the kubelet has its certificate.
// Up to 1.33, kubeadm upgrade finds the container runtime by that annotation.
func (n *NodeSetup) finishKubeletStart(ctx context.Context) error {
	n.Progress.Printf("resuming the kubeadm join that was cut short after the kubelet got its certificate")
	if err := n.Host.Systemctl(ctx, "start", "kubelet"); err != nil {
		return err
	}
	socket := kubelet.KubeadmFlag(n.Host, "container-runtime-endpoint")
	if socket == "" {
		return nil
	}
	client, err := kube.Direct(n.kubelet.Server, n.kubelet.TLS, "")
	if err != nil {
		return err
	}
	return wait.For(ctx, func(ctx context.Context) error {
		return client.PatchNode(ctx, n.Host.Gate, "note the CRI socket on Node "+n.Name, n.Name, func(object *corev1.Node) error {
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, "kubeadm.alpha.kubernetes.io/cri-socket", socket)
			return nil
		})
	})
}

// WriteToken writes the copy of join.yaml that kubeadm can use.
func (n *NodeSetup) WriteToken() error {
	if err := n.Info.NeedToken(); err != nil {
		return err
	}
	completed, err := n.Info.Complete(n.Files[templates.JoinFile])
	if err != nil {
		return err
	}
	return n.Host.WriteSecret(completedJoinConfig, completed)
}

// ForgetToken removes both files that can hold a token, also where a killed run has left them.
func (n *NodeSetup) ForgetToken() error {
	return errors.Join(n.Host.Remove(host.RunDir), n.Host.Remove(host.BootstrapKubeletKubeconfig))
}

// NeedFiles refuses to run kubeadm before the write phase: the kubelet would not start or, on a clone, be the origin's.
func (n *NodeSetup) NeedFiles() error {
	config, _ := n.Host.ReadText(host.NodeDir + "/" + string(n.Action) + ".yaml")
	if n.Host.Gate.DryRun || strings.Contains(string(config), n.ProviderID) && n.Host.Exists(host.PoolDropIn) {
		return nil
	}
	return diag.Problems{{Message: host.NodeDir + " lacks this VM's files", Fix: "run the write phase first"}}
}

// NeedCertificates refuses a control plane that would have no way to the cluster's keys.
func (n *NodeSetup) NeedCertificates() error {
	if !n.IsControlPlane() || n.Member() || n.Info.CertificateKey != "" || n.Host.Exists(host.KubernetesDir+"/pki/sa.key") {
		return nil
	}
	return diag.Problems{{
		Message: n.Name + " is a control plane, so it needs --certificate-key, or the cluster's keys in " + host.KubernetesDir + "/pki",
		Fix:     "run `kubeadm-vsphere token --control-plane` on a control plane, and use what it prints",
	}}
}

// KubeadmCommand is the shell command for somebody who runs kubeadm themselves.
func (n *NodeSetup) KubeadmCommand() string {
	path := map[Action]string{Init: host.InitConfig, Join: completedJoinConfig}[n.Action]
	command := change.Command{Name: "kubeadm", Args: n.Args.command(n.Action, path, n.config(n.Action))}

	// kubeadm would copy these into the control plane.
	var unset []string
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		if name, value, _ := strings.Cut(entry, "="); value != "" && strings.HasSuffix(strings.ToLower(name), "_proxy") {
			unset = append(unset, "-u", name)
		}
	}
	if len(unset) > 0 {
		command = change.Command{Name: "env", Args: slices.Concat(unset, []string{"kubeadm"}, command.Args)}
	}
	if n.Action == Join {
		return command.String() + " && rm " + path
	}
	return command.String()
}
