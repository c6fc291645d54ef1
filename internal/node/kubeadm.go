package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// completedJoinConfig is join.yaml with the token in it.
const completedJoinConfig = host.RunDir + "/join.yaml"

// Init runs kubeadm init, or what an earlier run has left of it.
func (l *Local) Init(ctx context.Context, s Standing, args Arguments) error {
	// The join command that kubeadm prints would make a node without its provider ID.
	args.skipPhases = append(slices.Clip(args.skipPhases), "show-join-command")
	switch {
	case s.attempt != nil && s.Member() && s.kubelet.rotating:
		// Only the restart that ends kubelet-finalize and the addons remain, so the control plane is not touched again.
		args.skipPhases = append(args.skipPhases, "preflight", "certs", "kubeconfig", "etcd", "control-plane", "kubelet-start",
			"upload-config", "bootstrap-token", "kubelet-finalize")
		if err := l.Host.Systemctl(ctx, "restart", "kubelet"); err != nil {
			return err
		}
	case s.attempt != nil:
		args = l.resuming(Init, s, args)
	}
	return l.noted(Init, func() error {
		command := args.command(Init, host.InitConfig, l.config(Init))
		return l.Host.Kubeadm(ctx, l.Progress, append(command, "--skip-token-print", "--skip-certificate-key-print")...)
	})
}

// Join runs kubeadm join, or what an earlier run has left of it.
func (l *Local) Join(ctx context.Context, s Standing, pass jointoken.Info, args Arguments) (err error) {
	defer func() { err = errors.Join(err, l.ForgetToken()) }()
	if s.attempt != nil && !s.Member() {
		// Left running, it could register while kubeadm starts again, and kubeadm refuses a Node that is Ready.
		if err := l.Host.Systemctl(ctx, "stop", "kubelet"); err != nil {
			return err
		}
		if s, err = Inspect(l.Host); err != nil {
			return err
		}
	}
	return l.noted(Join, func() error {
		switch {
		case s.Member():
			if err := l.finishKubeletStart(ctx); err != nil || !l.IsControlPlane() {
				return err
			}
			args.skipPhases = append(slices.Clip(args.skipPhases), "preflight", "control-plane-prepare", "kubelet-start")
		case s.attempt != nil:
			args = l.resuming(Join, s, args)
		}
		if err := l.WriteToken(pass); err != nil {
			return err
		}
		return l.Host.Kubeadm(ctx, l.Progress, args.command(Join, completedJoinConfig, l.config(Join))...)
	})
}

// noted runs kubeadm between writing and removing the note that lets a later run resume it.
func (l *Local) noted(action Action, kubeadm func() error) error {
	if err := attemptState.Write(l.Host, l.attempt(action)); err != nil {
		return err
	}
	if err := l.removeTruncated(); err != nil {
		return err
	}
	if err := kubeadm(); err != nil {
		return fmt.Errorf("%w\nmend the cause and run this command again, which resumes; %s", err, startOver)
	}
	return attemptState.Remove(l.Host)
}

// removeTruncated removes what a kubeadm that was killed in a write has left empty. It makes a missing file again, but stops at an empty one.
func (l *Local) removeTruncated() (err error) {
	for _, name := range []string{
		host.AdminKubeconfig, host.SuperAdminKubeconfig, host.KubeletKubeconfig, host.CACertificate,
		host.KubernetesDir + "/controller-manager.conf", host.KubernetesDir + "/scheduler.conf",
	} {
		if info, statErr := l.Host.Lstat(name); statErr == nil && info.Mode().IsRegular() && info.Size() == 0 {
			err = errors.Join(err, l.Host.Remove(name))
		}
	}
	return err
}

