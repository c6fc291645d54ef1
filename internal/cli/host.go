package cli

import "github.com/spf13/cobra"

func (a *app) hostCommand() *cobra.Command {
	return parentCommand("host", "Work on this machine's operating system",
		a.hostReportCommand(),
		a.hostPrepareCommand(),
		a.hostPullCommand(),
		a.hostUnitsCommand(),
		a.hostWatcherKubeconfigCommand(),
		a.hostCertsCommand(),
		a.hostProbeCommand(),
		a.hostBackupCommand(),
		a.hostRestoreCommand(),
		a.hostResetCommand(),
		a.hostRunCommand(),
	)
}
