package kubelet

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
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
		return nil, diag.WithFix(
			fmt.Errorf("cannot set --%s: the kubelet's unit does not take its flags from %s", name, host.KubeletFlagsEnv),
			"add the flag by hand")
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
			edits[argument.Source] = append(edits[argument.Source], systemd.Edit{Argument: argument, With: text})
			text = ""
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
		return nil, diag.WithFix(fmt.Errorf("cannot change --%s without changing other flags", name),
			"edit "+strings.Join(sources, " and ")+" by hand")
	}
	if edits[host.KubeletFlagsEnv] != nil {
		if tidy, err := edited.WithTidyKubeadmFlags(); err == nil {
			return tidy, nil
		}
	}
	return edited, nil
}

func flagTexts(flags []Flag) (texts []string) {
	for _, flag := range flags {
		texts = append(texts, flag.String())
	}
	return texts
}

const kubeadmVariable = "KUBELET_KUBEADM_ARGS"

// WithTidyKubeadmFlags returns the same command line with kubeadm-flags.env in the
// one form that kubeadm reads back: a single line, no comments, and --flag=value throughout.
func (c *CommandLine) WithTidyKubeadmFlags() (*CommandLine, error) {
	edited, err := c.withKubeadmFlags()
	if err == nil && !slices.Equal(flagTexts(edited.Flags), flagTexts(c.Flags)) {
		return nil, diag.WithFix(fmt.Errorf("cannot rewrite %s without changing the kubelet's flags", host.KubeletFlagsEnv), "edit it by hand")
	}
	return edited, err
}

// WithKubeadmFlag returns the command line with kubeadm-flags.env giving a flag those values, or none. Other files stay as they are.
func (c *CommandLine) WithKubeadmFlag(name string, values ...string) (*CommandLine, error) {
	flags, err := c.readKubeadmFlags()
	if err != nil {
		return nil, err
	}
	flags = slices.DeleteFunc(flags, func(flag Flag) bool { return flag.Name == name })
	for _, value := range values {
		flags = append(flags, Flag{Name: name, Value: value})
	}
	edited, err := c.writeKubeadmFlags(flags)
	if err == nil && !slices.Equal(edited.KubeadmValues(name), values) {
		return nil, diag.WithFix(fmt.Errorf("cannot set --%s: the kubelet's unit does not take its flags from %s", name, host.KubeletFlagsEnv),
			"let it use $"+kubeadmVariable+" of that file, as the unit of kubeadm's packages does")
	}
	return edited, err
}

// KubeadmValues lists the values that the kubelet gets for a flag from kubeadm-flags.env.
func (c *CommandLine) KubeadmValues(name string) []string {
	return Values(lists.Filter(c.Flags, func(flag Flag) bool { return flag.Source == host.KubeletFlagsEnv }), name)
}

func (c *CommandLine) withKubeadmFlags(added ...Flag) (*CommandLine, error) {
	flags, err := c.readKubeadmFlags()
	if err != nil {
		return nil, err
	}
	return c.writeKubeadmFlags(append(flags, added...))
}

func (c *CommandLine) readKubeadmFlags() ([]Flag, error) {
	content, err := c.files.ReadFile(host.KubeletFlagsEnv)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var flags []Flag
	var stray []systemd.Argument
	for _, variable := range systemd.ParseEnvironmentFile(host.KubeletFlagsEnv, content) {
		if variable.Name != kubeadmVariable {
			return nil, diag.WithFix(fmt.Errorf("kubeadm cannot read %s, which also sets %s", host.KubeletFlagsEnv, variable.Name),
				"move that to the kubelet's unit")
		}
		flags, stray = parseFlags(variable.Arguments())
	}
	if len(stray) > 0 {
		return nil, diag.WithFix(fmt.Errorf("%s holds %q, which is no flag", host.KubeletFlagsEnv, stray[0].Text), "remove it")
	}
	return flags, nil
}

func (c *CommandLine) writeKubeadmFlags(flags []Flag) (*CommandLine, error) {
	for _, flag := range flags {
		if strings.ContainsAny(flag.Value, " \t\r\n\"'\\") {
			return nil, diag.WithFix(fmt.Errorf("kubeadm cannot read --%s in %s, whose value needs quotes", flag.Name, host.KubeletFlagsEnv),
				"move it to "+debianEnvironment+" or "+rpmEnvironment)
		}
	}
	return c.AfterKubeadm(flags)
}

// KubeadmFlags lists the flags that systemd reads in kubeadm-flags.env, whether or not the unit uses them.
func KubeadmFlags(content []byte) (flags []Flag) {
	for _, variable := range systemd.ParseEnvironmentFile(host.KubeletFlagsEnv, content) {
		if variable.Name == kubeadmVariable {
			flags, _ = parseFlags(variable.Arguments())
		}
	}
	return flags
}

// AfterKubeadm returns the command line as it would be once kubeadm has written its file with those flags.
func (c *CommandLine) AfterKubeadm(flags []Flag) (*CommandLine, error) {
	text := kubeadmVariable + `="` + strings.Join(flagTexts(flags), " ") + "\"\n"
	return loadCommandLine(c.files.with(File{Path: host.KubeletFlagsEnv, Content: []byte(text)}))
}

// Edits lists the files that differ from the node's, with their new content.
func (c *CommandLine) Edits() []File {
	return slices.DeleteFunc(slices.Clone(c.files.edits), func(file File) bool {
		written, _ := file.IsOn(c.files.node)
		return written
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
	isSecret := func(flag Flag) bool { return redact.IsSecret(flag.Name, flag.Value) }
	if f.Path == host.KubeletFlagsEnv && !slices.ContainsFunc(KubeadmFlags(f.Content), isSecret) {
		return node.WriteFile(f.Path, f.Content, mode)
	}
	// Units and environment files may hold a proxy's password.
	return node.WriteUnprinted(f.Path, f.Content, mode)
}
