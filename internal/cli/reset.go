package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const resetEffect = `It runs 'kubeadm reset', and deletes etcd's data, the pod network's files and links, and this
tool's units and state. Packages, the host's preparation and backups stay.

It refuses while the Node or its etcd member exists, while a volume is mounted, and whenever
it cannot tell. Running it again is safe, and finishes a run that was cut short.`

func (a *app) resetCommand() *cobra.Command {
	run := &phases.ResetRun{}
	cmd := &cobra.Command{
		Use:   "reset NODE",
		Short: "Clear a VM that was removed, so that it can join again",
		Long:  "Takes kubeadm's state and this tool's off a VM, over SSH, after 'remove'.\n\n" + resetEffect,
		Example: `  kubeadm-vsphere remove w-3
  kubeadm-vsphere reset w-3

  # Start over after a first init that did not finish
  kubeadm-vsphere reset cp-1 --abandon-init`,
		Args: oneNode,
	}
	abandonInitFlag(cmd, &run.AbandonInit)
	return workflowCommand(cmd, phases.Reset(), func(cmd *cobra.Command, args []string, chosen phases.Workflow[*phases.ResetRun]) error {
		run.Options, run.Node = a.options(), args[0]
		err := execute(a, cmd, chosen, run)
		return report(a, run.Findings, ifDone(run.Result, err), err, printReset)
	})
}

func (a *app) hostResetCommand() *cobra.Command {
	run := &phases.HostResetRun{}
	cmd := &cobra.Command{
		Use:     "reset",
		Short:   "Clear this VM after it was removed, so that it can join again",
		Long:    "Does on this VM what 'reset NODE' does over SSH, and asks the cluster with the node's own credentials.\n\n" + resetEffect,
		Example: "  kubeadm-vsphere host reset --dry-run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostReset(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, printReset)
		},
	}
	abandonInitFlag(cmd, &run.AbandonInit)
	cmd.Flags().StringVar(&run.RequestFile, "request", "", "what 'reset NODE' has seen in the cluster")
	_ = cmd.Flags().MarkHidden("request")
	return cmd
}

func abandonInitFlag(cmd *cobra.Command, abandon *bool) {
	cmd.PersistentFlags().BoolVar(abandon, "abandon-init", false,
		"give up an init that has not finished, with its keys and etcd's data; you must type the node's name")
}

func printReset(w io.Writer, result *phases.ResetResult) {
	switch {
	case result.Changed:
		_, _ = fmt.Fprintf(w, "%s is reset, and `kubeadm-vsphere up` would make it a node again.\n"+
			"A reboot clears its old routes and iptables rules.\n", result.Node)
	case len(result.Steps) == 0:
		_, _ = fmt.Fprintf(w, "There is nothing to reset on %s.\n", result.Node)
	}
	for _, kept := range result.Kept {
		_, _ = fmt.Fprintf(w, "%s stays: it holds %s.\n", kept.Path, kept.Holds)
	}
}
