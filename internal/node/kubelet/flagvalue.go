package kubelet

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	logsapi "k8s.io/component-base/logs/api/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// FieldOf returns the field that a flag sets, or the empty string. The flag may have its dashes.
func FieldOf(flag string) string {
	return flagFields[strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-")]
}

// FlagOf returns the flag that sets a field or its map, or the empty string.
func FlagOf(field string) string {
	field = MapOf(field)
	for flag, its := range flagFields {
		if its == field {
			return flag
		}
	}
	return ""
}

// FlagScope returns what a flag replaces when it sets a field: a whole map, unless that is the feature gates, which merge.
func FlagScope(field string) string {
	if MapOf(field) == gatesField {
		return field
	}
	return MapOf(field)
}

func isSwitch(flag string) bool {
	if field, ok := schema()[flagFields[flag]]; ok {
		return field.kind.Kind() == reflect.Bool
	}
	return slices.Contains(fieldlessSwitches, flag)
}

// AddsUp reports whether a second occurrence of the flag adds entries to those of the first.
func (f Flag) AddsUp() bool {
	return f.Name == "node-labels" || isMap(flagFields[f.Name])
}

// Fields reads the text of a flag that has a field as the kubelet does: into that field, or into entries of its map.
func (f Flag) Fields() (Fields, error) {
	name := flagFields[f.Name]
	field := schema()[name]
	if isMap(name) {
		return flagEntries(name, f.Value)
	}
	value, err := flagValue(name, field.kind.Kind(), f.Value)
	if err == nil {
		value, err = canonical(value, field.kind)
	}
	return Fields{name: value}, err
}

func flagValue(name string, kind reflect.Kind, text string) (Value, error) {
	switch {
	case name == "registerWithTaints":
		return listOf(items(text, ","), parseTaint)
	case name == "reservedMemory":
		return listOf(items(text, ";"), parseMemoryReservation)
	case name == "logging.vmodule":
		return listOf(items(text, ","), parseVModule)
	case kind == reflect.Slice:
		return valueOf(items(text, ",")), nil
	case kind == reflect.Bool:
		on, err := strconv.ParseBool(text)
		return valueOf(on), err
	case kind == reflect.Int32 || kind == reflect.Int64 || kind == reflect.Uint32:
		number, err := strconv.ParseInt(text, 0, 64)
		return valueOf(number), err
	}
	return valueOf(text), nil
}

func flagEntries(name, text string) (Fields, error) {
	separator := "="
	switch name {
	case "evictionHard", "evictionSoft":
		separator = "<"
	case headersField:
		separator = ":"
	}
	entries := Fields{}
	for _, item := range items(text, ",") {
		key, value, ok := strings.Cut(item, separator)
		if !ok {
			return nil, fmt.Errorf("an entry is not of the form key%svalue", separator)
		}
		key, value = name+"."+strings.TrimSpace(key), strings.TrimSpace(value)
		switch name {
		case gatesField:
			on, err := strconv.ParseBool(value)
			if err != nil {
				return nil, err
			}
			entries[key] = valueOf(on)
		case headersField:
			entries[key] = joinLists(entries[key], valueOf([]string{value}))
		default:
			entries[key] = valueOf(value)
		}
	}
	return entries, nil
}

func items(text, separator string) []string {
	return slices.DeleteFunc(strings.Split(text, separator), func(item string) bool { return item == "" })
}

func listOf[T any](texts []string, parse func(string) (T, error)) (Value, error) {
	list := make([]T, len(texts))
	for i, text := range texts {
		var err error
		if list[i], err = parse(text); err != nil {
			return "", err
		}
	}
	return valueOf(list), nil
}

// parseTaint reads key=value:Effect.
func parseTaint(text string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	if key == "" {
		return corev1.Taint{}, errors.New("a taint has no key")
	}
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}, nil
}

// parseMemoryReservation reads 0:memory=1Gi,hugepages-1Gi=2Gi.
func parseMemoryReservation(text string) (kubeletv1beta1.MemoryReservation, error) {
	numa, limits, _ := strings.Cut(text, ":")
	number, err := strconv.ParseInt(numa, 10, 32)
	reservation := kubeletv1beta1.MemoryReservation{NumaNode: int32(number), Limits: corev1.ResourceList{}}
	for _, limit := range items(limits, ",") {
		name, amount, _ := strings.Cut(limit, "=")
		quantity, quantityErr := resource.ParseQuantity(amount)
		reservation.Limits[corev1.ResourceName(name)], err = quantity, errors.Join(err, quantityErr)
	}
	return reservation, err
}

// parseVModule reads pattern=level.
func parseVModule(text string) (logsapi.VModuleItem, error) {
	pattern, level, _ := strings.Cut(text, "=")
	number, err := strconv.ParseUint(level, 10, 31)
	return logsapi.VModuleItem{FilePattern: pattern, Verbosity: logsapi.VerbosityLevel(number)}, err
}
