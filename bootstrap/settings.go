package bootstrap

import "slices"

// Settings is a JSON object of another component's fields, kept as written:
// a typed struct would add zero values that override the component's defaults.
type Settings []byte

// MarshalJSON returns the object.
func (s Settings) MarshalJSON() ([]byte, error) {
	if len(s) == 0 {
		return []byte("{}"), nil
	}
	return s, nil
}

// UnmarshalJSON keeps a copy of the object. An empty one leaves s empty.
func (s *Settings) UnmarshalJSON(data []byte) error {
	if text := string(data); text == "null" || text == "{}" {
		*s = nil
		return nil
	}
	*s = slices.Clone(data)
	return nil
}
