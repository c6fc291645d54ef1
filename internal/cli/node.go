package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/ticket"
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
	return a.nodeCommand(cmd, 1, phases.Prepare(), &flags, func(w io.Writer, result phases.NodeResult) {
		switch {
		case result.Command != "":
			a.progress.Printf("Run this. Afterwards `kubeadm-vsphere init` or `join` does what is left, such as the addons.")
			_, _ = fmt.Fprintln(w, result.Command)
		case result.Joined:
			a.progress.Printf("%s has already joined, so kubeadm has nothing to do.", result.Node)
		default:
			a.progress.Printf("The kubeadm command comes with the write phase; a join also needs the token and hash that `kubeadm-vsphere token` prints.")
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
	cmd.PersistentFlags().StringVar(&flags.run.SecretsFile, "secrets", "", "a `file` with the output of 'secrets'; by default the account comes from cluster.yaml's files or the environment")
	return a.nodeCommand(cmd, 0, phases.Init(), &flags, func(w io.Writer, result phases.NodeResult) {
		printNodeResult(w, result)
		if result.Verified && result.Changed {
			_, _ = fmt.Fprintf(w, "\nUse the cluster:  export KUBECONFIG=%s\nAdd a node:       kubeadm-vsphere token [--control-plane]\n", host.AdminKubeconfig)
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

  # From a bundle, with the token in ` + ticket.TokenVariable + `
  kubeadm-vsphere join --bundle bundle --discovery-token-ca-cert-hash sha256:...`,
	}
	var flags nodeFlags
	flags.addJoining(cmd)
	return a.nodeCommand(cmd, 1, phases.Join(), &flags, printNodeResult)
}

type nodeFlags struct {
	run              phases.NodeRun
	joining          bool
	token, tokenFile string
	key, keyFile     string
}

func (f *nodeFlags) addJoining(cmd *cobra.Command) {
	f.joining = true
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.token, "token", "", "the bootstrap `token`; --token-file and "+ticket.TokenVariable+" keep it out of the process list")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` that holds the token")
	flags.StringSliceVar(&f.run.CACertHashes, "discovery-token-ca-cert-hash", nil, "the `hash` of the cluster's CA, as sha256:HEX")
	flags.BoolVar(&f.run.ControlPlane, "control-plane", false, "refuse unless the plan makes this VM a control plane")
	flags.StringVar(&f.key, "certificate-key", "", "the `key` to the control plane's certificates; also from "+ticket.CertificateKeyVariable)
	flags.StringVar(&f.keyFile, "certificate-key-file", "", "a `file` that holds the certificate key")
	flags.StringVar(&f.run.Pool, "pool", "", "the `pool` of a VM that a cluster with openJoin does not list")
}

func (f *nodeFlags) readSecrets() (err error) {
	if !f.joining {
		return nil
	}
	if f.run.Token, err = ticket.ReadSecret("--token", f.token, f.tokenFile, ticket.TokenVariable); err != nil {
		return err
	}
	f.run.CertificateKey, err = ticket.ReadSecret("--certificate-key", f.key, f.keyFile, ticket.CertificateKeyVariable)
	return err
}

// nodeCommand is what prepare, init and join have in common. operands is 1 for those that take an ENDPOINT.
func (a *app) nodeCommand(cmd *cobra.Command, operands int, workflow phases.Workflow[*phases.NodeRun], flags *nodeFlags, table func(io.Writer, phases.NodeResult)) *cobra.Command {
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
		if run.Options, run.KubeadmArgs = a.options(), passed; len(own) > 0 {
			run.Endpoint = own[0]
		}
		if err := flags.readSecrets(); err != nil {
			return err
		}
		defer run.Close()
		if err := chosen.Run(cmd.Context(), run, a.progress); err != nil {
			return err
		}
		return report(a, run.Findings, run.Result, func(w io.Writer) { table(w, run.Result) })
	})
}

// checkNodeFlags stops a secret that was given to the wrong flag, before an error quotes it as a path or a name.
func checkNodeFlags(flags *pflag.FlagSet) error {
	var problems input.Problems
	flags.Visit(func(flag *pflag.Flag) {
		switch {
		case flag.Name == "kubeconfig":
			problems = append(problems, input.Problem{Field: "--kubeconfig", Message: "has no effect: a node uses its own credentials", Fix: "leave it out"})
		case flag.Name != "token" && flag.Name != "certificate-key" && ticket.LooksSecret(flag.Value.String()):
			problems = append(problems, input.Problem{Field: "--" + flag.Name, Message: "was given what looks like a secret", Fix: "pass that as --token or --certificate-key"})
		}
	})
	return problems.Err()
}

func printNodeResult(w io.Writer, result phases.NodeResult) {
	if !result.Verified {
		return
	}
	state := map[bool]string{true: "is now", false: "was already"}[result.Changed]
	_, _ = fmt.Fprintf(w, "%s %s a %s node, with the address %s and the provider ID %s.\n",
		result.Node, state, result.Role, bootstrap.Node{IPs: result.IPs}.NodeIP(), result.ProviderID)
}
