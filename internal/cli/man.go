package cli

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// manCommand is for packaging, so it is hidden.
func (a *app) manCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man FOLDER",
		Short:  "Write the man pages",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			gate := &change.Gate{DryRun: a.flags.dryRun, Report: a.prose()}
			for _, command := range documented(cmd.Root()) {
				var page bytes.Buffer
				if err := doc.GenMan(command, &doc.GenManHeader{Section: "1", Source: "kubeadm-vsphere " + programVersion()}, &page); err != nil {
					return err
				}
				name := strings.ReplaceAll(command.CommandPath(), " ", "-") + ".1"
				if err := gate.WriteFile(filepath.Join(args[0], name), page.Bytes(), 0o644); err != nil {
					return err
				}
			}
			a.pending = gate.Pending()
			return nil
		},
	}
}

// documented lists a command and all below it that the help shows.
func documented(command *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{command}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			commands = append(commands, documented(child)...)
		}
	}
	return commands
}
