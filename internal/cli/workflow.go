package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// hasPhases is the annotation of a command whose user can choose its phases.
const hasPhases = "phases"

// workflowCommand gives a command kubeadm's habits: its phases in the help text,
// --skip-phases, and `phase NAME`. run gets the chosen phases. The command's own
// flags must be persistent ones, so that `phase NAME` has them too.
func workflowCommand[R any](
	cmd *cobra.Command, workflow phases.Workflow[R], run func(cmd *cobra.Command, args []string, chosen phases.Workflow[R]) error,
) *cobra.Command {
	cmd.Annotations = map[string]string{hasPhases: "true"}
	var skipped []string
	cmd.Flags().StringSliceVar(&skipped, "skip-phases", nil, "`phases` to leave out")
	_ = cmd.RegisterFlagCompletionFunc("skip-phases", cobra.FixedCompletions(workflow.Names(), cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chosen, err := workflow.Skip(skipped...)
		if err != nil {
			return err
		}
		return run(cmd, args, chosen)
	}

	var list strings.Builder
	for _, phase := range workflow {
		fmt.Fprintf(&list, "\n  %-16s %s", phase.Name, phase.Summary)
	}
	cmd.Long += "\n\nPhases:" + list.String()

	_, operands, _ := strings.Cut(cmd.Use, " ")
	cmd.AddCommand(&cobra.Command{
		Use:         strings.TrimSpace("phase NAME " + operands),
		Short:       "Run one phase of " + cmd.Name() + ", or list them",
		Long:        "Runs one phase, after the read-only ones that it depends on.\n\nPhases:" + list.String(),
		Annotations: cmd.Annotations,
		ValidArgs:   workflow.Names(),
		Args: func(one *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.Args == nil {
				return nil
			}
			return cmd.Args(one, args[1:])
		},
		RunE: func(one *cobra.Command, args []string) error {
			if len(args) == 0 {
				return one.Help()
			}
			chosen, err := workflow.Only(args[0])
			if err != nil {
				return err
			}
			return run(one, args[1:], chosen)
		},
	})
	return cmd
}

// splitAtDash separates a command's own arguments from those after --, which are another program's.
func splitAtDash(cmd *cobra.Command, args []string) (own, passed []string) {
	if cmd.ArgsLenAtDash() < 0 {
		return args, nil
	}
	// Counted from the end, because `phase NAME` has taken one from the start.
	at := max(0, len(args)-(cmd.Flags().NArg()-cmd.ArgsLenAtDash()))
	return args[:at], args[at:]
}
