package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) prepareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prepare [ENDPOINT] [-- KUBEADM FLAGS]",
		Short: "Write this VM's kubeadm and kubelet files, and print the kubeadm command",
		Long: `Does all that init and join do before kubeadm, and prints the kubeadm command to run.
With a token that is kubeadm join. Without one, on a control plane, it is kubeadm init.

After kubeadm, init or join with the same arguments does what is left: the addons,
kube-vip's lasting kubeconfig, the systemd units, and the check of the Node.`,
		Example: `  # The first control plane
  kubeadm-vsphere prepare --bundle bundle

  # Any other node; then run the command that it prints
  kubeadm-vsphere prepare --bundle bundle --token-file token --discovery-token-ca-cert-hash sha256:...`,
	}
	var flags nodeFlags
	flags.addJoining(cmd)
	return a.nodeCommand(cmd, 1, phases.Prepare(), &flags, func(w io.Writer, result *phases.NodeResult) {
		switch {
		case result.Command != "":
			a.progress.Printf("Run this. Afterwards `kubeadm-vsphere init` or `join` does what is left, such as the addons.")
			_, _ = fmt.Fprintln(w, result.Command)
		case result.Joined:
			a.progress.Printf("%s has already joined, so kubeadm has nothing to do.", result.Node)
		default:
			a.progress.Printf("The kubeadm command comes with the write phase; " +
				"a join also needs the token and hash that `kubeadm-vsphere token` prints.")
		}
	})
}

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [-- KUBEADM FLAGS]",
		Short: "Start a cluster on this VM",
		Long: `Finds this VM in the plan by its UUID, writes its files, runs kubeadm init, installs
the addons, and waits until the Node has its planned provider ID and address.

It refuses an endpoint that already serves a cluster. Running it again is safe: it
resumes a run that was cut short, and never runs kubeadm reset.`,
		Example: `  # From a bundle, with the addons' vCenter account in a file
  kubeadm-vsphere init --bundle bundle --secrets secrets.yaml

  # From cluster.yaml, reading vCenter with VSPHERE_USER and VSPHERE_PASSWORD
  kubeadm-vsphere init --config cluster.yaml -- --ignore-preflight-errors=Swap`,
	}
	var flags nodeFlags
	cmd.PersistentFlags().StringVar(&flags.run.SecretsFile, "secrets", "",
		"a `file` with the output of 'secrets'; by default the account comes from cluster.yaml's files or the environment")
	return a.nodeCommand(cmd, 0, phases.Init(), &flags, func(w io.Writer, result *phases.NodeResult) {
		printNodeResult(w, result)
		if result.Verified && result.Changed {
			_, _ = fmt.Fprintf(w, "\nUse the cluster:  export KUBECONFIG=%s\n", wellknown.AdminKubeconfig)
			_, _ = fmt.Fprintln(w, "Add a node:       kubeadm-vsphere token [--control-plane]")
		}
	})
}

func (a *app) joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join [ENDPOINT] [-- KUBEADM FLAGS]",
		Short: "Add this VM to a cluster",
		Long: `Finds this VM in the plan by its UUID, writes its files, runs kubeadm join, and waits
until the Node has its planned provider ID and address.

Given only what 'kubeadm-vsphere token' prints, it verifies the cluster's CA and reads
the plan from the cluster, so the VM needs no file and no vCenter password.

It refuses a Node name that is bound to another VM. Running it again is safe: it
resumes a run that was cut short, and never runs kubeadm reset.`,
		Example: `  # By token alone
  kubeadm-vsphere join 192.0.2.100:6443 --token-file token --discovery-token-ca-cert-hash sha256:...

  # From a bundle, with the token in ` + wellknown.TokenVariable + `
  kubeadm-vsphere join --bundle bundle --discovery-token-ca-cert-hash sha256:...`,
	}
	var flags nodeFlags
	flags.addJoining(cmd)
	return a.nodeCommand(cmd, 1, phases.Join(), &flags, printNodeResult)
}

// nodeCommand is what prepare, init and join have in common. operands is 1 for those that take an ENDPOINT.
func (a *app) nodeCommand(
	cmd *cobra.Command, operands int, workflow phases.Workflow[*phases.NodeRun], flags *nodeFlags, table func(io.Writer, *phases.NodeResult),
) *cobra.Command {
	run := &flags.run
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	cmd.PersistentFlags().StringVar(&run.Node, "node", "", "this VM's Node `name`; it must agree with the VM's UUID")
	cmd.PersistentFlags().StringVar(&run.Root, "root", "", "a `folder` with a copy of a node's files, to use in place of this machine")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		// The words are not quoted back, since one of them may be a token.
		if own, _ := splitAtDash(cmd, args); len(own) > operands {
			return fmt.Errorf("too many arguments; the form is: %s", cmd.UseLine())
		}
		return nil
	}

	return workflowCommand(cmd, workflow, func(cmd *cobra.Command, args []string, chosen phases.Workflow[*phases.NodeRun]) error {
		if err := checkNodeFlags(cmd.Flags()); err != nil {
			return err
		}
		own, passed := splitAtDash(cmd, args)
		run.Options, run.KubeadmArgs = a.options(), passed
		if len(own) > 0 {
			run.Endpoint = own[0]
		}
		if err := flags.readSecrets(); err != nil {
			return err
		}
		err := execute(a, cmd, chosen, run)
		return report(a, run.Findings, ifDone(run.Result, err), err, table)
	})
}

func printNodeResult(w io.Writer, result *phases.NodeResult) {
	if !result.Verified {
		return
	}
	state := "was already"
	if result.Changed {
		state = "is now"
	}
	_, _ = fmt.Fprintf(w, "%s %s a %s node, with the address %s and the provider ID %s.\n",
		result.Node, state, result.Role, bootstrap.Node{IPs: result.IPs}.NodeIP(), result.ProviderID)
}
