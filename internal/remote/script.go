package remote

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// script is shell code that runs as root on a node.
//
// It travels as the first line of standard input, so that the login shell, which may be fish or csh, parses only fixed words.
// Its output lies between two marks. They tell it from what the login prints, and its exit status from that of ssh.
type script struct {
	// purpose is one word for the node's process list and sudo's log.
	purpose string
	body    string
	mark    string
}

// newScript gives the code its words as $1, $2 and so on.
func newScript(purpose, code string, words ...string) script {
	arguments := "set --"
	for _, word := range words {
		arguments += " " + quote(word)
	}
	return script{purpose: purpose, body: arguments + "\n" + code, mark: "kubeadm-vsphere-" + rand.Text()}
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// command is what ssh hands to the user's login shell.
func (s script) command(user string) string {
	command := `/bin/sh -c 'IFS= read -r line && eval "$(printf %b "$line")"' kubeadm-vsphere ` + s.purpose
	if user != "root" {
		return "sudo -n " + command
	}
	return command
}

// line is the script as that command reads it. sudo's own PATH may lack /usr/local.
func (s script) line() string {
	whole := fmt.Sprintf(`export PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"
umask 022
cd /
printf '\n%[1]s\n' >&2
printf '\n%[1]s\n'
(
%[2]s
)
printf '\n%[1]s %%d\n' $?`, s.mark, s.body)
	return strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(whole) + "\n"
}

// unframe returns what the script printed, and its exit status. ended is false if the output stops short of that.
func (s script) unframe(printed []byte) (own []byte, status int, ended bool) {
	_, rest, _ := bytes.Cut(printed, []byte("\n"+s.mark+"\n"))
	own, rest, _ = bytes.Cut(rest, []byte("\n"+s.mark+" "))
	digits, _, complete := bytes.Cut(rest, []byte("\n"))
	status, err := strconv.Atoi(string(digits))
	return own, status, complete && err == nil
}

const maxOutput = 16 << 20

var errTooMuchOutput = errors.New("the node has printed more than 16 MiB")

// boundedBuffer holds a script's output, and calls onFull if there is too much.
type boundedBuffer struct {
	data   []byte
	onFull func(error)
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > maxOutput {
		b.onFull(errTooMuchOutput)
		return 0, errTooMuchOutput
	}
	b.data = append(b.data, data...)
	return len(data), nil
}
