package kubelet

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
)

// DefaultSource is the source of a value that nothing sets.
const DefaultSource = "default"

// Origin is a value and the file that gives it.
type Origin struct {
	Value  Value  `json:"value"`
	Source string `json:"source"`
	// Flag is the flag that gives it, with its dashes, if it is no field of a file.
	Flag string `json:"flag,omitempty"`

	// strength is the source's place in the kubelet's order. Defaults have none.
	strength int
}

func (o Origin) with(value Value) Origin {
	o.Value = value
	return o
}

// Setting is the value that the kubelet takes for a field, or for a flag that has none.
type Setting struct {
	// Name is the field's path, or --flag.
	Name string `json:"name"`
	Origin
	// Hides lists what other files say in vain, the strongest first.
	Hides []Origin `json:"hides"`
	// Running is what the running kubelet has, where that was read.
	Running Value `json:"running,omitempty"`
}

// Settings holds settings by name, and builds them up in the kubelet's order: file, drop-ins, flags.
type Settings map[string]Setting

// Resolve returns what a kubelet makes of a configuration file and drop-ins.
func Resolve(file Fields, dropIns ...Fields) Fields {
	settings := Settings{}
	settings.addFile(file, Origin{Source: "file"})
	for _, dropIn := range dropIns {
		settings.addDropIn(dropIn, Origin{Source: "drop-in"})
	}
	settings.addDefaults()
	return settings.Fields()
}

// Fields returns the value of every field that has one.
func (s Settings) Fields() Fields {
	fields := Fields{}
	for name, setting := range s {
		if !setting.Value.Unset() && !strings.HasPrefix(name, "--") {
			fields[name] = setting.Value
		}
	}
	return fields
}

// Sorted lists the fields and then the flags, each in order.
func (s Settings) Sorted() []Setting {
	key := func(setting Setting) string { return strings.Replace(setting.Name, "--", "~", 1) }
	return slices.SortedFunc(maps.Values(s), func(a, b Setting) int { return strings.Compare(key(a), key(b)) })
}

func (s Settings) set(name string, origin Origin) {
	setting, present := s[name]
	if present && setting.Source != DefaultSource {
		setting.Hides = append([]Origin{setting.Origin}, setting.Hides...)
	}
	setting.Name, setting.Origin = name, origin
	s[name] = setting
}

// clear takes away a field and all within it, except what is about to be set.
func (s Settings) clear(field string, by Origin, except Fields) {
	for name, setting := range s {
		if _, kept := except[name]; !kept && Within(name, field) && !setting.Value.Unset() {
			s.set(name, by.with(Null))
		}
	}
}

func (s Settings) addFile(fields Fields, from Origin) {
	for name, value := range fields {
		// kubeadm writes a zero for much that it leaves to the kubelet.
		if value != Null && value != "{}" && !meansDefault(name, value) {
			s.set(name, from.with(value))
		}
	}
	given := fields.Below(evictionField)
	if len(given) == 0 || given[evictionField] == Null || fields["mergeDefaultEvictionSettings"] == "true" {
		s.fill(evictionDefaults)
	}
	s.addDefaults()
}

func (s Settings) fill(fields Fields) {
	for name, value := range fields {
		if _, present := s[name]; !present {
			s.set(name, Origin{Value: value, Source: DefaultSource})
		}
	}
}

func (s Settings) addDefaults() {
	given := s.defaults()
	s.fill(given)
	for name, setting := range s {
		if meansDefault(name, setting.Value) {
			setting.Value = given[name]
			s[name] = setting
		}
	}
}

func (s Settings) addDropIn(fields Fields, from Origin) {
	for name, value := range fields {
		switch value {
		case "{}":
		case Null:
			s.clear(name, from, nil)
		default:
			s.set(name, from.with(value))
		}
	}
}

// addFlag adds one occurrence of a flag. repeated says that another came before it.
func (s Settings) addFlag(flag Flag, repeated bool) error {
	origin, field := Origin{Source: flag.Source, Flag: "--" + flag.Name, strength: math.MaxInt32}, flagFields[flag.Name]
	if field == "" {
		origin.Value = valueOf(flag.Value)
		if flag.Name == "node-labels" && repeated {
			// Labels add up.
			origin.Value = valueOf(s[origin.Flag].Value.Text() + "," + flag.Value)
			delete(s, origin.Flag)
		}
		s.set(origin.Flag, origin)
		return nil
	}
	values, err := flag.Fields()
	if err != nil {
		return err
	}
	// A flag replaces a whole map. Only feature gates merge with those of the files.
	if isMap(field) && field != gatesField && !repeated {
		s.clear(field, origin, values)
	}
	addsUp := repeated && (field == headersField || schema()[field].kind.Kind() == reflect.Slice && field != "registerWithTaints")
	for name, value := range values {
		origin.Value = value
		// --vmodule alone adds to what the files say.
		if earlier := s[name]; addsUp && earlier.Flag != "" || name == "logging.vmodule" && !earlier.Value.Unset() {
			origin.Value = joinLists(earlier.Value, value)
			earlier.Origin = origin
			s[name] = earlier
		} else {
			s.set(name, origin)
		}
	}
	return nil
}
