package kubelet

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	logsapi "k8s.io/component-base/logs/api/v1"
)

// Value is a setting's value as JSON, in one spelling: 60s and 1m are the same Value. The empty Value is unset.
type Value string

// Null is the value with which a drop-in takes a setting away.
const Null Value = "null"

func valueOf[T any](v T) Value {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(v) != nil {
		return Null
	}
	return Value(strings.TrimSpace(text.String()))
}

// canonical checks a value against its field's type and respells it.
func canonical(v Value, kind reflect.Type) (Value, error) {
	if v == Null {
		return v, nil
	}
	typed := reflect.New(kind).Interface()
	if err := json.Unmarshal([]byte(v), typed); err != nil {
		return "", err
	}
	if either, ok := typed.(*logsapi.TimeOrMetaDuration); ok {
		return valueOf(either.Duration), nil
	}
	return valueOf(typed), nil
}

func joinLists(first, second Value) Value {
	var a, b []json.RawMessage
	_, _ = json.Unmarshal([]byte(first), &a), json.Unmarshal([]byte(second), &b)
	return valueOf(append(a, b...))
}

// MarshalJSON returns the value itself.
func (v Value) MarshalJSON() ([]byte, error) {
	if v == "" {
		return []byte(Null), nil
	}
	return []byte(v), nil
}

// UnmarshalJSON keeps the JSON without its white space.
func (v *Value) UnmarshalJSON(data []byte) error {
	var compact bytes.Buffer
	err := json.Compact(&compact, data)
	*v = Value(compact.String())
	return err
}

// Unset reports whether there is no value.
func (v Value) Unset() bool { return v == "" || v == Null }

// Text is a string without its quotes, and other values as JSON. An unset value gives the empty string.
func (v Value) Text() string {
	var text string
	if v.Unset() || json.Unmarshal([]byte(v), &text) == nil {
		return text
	}
	return string(v)
}

// String is the value for a message.
func (v Value) String() string {
	switch {
	case v.Unset():
		return "unset"
	case v.Text() == "":
		return string(v)
	}
	return v.Text()
}

func (v Value) isZero() bool {
	return slices.Contains([]Value{"", Null, "0", "false", `""`, `"0s"`, "[]", "{}"}, v)
}

// Same reports whether two values mean the same. The kubelet does not tell an unset field from one that is zero.
func (v Value) Same(other Value) bool { return v == other || v.isZero() && other.isZero() }

// SameSetting is Same for the values of one field. A feature gate that is off differs from one left to the release.
func SameSetting(name string, a, b Value) bool {
	if name != gatesField && MapOf(name) == gatesField {
		return a == b || a.Unset() && b.Unset()
	}
	return a.Same(b)
}
