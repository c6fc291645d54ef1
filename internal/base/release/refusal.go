package release

import (
	"fmt"
	"strings"
)

// Refusal is a flag, or one item of a flag's list, with which a program does not start.
type Refusal struct {
	Flag, Item string
	// Why completes a sentence about it: "was removed in 1.33".
	Why string
	// Instead says what a person must do. Where it is empty, nothing takes its place.
	Instead string
	// Unknown says that no known release of the program has it. Hint then says what may have been meant.
	Unknown bool
	Hint    string
	// Unsure says that the tables may be incomplete on this point, so the program may start after all.
	Unsure bool
}

// Subject names the flag or its item.
func (r Refusal) Subject() string {
	if r.Item != "" {
		return r.Item
	}
	return "--" + strings.TrimPrefix(r.Flag, "--")
}

// Message says what is wrong, and where it is set.
func (r Refusal) Message(program string, places ...string) string {
	what, outcome := "this admission plugin", "does not start"
	if r.Item == "" {
		what = "this flag"
	} else if (Flag{Name: r.Flag}).normalized() == gatesFlag {
		what = "this feature gate"
	}
	if r.Unsure {
		outcome = "is unlikely to start"
	}
	return fmt.Sprintf("%s %s, and %s %s with it; it is set in %s", what, r.Why, program, outcome, strings.Join(places, ", "))
}

// Fix says what to do. removal says how to take it out.
func (r Refusal) Fix(removal string) string {
	switch {
	case r.Unknown:
		return r.Hint
	case r.Instead != "":
		return removal + ", and " + r.Instead
	}
	return removal
}
