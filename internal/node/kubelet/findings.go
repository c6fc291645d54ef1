package kubelet

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// Findings reports all that someone wrote in vain, and all that keeps the kubelet from starting.
func (c *Config) Findings() bootstrap.Findings {
	line := c.CommandLine
	return slices.Concat(line.faults(), c.faults, c.unreadDropIns(), c.hiddenByFlags(), line.overriddenVariables(), line.unreadVariables(),
		c.otherCgroupDriver())
}

func (c *Config) otherCgroupDriver() bootstrap.Findings {
	driver := c.Settings[cri.CgroupDriverField]
	if driver.Source == DefaultSource && c.File.Path != "" && c.File.Fields == nil {
		return nil // the file that would set it could not be read
	}
	return cri.CheckCgroupDriver(c.CommandLine.files.node, c.Get("containerRuntimeEndpoint").Text(), driver.Value.Text())
}

func (c *CommandLine) faults() (findings bootstrap.Findings) {
	if c.Assumed {
		findings = append(findings, checks.NotChecked.Finding(Unit, "is not in the copy, so the unit of kubeadm's packages is assumed", ""))
	}
	for _, file := range c.service.MissingFiles {
		findings = append(findings, checks.KubeletCannotStart.Finding(file,
			"does not exist, and the kubelet's unit requires it as an EnvironmentFile", "make the file, or put a - before its name in the unit"))
	}
	var stray bootstrap.Findings
	for _, word := range c.Stray {
		stray = append(stray, checks.KubeletCannotStart.Finding(word.Source,
			fmt.Sprintf("passes %q, which is no flag, so the kubelet does not start", word.Text),
			"write each flag as --name=value, and put comments on lines of their own"))
	}
	return append(findings, FirstOfEachSubject(stray)...)
}

// FirstOfEachSubject drops the findings whose subject an earlier one has.
func FirstOfEachSubject(findings bootstrap.Findings) (first bootstrap.Findings) {
	for _, finding := range findings {
		if !slices.ContainsFunc(first, func(f bootstrap.Finding) bool { return f.Subject == finding.Subject }) {
			first = append(first, finding)
		}
	}
	return first
}

// unreadDropIns reports this tool's drop-ins, if the kubelet does not look there.
func (c *Config) unreadDropIns() bootstrap.Findings {
	flag, _ := c.CommandLine.Get("config-dir")
	var unread []string
	_ = c.walk(host.DropInDir, func(name string) error { // no folder, no drop-ins
		if path.Ext(name) == ".conf" && !slices.ContainsFunc(c.DropIns, func(l Layer) bool { return c.sameFile(l.Path, name) }) {
			unread = append(unread, name)
		}
		return nil
	})
	if len(unread) == 0 || slices.ContainsFunc(c.faults, func(f bootstrap.Finding) bool { return f.Subject == "--config-dir" }) {
		return nil
	}
	cause, fix := "is not among the kubelet's flags", ConfigDirFix
	if flag.Value != "" {
		cause = fmt.Sprintf("names %s in %s", flag.Value, flag.Source)
		fix = fmt.Sprintf("move those drop-ins to %s, set --config-dir=%[1]s in %s, and restart the kubelet", host.DropInDir, flag.Source)
	}
	return bootstrap.Findings{checks.KubeletConfigDirUnused.Finding("--config-dir",
		cause+", so the kubelet never reads "+term.List(unread), fix)}
}

// ConfigDirFix says how to make a kubelet read drop-ins.
const ConfigDirFix = "make the folder " + host.DropInDir + ", add --config-dir=" + host.DropInDir +
	" to " + host.KubeletFlagsEnv + ", and restart the kubelet"

func (c *Config) sameFile(a, b string) bool {
	node := c.CommandLine.files.node
	localA, errA := node.Resolve(a)
	localB, errB := node.Resolve(b)
	return errA == nil && errB == nil && localA == localB
}

