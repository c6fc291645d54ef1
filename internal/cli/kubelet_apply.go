package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (a *app) kubeletApplyCommand() *cobra.Command {
	var root, file string
	var options reconfig.Options
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Change this node's kubelet, prove it, and undo it if it fails",
		Long: `Merges FILE into this node's own drop-in, 90-local.conf. It restarts the kubelet, waits
until it has stayed healthy, and reads every changed value back from /configz. If a
step fails, or the command is killed, or the node reboots, the change is undone.

FILE is a KubeletConfiguration in YAML or JSON, with only the fields to change, or an
edited dump of /configz, of which only what differs from the running values is taken.
A field that is null is taken out of the drop-in again.`,
		Example: `  echo 'maxPods: 200' | kubeadm-vsphere kubelet apply -f -
  kubeadm-vsphere kubelet apply -f webhook.yaml --move-flag
  kubeadm-vsphere kubelet apply -f configz.json --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := a.readKubeletRequest(file)
			if err != nil {
				return err
			}
			return a.changeKubelet(cmd.Context(), root, func(_ *host.Host, before reconfig.Situation) (*reconfig.Plan, error) {
				return reconfig.PlanLocal(before, request, options)
			})
		},
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "the `file` with the change; - for standard input")
	cmd.Flags().BoolVar(&options.MoveFlags, "move-flag", false, "remove the flags that set the same fields, as part of the change")
	kubeletChangeFlags(cmd, &root, &options)
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

func (a *app) kubeletRollbackCommand() *cobra.Command {
	var root string
	var interrupted bool
	var options reconfig.Options
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Undo the last kubelet apply on this node",
		Long: `Puts back the files that the last 'kubelet apply' changed, moved flags included, and
proves the result in the same way. Run it again to go further back, up to ten changes.
If a change was cut off and is not undone yet, it undoes that one.`,
		Example: "  kubeadm-vsphere kubelet rollback --dry-run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := a.openNode(root)
			if err != nil {
				return err
			}
			if interrupted {
				return a.reportUndone(a.kubeletTrial(node).Guard(cmd.Context()))
			}
			if len(reconfig.Interrupted(node)) > 0 {
				unlock, undone, err := a.kubeletTrial(node).Lock(cmd.Context(), "kubelet rollback")
				if err != nil {
					return err
				}
				defer unlock()
				return a.reportUndone(undone, nil)
			}
			return a.changeKubelet(cmd.Context(), root, func(node *host.Host, before reconfig.Situation) (*reconfig.Plan, error) {
				return reconfig.PlanRollback(node, before, options)
			})
		},
	}
	cmd.Flags().BoolVar(&interrupted, "interrupted", false, "undo only a change that was cut off; wait for one that is under way")
	kubeletChangeFlags(cmd, &root, &options)
	return cmd
}

func kubeletChangeFlags(cmd *cobra.Command, root *string, options *reconfig.Options) {
	cmd.Flags().StringVar(root, "root", "", "work on a copy of a node's files in this `folder`, and restart nothing")
	cmd.Flags().BoolVar(&options.Drained, "drained", false, "the node is drained: discard the CPU and memory managers' state where the change needs it")
}

func (a *app) readKubeletRequest(file string) (*reconfig.Request, error) {
	read := input.ReadFile
	if file == "-" {
		file, read = "standard input", func(name string) ([]byte, error) { return input.Read(name, a.answers) }
	}
	data, err := read(file)
	if err != nil {
		return nil, err
	}
	return reconfig.ParseRequest(file, data)
}

func (a *app) kubeletTrial(node *host.Host) reconfig.Trial {
	return reconfig.Trial{Service: kubelet.Service{Node: node}, Progress: a.progress}
}

func (a *app) reportUndone(undone bool, err error) error {
	if err != nil {
		return err
	}
	return report(a, nil, struct {
		Undone bool `json:"undone"`
	}{undone}, func(w io.Writer) {
		if !undone {
			_, _ = fmt.Fprintln(w, "No change was cut off.")
		} else if !a.flags.dryRun {
			_, _ = fmt.Fprintln(w, "The change that was cut off is undone.")
		}
	})
}

// kubeletChange is the result of apply and rollback.
type kubeletChange struct {
	*reconfig.Plan
	reconfig.Outcome
}

func (a *app) changeKubelet(ctx context.Context, root string, makePlan func(*host.Host, reconfig.Situation) (*reconfig.Plan, error)) error {
	node, err := a.openNode(root)
	if err != nil {
		return err
	}
	trial := a.kubeletTrial(node)
	unlock, _, err := trial.Lock(ctx, "kubelet apply or rollback")
	if err != nil {
		return err
	}
	defer unlock()
	before, err := a.surveyKubelet(ctx, trial)
	if err != nil {
		return err
	}
	plan, err := makePlan(node, before)
	if err != nil {
		return err
	}
	findings := plan.Findings.Ignore(a.flags.ignoreChecks)
	if err := findings.Err(); err != nil {
		return err
	}

	printKubeletPlan(a.prose(), plan)
	if !a.structured() {
		// Warnings come before the restart that they are about.
		if err := printFindings(a.Out, findings); err != nil {
			return err
		}
		findings = nil
	}
	outcome, err := trial.Run(ctx, plan)
	if err != nil {
		return err
	}
	return report(a, append(findings, outcome.Findings...), kubeletChange{plan, outcome}, func(w io.Writer) {
		switch {
		case a.flags.dryRun:
		case slices.ContainsFunc(plan.Findings, func(f bootstrap.Finding) bool { return f.Check == checks.KubeletSettingHidden.ID }):
			_, _ = fmt.Fprintln(w, "The drop-in is written, but what is hidden is not in effect.")
		case outcome.ReadBack && plan.Restart:
			_, _ = fmt.Fprintln(w, "The kubelet is healthy and reports the new values.")
		case outcome.ReadBack:
			_, _ = fmt.Fprintln(w, "The kubelet reports these values already, and was not restarted.")
		case plan.Restart && node.Live():
			_, _ = fmt.Fprintln(w, "The kubelet is healthy with the change.")
		}
	})
}

// surveyKubelet takes the release from cluster.yaml where a copy cannot tell it.
func (a *app) surveyKubelet(ctx context.Context, trial reconfig.Trial) (reconfig.Situation, error) {
	before, err := reconfig.Survey(ctx, trial.Service)
	if trial.Node.Live() {
		return before, err
	}
	if errors.Is(err, kubelet.ErrNoUnit) {
		return before, input.Problems{{File: trial.Node.Root, Message: "holds none of the kubelet's files", Fix: "give --root the folder that holds the copy of a node's etc and var"}}
	} else if err != nil {
		return before, err
	}
	cluster, err := a.source().OptionalCluster()
	if cluster != nil {
		before.Config, err = before.Config.CommandLine.ForRelease(cluster.Minor()).Config()
	}
	return before, err
}

func printKubeletPlan(w io.Writer, plan *reconfig.Plan) {
	var text strings.Builder
	var rows [][]string
	for _, difference := range plan.Differences {
		rows = append(rows, []string{difference.Name, difference.From.String(), difference.To.String()})
	}
	if len(rows) > 0 {
		term.Table(&text, []string{"SETTING", "FROM", "TO"}, rows)
	} else {
		text.WriteString("No setting changes its value.\n")
	}
	if len(plan.MovedFlags) > 0 {
		text.WriteString("Flags to remove: " + strings.Join(plan.MovedFlags, ", ") + "\n")
	}
	_, _ = io.WriteString(w, text.String())
}
