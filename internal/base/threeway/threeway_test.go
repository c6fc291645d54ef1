package threeway

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func tree(t testing.TB, text string) *yaml.Node {
	t.Helper()
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	if len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}

func TestMergeSetsOursRemovesOnlyOursAndKeepsTheRest(t *testing.T) {
	for name, c := range map[string]struct{ stock, before, wanted, live, want, overwrites string }{
		"a flag is added": {
			"command: [x, --a=1]", "command: [x, --a=1]", "command: [x, --a=1, --b=2]", "command: [x, --own, --a=1]",
			"{command: [x, --own, --a=1, --b=2]}", "",
		},
		"our flag is removed": {
			"command: [x]", "command: [x, --b=2]", "command: [x]", "command: [x, --b=2, --own, value]", "{command: [x, --own, value]}", "",
		},
		"our flag stays once somebody has edited it": {
			"command: [x]", "command: [x, --b=2]", "command: [x]", "command: [x, --b=3]", "{command: [x, --b=3]}", "",
		},
		"a flag goes back to the stock's value": {
			"command: [x, --a=1]", "command: [x, --a=2]", "command: [x, --a=1]", "command: [x, --a=2, --c]", "{command: [x, --a=1, --c]}", "",
		},
		"an edit of our flag is overwritten": {
			"command: [x]", "command: [x, --b=2]", "command: [x, --b=2]", "command: [x, --b, '3']", "{command: [x, --b=2]}", "command.--b",
		},
		"an edit of the stock's flag stays": {
			"command: [x, --a=1]", "command: [x, --a=1]", "command: [x, --a=1, --b]", "command: [x, --a=9]", "{command: [x, --a=9, --b]}", "",
		},
		"a repeated flag is one setting": {
			"{}", "extraArgs: [{name: a, value: x}, {name: a, value: y}]", "extraArgs: [{name: a, value: x}]",
			"extraArgs: [{name: a, value: x}, {name: b}, {name: a, value: y}]", "{extraArgs: [{name: a, value: x}, {name: b}]}", "",
		},
		"a list goes with its last element": {"{}", "{env: [{name: A}]}", "{}", "{env: [{name: A}], own: 1}", "{own: 1}", ""},
		"a container is merged field by field": {
			"containers: [{name: x, image: a}]", "containers: [{name: x, image: a}]", "containers: [{name: x, image: b}]",
			"containers: [{name: own}, {name: x, image: a, tty: true}]", "{containers: [{name: own}, {image: b, name: x, tty: true}]}", "",
		},
		"a volume is replaced whole": {
			"{}", "volumes: [{name: v, hostPath: {path: /a}}]", "volumes: [{name: v, emptyDir: {}}]",
			"volumes: [{name: v, hostPath: {path: /b}}]", "{volumes: [{emptyDir: {}, name: v}]}", "volumes.v",
		},
		"a patch deletes a field of the stock": {"{a: 1, b: 2}", "{a: 1, b: 2}", "{a: 1}", "{a: 5, b: 2}", "{a: 5}", ""},
		"nothing is there yet":                 {"", "", "{a: 1}", "", "{a: 1}", ""},
		"another kind of value":                {"{}", "{}", "{a: {b: 1}}", "{a: [1]}", "{a: {b: 1}}", "a"},
	} {
		t.Run(name, func(t *testing.T) {
			sides := Sides{tree(t, c.stock), tree(t, c.before), tree(t, c.wanted), tree(t, c.live)}
			live, merged := Text(sides.Live), sides.Merge()
			var overwrites []string
			for _, d := range Diff(sides.Live, merged) {
				if sides.Overwrites(d) {
					overwrites = append(overwrites, strings.Join(d.Path, "."))
				}
			}
			if Text(merged) != c.want || strings.Join(overwrites, " ") != c.overwrites || Text(sides.Live) != live {
				t.Errorf("got %s, which overwrites %q; want %s and %q", Text(merged), overwrites, c.want, c.overwrites)
			}
			if again := (Sides{sides.Stock, sides.Wanted, sides.Wanted, merged}); len(Diff(merged, again.Merge())) > 0 {
				t.Errorf("a second merge gives %s", Text(again.Merge()))
			}
		})
	}
}

func TestDiffNamesEachSettingAndIgnoresOrder(t *testing.T) {
	from := tree(t, "{a: 1, command: [x, --p=1, --q=2], env: [{name: A}, {name: B}], list: [1, 2]}")
	to := tree(t, "{command: [x, --q=3, --p=1], env: [{name: B}, {name: A}], list: [2, 1], m: {n: 1}, a: 1}")
	var got []string
	for _, d := range Diff(from, to) {
		got = append(got, fmt.Sprintf("%s %s>%s", strings.Join(d.Path, "."), Text(d.From), Text(d.To)))
	}
	if want := "command.--q [--q=2]>[--q=3]; list [1, 2]>[2, 1]; m.n >1"; strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
