package cli

import "github.com/spf13/cobra"

func (a *app) hostCommand() *cobra.Command {
	return parentCommand("host", "Work on this machine's operating system",
		a.hostPrepareCommand(),
		a.hostProbeCommand(),
		a.hostRunCommand(),
	)
}
