package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// asker returns a.ask where a person is at the keyboard, and otherwise nil.
func (a *app) asker() func(question string, secret bool) (string, error) {
	if _, ok := a.keyboard(); !ok {
		return nil
	}
	return a.ask
}

func (a *app) keyboard() (descriptor int, ok bool) {
	file, ok := a.In.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// ask reads one line. Ctrl-C and --timeout end the wait, and leave the terminal's echo on.
func (a *app) ask(question string, secret bool) (string, error) {
	read := func() (string, error) { return a.answers.ReadString('\n') }
	descriptor, isTerminal := a.keyboard()
	if secret && isTerminal {
		state, err := term.GetState(descriptor)
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(descriptor, state) }()
		read = func() (string, error) {
			line, err := term.ReadPassword(descriptor)
			return string(line), err
		}
	}
	if a.events != nil {
		a.events.send(phases.Event{Type: questionEvent, Message: question})
	} else {
		_, _ = io.WriteString(a.progress, question)
	}
	defer a.progress.EndPrompt(isTerminal && !secret)

	var line string
	failed := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		failed <- err
	}()
	select {
	case <-a.ctx.Done():
		return "", context.Cause(a.ctx)
	case err := <-failed:
		if errors.Is(err, io.EOF) && line != "" {
			err = nil
		}
		return strings.TrimRight(line, "\r\n"), err
	}
}

// approve puts a workflow's question, after the warnings that bear on it. --yes answers any but one that needs a word typed.
func (a *app) approve(question phases.Question) error {
	if a.flags.yes && question.Word == "" {
		return nil
	}
	if err := printFindings(a.Err, question.Warnings[a.shown:]); err != nil {
		return err
	}
	if question.Word != "" {
		return a.confirmTyped(question.Text, question.Word)
	}
	return a.confirm(question.Text)
}

func (a *app) confirm(question string) error {
	answer, err := a.ask(question+" [y/N] ", false)
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case errors.Is(err, io.EOF):
		return diag.Inputf("there is nobody to ask, so nothing was changed; pass --yes to go ahead")
	case err == nil && answer != "y" && answer != "yes":
		return errors.New("not confirmed, so nothing was changed")
	}
	return err
}

func (a *app) confirmTyped(question, word string) error {
	answer, err := a.ask(fmt.Sprintf("%s\nType %s to confirm: ", question, word), false)
	switch {
	case errors.Is(err, io.EOF):
		return diag.Inputf("nothing was changed: this needs %s typed on standard input", word)
	case err == nil && strings.TrimSpace(answer) != word:
		return fmt.Errorf("that was not %s, so nothing was changed", word)
	}
	return err
}
