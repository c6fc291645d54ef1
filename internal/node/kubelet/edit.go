package kubelet

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// Without returns the command line without a flag. Each occurrence is removed from the file that holds it.
func (c *CommandLine) Without(name string) (*CommandLine, error) { return c.replace(name, "") }

// unquoted matches what means the same in a unit, in an environment file and to kubeadm.
var unquoted = regexp.MustCompile(`^[\w@+=:,./<\[\]-]*$`)

// With returns the command line with a flag set: where it is written already, or else in kubeadm-flags.env.
func (c *CommandLine) With(name, value string) (*CommandLine, error) {
	flag := Flag{Name: name, Value: value}
	if !unquoted.MatchString(flag.String()) {
		return nil, fmt.Errorf("cannot set --%s: kubeadm cannot keep the value %q, which would need quotes", name, value)
	}
	if _, present := c.Get(name); present {
		return c.replace(name, flag.String())
	}
	edited, err := c.withKubeadmFlags(flag)
	if err != nil {
		return nil, err
	}
	if got, _ := edited.Get(name); got.Value != value || len(edited.Flags) != len(c.Flags)+1 {
		return nil, fmt.Errorf("cannot set --%s: the kubelet's unit does not take its flags from %s; add the flag by hand", name, host.KubeletFlagsEnv)
	}
	return edited, nil
}

// replace puts text in place of a flag's last occurrence, and removes the others.
func (c *CommandLine) replace(name, text string) (*CommandLine, error) {
	var want, sources []string
	edits := map[string][]systemd.Edit{}
	for _, flag := range slices.Backward(c.Flags) {
		if flag.Name != name {
			want = append(want, flag.String())
			continue
		}
		if text != "" {
			want = append(want, text)
		}
		for _, argument := range flag.arguments {
			if edits[argument.Source] == nil {
				sources = append(sources, argument.Source)
			}
			edits[argument.Source], text = append(edits[argument.Source], systemd.Edit{Argument: argument, With: text}), ""
		}
	}
	slices.Reverse(want)

	files := c.files
	for _, source := range sources {
		content, err := files.ReadFile(source)
		if err != nil {
			return nil, err
		}
		files = files.with(File{Path: source, Content: systemd.Rewrite(content, edits[source])})
	}
	// The proof of an edit is to read the result as systemd would.
	edited, err := loadCommandLine(files)
	if err != nil || !slices.Equal(flagTexts(edited.Flags), want) || len(edited.Stray) > len(c.Stray) {
		return nil, fmt.Errorf("cannot change --%s without changing other flags: edit %s by hand", name, strings.Join(sources, " and "))
	}
	if edits[host.KubeletFlagsEnv] != nil {
		if tidy, err := edited.WithTidyKubeadmFlags(); err == nil {
			return tidy, nil
		}
	}
	return edited, nil
}

func flagTexts(flags []Flag) []string {
	texts := make([]string, len(flags))
	for i, flag := range flags {
		texts[i] = flag.String()
	}
	return texts
}

const kubeadmVariable = "KUBELET_KUBEADM_ARGS"

// WithTidyKubeadmFlags returns the same command line with kubeadm-flags.env in the
// one form that kubeadm reads back: a single line, no comments, and --flag=value throughout.
func (c *CommandLine) WithTidyKubeadmFlags() (*CommandLine, error) {
	edited, err := c.withKubeadmFlags()
	if err == nil && !slices.Equal(flagTexts(edited.Flags), flagTexts(c.Flags)) {
		return nil, fmt.Errorf("cannot rewrite %s without changing the kubelet's flags: edit it by hand", host.KubeletFlagsEnv)
	}
	return edited, err
}

func (c *CommandLine) withKubeadmFlags(added ...Flag) (*CommandLine, error) {
	content, err := c.files.ReadFile(host.KubeletFlagsEnv)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var flags []Flag
	var stray []systemd.Argument
	for _, variable := range systemd.ParseEnvironmentFile(host.KubeletFlagsEnv, content) {
		if variable.Name != kubeadmVariable {
			return nil, fmt.Errorf("kubeadm cannot read %s, which also sets %s: move that to the kubelet's unit", host.KubeletFlagsEnv, variable.Name)
		}
		flags, stray = parseFlags(variable.Arguments())
	}
	if len(stray) > 0 {
		return nil, fmt.Errorf("%s holds %q, which is no flag: remove it", host.KubeletFlagsEnv, stray[0].Text)
	}
	flags = append(flags, added...)
	for _, flag := range flags {
		if strings.ContainsAny(flag.Value, " \t\r\n\"'\\") {
			return nil, fmt.Errorf("kubeadm cannot read --%s in %s, whose value needs quotes: move it to %s or %s", flag.Name, host.KubeletFlagsEnv, debianEnvironment, rpmEnvironment)
		}
	}
	tidy := kubeadmVariable + `="` + strings.Join(flagTexts(flags), " ") + "\"\n"
	return loadCommandLine(c.files.with(File{Path: host.KubeletFlagsEnv, Content: []byte(tidy)}))
}

// Edits lists the files that differ from the node's, with their new content.
func (c *CommandLine) Edits() []File {
	return slices.DeleteFunc(slices.Clone(c.files.edits), func(file File) bool {
		content, err := c.files.node.ReadFile(file.Path)
		if file.Absent {
			return errors.Is(err, fs.ErrNotExist)
		}
		return err == nil && bytes.Equal(content, file.Content)
	})
}

// Write makes the edits on the node. They take effect with the next Restart.
func (c *CommandLine) Write() error {
	for _, file := range c.Edits() {
		if err := file.Write(c.files.node); err != nil {
			return err
		}
	}
	return nil
}

// Write gives the node's file this content, and keeps its mode.
func (f File) Write(node *host.Host) error {
	if f.Absent {
		return node.Remove(f.Path)
	}
	mode := fs.FileMode(0o600)
	if info, err := node.Stat(f.Path); err == nil {
		mode = info.Mode().Perm()
	}
	write := func() error { return node.WriteFile(f.Path, f.Content, mode) }
	if node.Gate.DryRun && f.Path != host.KubeletFlagsEnv {
		// Units and environment files may hold a proxy's password, so the report leaves the content out.
		return node.Gate.Do("write "+f.Path, write)
	}
	return write()
}
