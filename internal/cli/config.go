package cli

import "github.com/spf13/cobra"

func (a *app) configCommand() *cobra.Command {
	return parentCommand("config", "Write a cluster.yaml, or print its schema",
		a.configInitCommand(), a.configImportCommand(), a.configSchemaCommand())
}
