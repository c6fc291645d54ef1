package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) recoverCommand() *cobra.Command {
	var (
		run         phases.RecoverRun
		watcher     phases.WatchRun
		undo, watch bool
	)
	cmd := &cobra.Command{
		Use:   "recover NODE",
		Short: "Release the volumes of a node whose VM is powered off",
		Long: `Frees the volumes that a dead node holds, so that their pods can start elsewhere. It acts only
on proof: vCenter is connected to the host and reports the VM powered off, no other VM has
that UUID, every record agrees on which VM the node is, and the node's Lease is stale.
It proves that again before each write, and never removes a finalizer.

--vm-deleted and --host-fenced say what vCenter cannot prove. Each needs a typed answer, for
which --yes does not stand in, and is refused when vCenter shows otherwise.`,
		Example: `  kubeadm-vsphere recover w-1 --dry-run
  kubeadm-vsphere recover w-1 --host-fenced esx-3.example.com
  kubeadm-vsphere recover --undo w-1
  kubeadm-vsphere recover --watch --grace 5m --max-down 20`,
		Args: func(cmd *cobra.Command, args []string) error {
			if watch {
				return cobra.ExactArgs(0)(cmd, args)
			}
			return oneNode(cmd, args)
		},
	}
	a.targetFlags(cmd, &run.TargetOptions)
	cmd.PersistentFlags().StringVar(&run.HostFenced, "host-fenced", "", "vouch that the VM's ESXi `host` is off and stays off")
	cmd.Flags().BoolVar(&undo, "undo", false, "lift the taint, once the VM is back without its old volumes")
	cmd.Flags().BoolVar(&watch, "watch", false, "keep running, and recover every node on the same proof")
	cmd.Flags().DurationVar(&watcher.Grace, "grace", 2*time.Minute, "with --watch, how long the proof must hold first")
	cmd.Flags().DurationVar(&watcher.Interval, "interval", 10*time.Second, "with --watch, the time between looks")
	cmd.Flags().IntVar(&watcher.MaxDown, "max-down", 34, "with --watch, pause while more than this `percentage` of the nodes is down")
	cmd.Flags().BoolVar(&watcher.FromCluster, "from-cluster", false,
		"with --watch, take the vCenters and the addons' login from the cluster, and follow their changes")
	cmd.Flags().DurationVar(&watcher.LoginInterval, "login-interval", phases.DefaultLoginInterval,
		"with --watch, the time between two proofs of the vCenter login")
	cmd.Flags().StringVar(&watcher.MetricsAddress, "metrics-address", "127.0.0.1:10290",
		"with --watch, the `address` at which to serve Prometheus metrics; empty for none")

	workflowCommand(cmd, phases.Recover(), func(cmd *cobra.Command, args []string, chosen phases.Workflow[*phases.RecoverRun]) error {
		if watch {
			watcher.Options = a.options()
			watcher.AllowOneDown = watcher.FromCluster && !cmd.Flags().Changed("max-down")
			if watcher.DryRun && !cmd.Flags().Changed("metrics-address") {
				watcher.MetricsAddress = "" // the port is for the real watcher beside it
			}
			defer watcher.Close()
			err := phases.Watch().Run(cmd.Context(), &watcher, nil) // its one phase never ends, so a line for it says nothing
			a.pending = watcher.Pending()
			return err
		}
		for _, name := range []string{"grace", "interval", "max-down", "from-cluster", "login-interval", "metrics-address"} {
			if cmd.Flags().Changed(name) {
				return diag.Inputf("--%s has no effect without --watch", name)
			}
		}
		if undo {
			chosen = phases.UndoRecover()
		}
		run.Options, run.Node = a.options(), args[0]
		err := execute(a, cmd, chosen, &run)
		result := run.Result()
		return reportNode(a, result, &result, err, recoverySummary(result, undo, len(chosen) == len(phases.Recover())))
	})
	cmd.MarkFlagsMutuallyExclusive("undo", "watch", "vm-deleted", "host-fenced")
	cmd.MarkFlagsMutuallyExclusive("undo", "watch", "skip-phases")
	cmd.MarkFlagsMutuallyExclusive("watch", "objects")
	return cmd
}

func recoverySummary(result phases.NodeReport, undo, allPhases bool) string {
	switch {
	case undo:
		return fmt.Sprintf("Node %s is in service.", result.Node)
	case !allPhases:
		return ""
	case len(result.Actions) > 0 && result.Actions[0].Action == "taint":
		return fmt.Sprintf("Node %s holds no volume. Once its VM is back, run: kubeadm-vsphere recover --undo %[1]s", result.Node)
	}
	return fmt.Sprintf("Node %s holds no volume.", result.Node)
}

func oneNode(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one Node, not %d", len(args))
	}
	return nil
}

func (a *app) targetFlags(cmd *cobra.Command, target *phases.TargetOptions) {
	cmd.PersistentFlags().StringVar(&target.Objects, "objects", "",
		"with --dry-run, a `file` from 'kubectl get -o json' to read in place of the cluster")
	cmd.PersistentFlags().BoolVar(&target.VMDeleted, "vm-deleted", false, "vouch that the VM no longer exists")
}

// reportNode prints how a run on one node ended. A refusal keeps the result, since that says what the VM is doing.
func reportNode[Result any](a *app, node phases.NodeReport, result *Result, err error, summary string) error {
	if err != nil && refusalOf(err) == nil {
		result = nil
	}
	return report(a, node.Findings, result, err, func(w io.Writer, _ *Result) {
		switch {
		case err != nil:
		case a.flags.dryRun:
			printActions(w, node)
		case summary != "":
			_, _ = fmt.Fprintln(w, summary)
		}
	})
}

func printActions(w io.Writer, node phases.NodeReport) {
	var rows [][]string
	for _, action := range node.Actions {
		rows = append(rows, []string{node.Node, node.VM, action.Action, action.Subject})
	}
	if len(rows) == 0 {
		rows = append(rows, []string{node.Node, node.VM, "none", ""})
	}
	term.Table(w, []string{"NODE", "VM", "ACTION", "SUBJECT"}, rows)
}
