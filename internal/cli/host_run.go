package cli

import (
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote/serve"
)

// passedStatus is the exit status of a command that has reported for itself.
type passedStatus int

func (s passedStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func (a *app) hostRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "run -- COMMAND...",
		Short:  "Run a command that has come over SSH, with its files on standard input",
		Hidden: true,
		Args:   cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			command, _, _ := cmd.Root().Find(args) // what is no command is reported when it runs
			name := strings.TrimPrefix(command.CommandPath(), cmd.Root().Name()+" ")
			session := serve.Session{Name: name, In: a.In, Err: a.Err, Progress: a.progress}
			if a.events != nil {
				session.Err = a.events.out // the command makes events of its own
			}
			status, err := session.Run(cmd.Context(), func(ctx context.Context, stderr io.Writer) int {
				streams := Streams{In: strings.NewReader(""), Out: a.Out, Err: stderr}
				return Run(ctx, streams, append([]string{"--output=json", "--progress=json"}, args...))
			})
			if err != nil {
				return err
			}
			a.reported = true
			return passedStatus(status)
		},
	}
}
