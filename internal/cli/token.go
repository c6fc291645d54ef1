package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) tokenCommand() *cobra.Command {
	run := &phases.TokenRun{}
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a bootstrap token and print the join command",
		Long: `Makes a bootstrap token, and prints the command that adds a VM to the cluster.
It runs on a control plane, or anywhere with an administrator's kubeconfig.

--control-plane needs a control plane. It also puts the cluster's keys into the
cluster, encrypted, for two hours; the key of an earlier run then stops working.

What it prints is a secret. 'kubeadm token list' and 'kubeadm token delete' manage the tokens.`,
		Example: `  kubeadm-vsphere token --ttl 1h
  kubeadm-vsphere token --control-plane -o json`,
		Args: cobra.ExactArgs(0), // unlike NoArgs, it does not quote the word, which may be a token
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Token(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.TokenResult) {
				if !run.DryRun {
					_, _ = fmt.Fprintln(w, result.Command)
				}
			})
		},
	}
	a.bundleFlag(cmd)
	cmd.Flags().BoolVar(&run.ControlPlane, "control-plane", false, "print the command for a further control plane")
	cmd.Flags().DurationVar(&run.TTL, "ttl", 24*time.Hour, "how long the token is valid; 0 means for ever")
	return cmd
}
