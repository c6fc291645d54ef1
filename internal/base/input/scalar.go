package input

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// scalar goes by the target's type, not by YAML's guess, so quoting makes no
// difference: 1.30 stays that text, and "443" is a number.
func (c *converter) scalar(node *yaml.Node, target reflect.Type, field string) bool {
	text := node.Value
	switch zero := reflect.Zero(target); {
	case target.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			c.out.WriteString("true")
		case "false", "no", "off":
			c.out.WriteString("false")
		default:
			return c.reject(node, field, fmt.Sprintf("%q is neither true nor false", text), "write true or false")
		}
	case zero.CanInt() || zero.CanUint():
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return c.reject(node, field, fmt.Sprintf("%q is not a whole number", text), "write digits only")
		}
		if zero.CanInt() && zero.OverflowInt(number) || zero.CanUint() && (number < 0 || zero.OverflowUint(uint64(number))) {
			return c.reject(node, field, text+" is out of range", "use a smaller number that is not negative")
		}
		c.out.WriteString(strconv.FormatInt(number, 10))
	case zero.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return c.reject(node, field, fmt.Sprintf("%q is not a number", text), "write a number such as 0.9")
		}
		c.out.WriteString(strconv.FormatFloat(number, 'f', -1, 64))
	default:
		c.out.Write(quote(text))
	}
	return true
}

func untypedScalar(node *yaml.Node) []byte {
	switch node.ShortTag() {
	case "!!bool":
		return []byte(strconv.FormatBool(strings.EqualFold(node.Value, "true")))
	case "!!int":
		var number int64
		if node.Decode(&number) == nil {
			return strconv.AppendInt(nil, number, 10)
		}
	case "!!float":
		var number float64
		if node.Decode(&number) == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
			return strconv.AppendFloat(nil, number, 'f', -1, 64)
		}
	}
	return quote(node.Value)
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// Fields returns a struct's fields by JSON name, with those of embedded structs.
func Fields(parent reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range parent.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-":
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			for name, promoted := range Fields(field.Type) {
				if _, hidden := fields[name]; !hidden {
					fields[name] = promoted
				}
			}
		case name == "" && field.IsExported():
			fields[field.Name] = field
		case field.IsExported():
			fields[name] = field
		}
	}
	return fields
}
