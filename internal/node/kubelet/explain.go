package kubelet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// Explanation says where each of a kubelet's settings comes from.
type Explanation struct {
	// Settings holds each map twice: whole, and entry by entry, since entries can come from different files.
	Settings []Setting
	// ReadBack says that the settings hold what the running kubelet reports.
	ReadBack bool
	Findings bootstrap.Findings
}

// Explain describes a node's kubelet. only is a field, a group of fields or a flag; empty means all.
func (s Service) Explain(ctx context.Context, only string) (*Explanation, error) {
	config, err := s.Load(ctx)
	if err != nil && s.Host.Live() { // the files can be explained even if the program does not run
		config, err = Load(s.Host)
	}
	if errors.Is(err, ErrNoUnit) && !s.Host.Live() {
		unchecked := checks.NotChecked.Finding(Unit, "is not in the copy, and neither are kubeadm's files for it", "")
		return &Explanation{Settings: []Setting{}, Findings: bootstrap.Findings{unchecked}}, nil
	} else if err != nil {
		return nil, err
	}
	if only, err = config.settingName(only); err != nil {
		return nil, err
	}
	explanation := &Explanation{Findings: append(config.Findings(), config.dependsOnRelease()...)}
	settings := maps.Clone(config.Settings)
	if s.Host.Live() {
		running := s.Observe(ctx, config)
		explanation.ReadBack = running.Unread == nil
		if explanation.ReadBack {
			settings.addRunning(running.Fields)
		} else {
			explanation.Findings = append(explanation.Findings, checks.NotChecked.Finding("/configz",
				"the running values are not shown: "+running.Unread.Error(), FixFor(running.Unread)))
		}
		explanation.Findings = append(explanation.Findings, config.PendingRestart(running)...)
	}
	settings.addWholeMaps()

	if only != "" {
		maps.DeleteFunc(settings, func(name string, _ Setting) bool { return !Within(name, only) })
		explanation.Findings = slices.DeleteFunc(explanation.Findings, func(f bootstrap.Finding) bool {
			return f.Check == checks.KubeletSettingHidden.ID && !Within(f.Subject, only) && !Within(only, f.Subject) &&
				!slices.Contains(config.CommandLine.service.Used, f.Subject)
		})
		if len(settings) == 0 {
			settings.set(only, Origin{Value: Null, Source: DefaultSource})
		}
	}
	for _, setting := range settings.Sorted() {
		explanation.Settings = append(explanation.Settings, setting.shown())
	}
	return explanation, nil
}

// FixFor says what to do about an error from Configz.
func FixFor(unread error) string {
	if errors.Is(unread, ErrConfigzClosed) {
		return ConfigzFix
	}
	return "see `journalctl -u kubelet`; only root can read the node's credential"
}

// settingName turns what a person asks about into the name of a setting.
func (c *Config) settingName(asked string) (string, error) {
	flag := strings.ReplaceAll(strings.TrimLeft(asked, "-"), "_", "-")
	_, given := c.CommandLine.Get(flag)
	switch _, isField := schema()[MapOf(asked)]; {
	case asked == "" || isField:
		return asked, nil
	case flagFields[flag] != "":
		return flagFields[flag], nil
	case given || strings.HasPrefix(asked, "--") || slices.Contains(identityFlags, flag):
		return "--" + flag, nil
	}
	return "", diag.Problems{{
		Field:   asked,
		Message: "is neither a field of KubeletConfiguration nor one of this kubelet's flags",
		Fix:     SuggestField(asked),
	}}
}

// identityFlags have no field, and are worth asking about where they are not given.
var identityFlags = []string{"cloud-provider", "config-dir", "hostname-override", "node-ip", "node-labels"}

func (s Settings) addRunning(running Fields) {
	for name, value := range running {
		if setting, known := s[name]; leftToKubelet(name, setting.Value) {
			s[name] = Setting{Name: name, Origin: Origin{Value: value, Source: DefaultSource}}
		} else if !known && !value.isZero() {
			s.set(name, Origin{Value: Null, Source: DefaultSource})
		}
	}
	for name, setting := range s {
		if strings.HasPrefix(name, "--") {
			continue
		}
		// /configz leaves out what is zero.
		leftOut := Null
		if setting.Value.isZero() {
			leftOut = setting.Value
		}
		setting.Running = cmp.Or(running[name], leftOut)
		s[name] = setting
	}
}

// addWholeMaps adds a setting for each map. Its source is that of the strongest entry.
func (s Settings) addWholeMaps() {
	entries := map[string][]Setting{}
	for _, setting := range s.Sorted() {
		if name := MapOf(setting.Name); name != setting.Name {
			entries[name] = append(entries[name], setting)
		}
	}
	for name, list := range entries {
		values, running, hidden := Fields{}, Fields{}, map[string]Fields{}
		whole := Setting{Name: name, Origin: slices.MaxFunc(list, func(a, b Setting) int { return a.strength - b.strength }).Origin}
		for _, entry := range list {
			values[entry.Name], running[entry.Name] = entry.Value, entry.Running
			for _, origin := range entry.Hides {
				if hidden[origin.Source] == nil {
					hidden[origin.Source], whole.Hides = Fields{}, append(whole.Hides, origin)
				}
				hidden[origin.Source][entry.Name] = origin.Value
			}
		}
		asObject := func(fields Fields) Value {
			maps.DeleteFunc(fields, func(_ string, v Value) bool { return v.Unset() })
			return fields.object(name)
		}
		whole.Value = asObject(values)
		if list[0].Running != "" {
			whole.Running = asObject(running)
		}
		for i, origin := range whole.Hides {
			whole.Hides[i].Value = asObject(hidden[origin.Source])
		}
		s[name] = whole
	}
}

// IsWholeMap reports whether the setting repeats its entries, which follow it.
func (s Setting) IsWholeMap() bool { return isMap(s.Name) && !s.Value.Unset() }

func (s Setting) shown() Setting {
	s.Value, s.Running, s.Hides = Shown(s.Name, s.Value), Shown(s.Name, s.Running), append([]Origin{}, s.Hides...)
	for i := range s.Hides {
		s.Hides[i].Value = Shown(s.Name, s.Hides[i].Value)
	}
	return s
}
