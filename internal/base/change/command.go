package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// Command is a program to run. Its arguments are printed, so they must hold no secret.
type Command struct {
	Name string
	Args []string
	// Env replaces the environment unless it is nil.
	Env   []string
	Stdin io.Reader
	// Output receives standard output and standard error. Without it, an error quotes their end.
	Output io.Writer
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// String is the command as one would type it into a shell.
func (c Command) String() string {
	words := append([]string{c.Name}, c.Args...)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// timeToStop is how long a command may take to heed SIGTERM, and what it started to let go of its output.
var timeToStop = 10 * time.Second

// Run runs a command that changes something. When ctx ends, it is asked to stop and then killed.
func (g *Gate) Run(ctx context.Context, command Command) error {
	return g.Do("run "+command.String(), func() error {
		var captured bytes.Buffer
		output := command.Output
		if output == nil {
			output = &captured
		}
		cmd := exec.CommandContext(ctx, command.Name, command.Args...)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Env, command.Stdin, output, output
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = timeToStop

		err := cmd.Run()
		switch said := lastLines(captured.String()); {
		case err == nil, errors.Is(err, exec.ErrWaitDelay): // it succeeded, and left a daemon running
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case said != "":
			return fmt.Errorf("%w: %s", err, said)
		}
		return err
	})
}

func lastLines(text string) string {
	const most = 10
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-most):], "\n")
}