// resuming lets kubeadm's preflight checks pass over what the interrupted run has made, and over nothing else.
func (l *Local) resuming(action Action, s Standing, args Arguments) Arguments {
	l.Progress.Printf("resuming the kubeadm %s that was cut short", action)
	asked := slices.Concat(args.ignoreErrors, l.config(action).NodeRegistration.IgnorePreflightErrors)
	if slices.ContainsFunc(asked, func(check string) bool { return strings.EqualFold(check, "all") }) {
		return args // kubeadm takes no other name beside that one
	}
	config := l.config(Init) // a control plane has it even if it joins
	ignored := slices.Clone(args.ignoreErrors)
	ignore := func(check, path string) { ignored = append(ignored, check+"-"+strings.ReplaceAll(path, "/", "-")) }
	for _, name := range s.leftovers {
		ignore("FileAvailable", name)
	}
	if action == Join {
		ignore("FileAvailable", host.CACertificate)
	}
	if len(s.leftovers) > 0 {
		ignored = append(ignored, "Port-10250")
	}
	if slices.Contains(s.leftovers, host.APIServerManifest) {
		ignored = append(ignored, fmt.Sprint("Port-", cmp.Or(config.LocalAPIEndpoint.BindPort, 6443)), "Port-10257", "Port-10259")
	}
	if slices.Contains(s.leftovers, host.EtcdManifest) {
		ignored = append(ignored, "Port-2379", "Port-2380")
		ignore("DirAvailable", cmp.Or(config.Etcd.Local.DataDir, "/var/lib/etcd"))
	}
	args.ignoreErrors = ignored
	return args
}

// finishKubeletStart does what kubeadm does once the kubelet has its certificate.
// Up to 1.33, kubeadm upgrade finds the container runtime by that annotation.
func (l *Local) finishKubeletStart(ctx context.Context) error {
	l.Progress.Printf("resuming the kubeadm join that was cut short after the kubelet got its certificate")
	if err := l.Host.Systemctl(ctx, "start", "kubelet"); err != nil {
		return err
	}
	socket := l.kubeadmFlag("container-runtime-endpoint")
	if socket == "" {
		return nil
	}
	client, err := connect(l.Host, host.KubeletKubeconfig)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"kubeadm.alpha.kubernetes.io/cri-socket": %q}}}`, socket)
	return l.Host.Gate.Do("note the CRI socket on Node "+l.Name, func() error {
		return Await(ctx, func(ctx context.Context) error {
			_, err := client.CoreV1().Nodes().Patch(ctx, l.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
	})
}

// WriteToken writes the copy of join.yaml that kubeadm can use.
func (l *Local) WriteToken(pass jointoken.Info) error {
	if err := pass.NeedToken(); err != nil {
		return err
	}
	completed, err := pass.Complete(l.Files[templates.JoinFile])
	if err != nil {
		return err
	}
	return l.Host.WriteSecret(completedJoinConfig, completed)
}

// ForgetToken removes both files that can hold a token, also where a killed run has left them.
func (l *Local) ForgetToken() error {
	return errors.Join(l.Host.Remove(host.RunDir), l.Host.Remove(host.BootstrapKubeletKubeconfig))
}

// NeedFiles refuses to run kubeadm before the write phase: the kubelet would not start or, on a clone, be the origin's.
func (l *Local) NeedFiles(action Action) error {
	config, _ := l.Host.ReadText(host.NodeDir + "/" + string(action) + ".yaml")
	if l.Host.Gate.DryRun || strings.Contains(string(config), l.ProviderID) && l.Host.Exists(host.PoolDropIn) {
		return nil
	}
	return diag.Problems{{Message: host.NodeDir + " lacks this VM's files", Fix: "run the write phase first"}}
}

// NeedCertificates refuses a control plane that would have no way to the cluster's keys.
func (l *Local) NeedCertificates(s Standing, pass jointoken.Info) error {
	if !l.IsControlPlane() || s.Member() || pass.CertificateKey != "" || l.Host.Exists(host.KubernetesDir+"/pki/sa.key") {
		return nil
	}
	return diag.Problems{{
		Message: l.Name + " is a control plane, so it needs --certificate-key, or the cluster's keys in " + host.KubernetesDir + "/pki",
		Fix:     "run `kubeadm-vsphere token --control-plane` on a control plane, and use what it prints",
	}}
}

// KubeadmCommand is the shell command for somebody who runs kubeadm themselves.
func (l *Local) KubeadmCommand(action Action, args Arguments) string {
	path := map[Action]string{Init: host.InitConfig, Join: completedJoinConfig}[action]
	command := change.Command{Name: "kubeadm", Args: args.command(action, path, l.config(action))}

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
	if action == Join {
		return command.String() + " && rm " + path
	}
	return command.String()
}
