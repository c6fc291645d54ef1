package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) recoverCommand() *cobra.Command {
	var (
		run         phases.RecoverRun
		watcher     recovery.Watcher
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

	workflowCommand(cmd, phases.Recover(), func(cmd *cobra.Command, args []string, chosen phases.Workflow[*phases.RecoverRun]) error {
		if watch {
			return a.watchNodes(cmd.Context(), &watcher)
		}
		for _, name := range []string{"grace", "interval", "max-down"} {
			if cmd.Flags().Changed(name) {
				return input.Errorf("--%s has no effect without --watch", name)
			}
		}
		if undo {
			chosen = phases.UndoRecover()
		}
		a.aim(&run.TargetOptions, args[0])
		defer run.Close()
		err := chosen.Run(cmd.Context(), &run, a.progress)
		result := run.Result()
		return reportNode(a, err, result, result, recoverySummary(result, undo, len(chosen) == len(phases.Recover())))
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

func (a *app) watchNodes(ctx context.Context, watcher *recovery.Watcher) error {
	switch {
	case watcher.Grace < 0 || watcher.Interval < time.Second:
		return input.Errorf("--grace must not be negative, and --interval must be at least 1s")
	case watcher.MaxDown < 1 || watcher.MaxDown > 100:
		return input.Errorf("--max-down %d is no percentage from 1 to 100", watcher.MaxDown)
	}
	cluster, err := a.source().Cluster()
	if err != nil {
		return err
	}
	if watcher.Client, err = a.connect(ctx, cluster); err != nil {
		return err
	}
	sessions, err := a.source().Open(ctx, cluster)
	if err == nil {
		defer sessions.Close()
		watcher.Finder, watcher.Gate, watcher.Progress = sessions, a.gate(), a.progress
		err = watcher.Run(ctx)
	}
	// As a finding it gives the exit status after which the systemd unit does not start again.
	if rejected, ok := errors.AsType[*vcenter.RejectedError](err); ok {
		return bootstrap.Findings{checks.CredentialsRejected.Finding(rejected.Server,
			"vCenter rejects the login of "+rejected.User+"; another try could lock the account", "correct the password and start the watcher again")}.Err()
	}
	if err != nil {
		return err
	}
	return report(a, nil, struct{}{}, nil)
}

func oneNode(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one Node, not %d", len(args))
	}
	return nil
}

func (a *app) targetFlags(cmd *cobra.Command, target *phases.TargetOptions) {
	cmd.PersistentFlags().StringVar(&target.Objects, "objects", "", "with --dry-run, a `file` from 'kubectl get -o yaml' to read in place of the cluster")
	cmd.PersistentFlags().BoolVar(&target.VMDeleted, "vm-deleted", false, "vouch that the VM no longer exists")
}

func (a *app) aim(target *phases.TargetOptions, node string) {
	target.Options, target.Node, target.Confirm, target.ConfirmTyped = a.options(), node, a.confirm, a.confirmTyped
}

// reportNode prints how a run on one node ended. A refusal keeps the fields, since they say what the VM is doing.
func reportNode[Fields any](a *app, err error, result phases.NodeReport, fields Fields, summary string) error {
	if refusal, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		return report(a, refusal.Findings, fields, nil)
	} else if err != nil {
		return err
	}
	return report(a, result.Findings, fields, func(w io.Writer) {
		if !a.flags.dryRun {
			if summary != "" {
				_, _ = fmt.Fprintln(w, summary)
			}
			return
		}
		var rows [][]string
		for _, action := range result.Actions {
			rows = append(rows, []string{result.Node, result.VM, action.Action, action.Subject})
		}
		if len(rows) == 0 {
			rows = append(rows, []string{result.Node, result.VM, "none", ""})
		}
		term.Table(w, []string{"NODE", "VM", "ACTION", "SUBJECT"}, rows)
	})
}