// hiddenByFlags reports each flag that overrules what a file says.
// A drop-in over the file is the way to change it, and no finding.
func (c *Config) hiddenByFlags() (findings bootstrap.Findings) {
	for _, setting := range c.Settings.Sorted() {
		i := slices.IndexFunc(setting.Hides, func(o Origin) bool { return o.Flag == "" })
		if setting.Flag == "" || len(setting.Hides) == 0 {
			continue
		}
		if i < 0 || setting.Hides[i].Value.Same(setting.Value) {
			i = 0 // the same flag, given earlier
		}
		hidden, subject := setting.Hides[i], FlagScope(setting.Name)
		if hidden.Value.Same(setting.Value) {
			continue
		}
		message := fmt.Sprintf("is %s by %s in %s, which hides %s in %s",
			Shown(setting.Name, setting.Value), setting.Flag, setting.Source, Shown(setting.Name, hidden.Value), hidden.Source)
		if subject != setting.Name {
			message = fmt.Sprintf("is replaced whole by %s in %s, which hides %s in %s",
				setting.Flag, setting.Source, setting.Name, hidden.Source)
		}
		fix := fmt.Sprintf("remove %s from %s, or let `kubeadm-vsphere kubelet apply --move-flag` do it", setting.Flag, setting.Source)
		if hidden.Flag != "" {
			fix = "keep one of the two"
		}
		findings = append(findings, checks.KubeletSettingHidden.Finding(subject, message, fix))
	}
	return FirstOfEachSubject(findings)
}

// overriddenVariables reports flags that are lost because an environment file sets their variable again.
func (c *CommandLine) overriddenVariables() (findings bootstrap.Findings) {
	for _, name := range c.service.Used {
		winner, _ := c.service.Variable(name)
		if !winner.InEnvironmentFile {
			continue
		}
		var lost []string
		for _, variable := range c.service.Assignments {
			if flags := c.lostFlags(variable); variable.Name == name && len(flags) > 0 {
				lost = append(lost, strings.Join(flags, ", ")+" in "+variable.Source)
			}
		}
		if len(lost) > 0 {
			findings = append(findings, checks.KubeletSettingHidden.Finding(name,
				fmt.Sprintf("is set last by %s, so the kubelet never gets %s", winner.Source, strings.Join(lost, "; ")),
				fmt.Sprintf("set it once, in %s: an EnvironmentFile overrides Environment= and earlier lines, even with an empty value",
					winner.Source)))
		}
	}
	return findings
}

// lostFlags names the flags in an assignment that do not reach the kubelet.
func (c *CommandLine) lostFlags(variable systemd.Variable) (lost []string) {
	flags, _ := parseFlags(variable.Arguments())
	given := flagTexts(c.Flags)
	for _, flag := range flags {
		if !slices.Contains(given, flag.String()) {
			lost = append(lost, "--"+flag.Name)
		}
	}
	return lost
}

// unreadVariables reports flags in a file that the unit does not name,
// on a line that systemd rejects, or in a variable that ExecStart does not use.
func (c *CommandLine) unreadVariables() (findings bootstrap.Findings) {
	report := func(variable systemd.Variable, why, fix string) {
		if lost := c.lostFlags(variable); len(lost) > 0 {
			findings = append(findings, checks.KubeletFileUnread.Finding(variable.Source,
				why+", so the kubelet never gets "+strings.Join(lost, ", "), fix))
		}
	}
	for _, file := range []string{host.KubeletFlagsEnv, debianEnvironment, rpmEnvironment} {
		if content, err := c.files.ReadFile(file); err == nil && !slices.Contains(c.service.EnvironmentFiles, file) {
			for _, variable := range systemd.ParseEnvironmentFile(file, content) {
				report(variable, "is no EnvironmentFile of the kubelet's unit",
					"move the flags to a file that `systemctl cat kubelet` names")
			}
		}
	}
	for _, name := range c.service.Sectionless {
		findings = append(findings, checks.KubeletFileUnread.Finding(name,
			"has a setting before any section, where systemd passes over it", "start the file with the line [Service]"))
	}
	for _, variable := range c.service.Assignments {
		switch {
		case strings.HasPrefix(variable.Name, "--"):
			name, _, _ := strings.Cut(variable.Name, " ")
			findings = append(findings, checks.KubeletFileUnread.Finding(variable.Source,
				"has "+name+" outside any variable, so the kubelet never gets it",
				"put the variable's whole assignment in double quotes, on one line"))
		case !variable.Valid():
			report(variable, fmt.Sprintf("sets %q, which systemd does not take for a variable's name", variable.Name),
				"write NAME=value, without export")
		case !slices.Contains(c.service.Used, variable.Name):
			report(variable, "sets "+variable.Name+", which ExecStart does not use",
				"move the flags to a variable that `systemctl cat kubelet` shows in ExecStart")
		}
	}
	return findings
}
