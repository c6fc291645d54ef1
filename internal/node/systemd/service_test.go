package systemd

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	unitPath   = "/usr/lib/systemd/system/k.service"
	vendorDir  = "/usr/lib/systemd/system/k.service.d/"
	adminDir   = "/etc/systemd/system/k.service.d/"
	envPath    = "/etc/default/k"
	unitOfArgs = "[Service]\nEnvironmentFile=-" + envPath + "\nExecStart=/bin/k $ARGS\n"
)

// machine holds files by absolute path.
type machine map[string]string

func (m machine) tree() fstest.MapFS {
	tree := fstest.MapFS{}
	for name, content := range m {
		tree["root"+name] = &fstest.MapFile{Data: []byte(content)}
	}
	return tree
}

func (m machine) ReadFile(name string) ([]byte, error)       { return m.tree().ReadFile("root" + name) }
func (m machine) ReadDir(name string) ([]fs.DirEntry, error) { return m.tree().ReadDir("root" + name) }

func load(t *testing.T, files machine) *Service {
	t.Helper()
	service, err := Load(files, "k.service")
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func texts(arguments []Argument) []string {
	all := []string{}
	for _, argument := range arguments {
		all = append(all, argument.Text)
	}
	return all
}

func expectArguments(t *testing.T, files machine, want ...string) {
	t.Helper()
	if got := texts(load(t, files).Command[1:]); !slices.Equal(got, want) {
		t.Errorf("the arguments are %q, want %q", got, want)
	}
}

func TestAUnitsLinesBecomeArguments(t *testing.T) {
	for name, c := range map[string]struct {
		lines string
		want  []string
	}{
		"quotes":                    {`ExecStart=/bin/k "a b" 'c"d' e"f g"`, []string{"a b", `c"d`, "ef g"}},
		"escapes":                   {`ExecStart=/bin/k a\sb \x41 \u00e9 \"`, []string{"a b", "A", "é", `"`}},
		"continuation":              {"ExecStart=/bin/k a \\\n# passed over\n  b\\\nc", []string{"a", "b", "c"}},
		"carriage returns":          {"ExecStart=/bin/k a \\\r\n b\r", []string{"a", "b"}},
		"carriage returns alone":    {"Environment=A=a\rExecStart=/bin/k $A \\\rb\r", []string{"a", "b"}},
		"a variable splits":         {"Environment=\"A=a 'b c'\"\nExecStart=/bin/k $A", []string{"a", "b c"}},
		"braces do not split":       {"Environment=\"A=a b\"\nExecStart=/bin/k x${A}y ${A}", []string{"xa by", "a b"}},
		"an unset variable":         {"ExecStart=/bin/k $A ${A} z", []string{"", "z"}},
		"dollar within a word":      {"Environment=A=1\nExecStart=/bin/k x$A $$A", []string{"x$A", "$A"}},
		"several in one line":       {"Environment=A=1 \"B=2 3\"\nExecStart=/bin/k $A $B", []string{"1", "2", "3"}},
		"the last assignment":       {"Environment=A=1\nEnvironment=A=2\nExecStart=/bin/k $A", []string{"2"}},
		"an empty line forgets":     {"Environment=A=1\nEnvironment=\nExecStart=/bin/k $A", nil},
		"unquoted rest is lost":     {"Environment=A=--a --b=1\nExecStart=/bin/k $A", []string{"--a"}},
		"UnsetEnvironment":          {"Environment=A=1 B=2\nUnsetEnvironment=A B=3\nExecStart=/bin/k $A $B", []string{"2"}},
		"specifiers":                {"ExecStart=/bin/k 5%% %n %N %H", []string{"5%", "k.service", "k", "%H"}},
		"a name for the process":    {"ExecStart=-@/bin/k name a", []string{"a"}},
		"a colon stops expansion":   {"Environment=A=1\nExecStart=:/bin/k $A", []string{"$A"}},
		"other sections say naught": {"ExecStart=/bin/k $A\n[Install]\nEnvironment=A=1", nil},
	} {
		t.Run(name, func(t *testing.T) { expectArguments(t, machine{unitPath: "[Service]\n" + c.lines + "\n"}, c.want...) })
	}
}

func TestAnEnvironmentFileIsNoShellScript(t *testing.T) {
	for content, want := range map[string][]string{
		`ARGS=a b  `:                 {"a", "b"},
		`ARGS="a b"`:                 {"a", "b"},
		`  ARGS = 'a b'`:             {"a", "b"},
		`ARGS=--x="a b"`:             {"--x=a b"},
		`ARGS="--x=\"a b\""`:         {"--x=a b"},
		"ARGS=\"a\nb\"":              {"a", "b"},
		"ARGS=a \\\nb":               {"a", "b"},
		"ARGS=a\r\n":                 {"a"},
		"ARGS=a # b":                 {"a", "#", "b"},
		"B=b\nARGS=$B":               {"$B"},
		"ARGS=a\nARGS=b":             {"b"},
		"ARGS=a\n#ARGS=b\n;ARGS=c\n": {"a"},
		"export ARGS=a":              nil,
	} {
		t.Run(content, func(t *testing.T) { expectArguments(t, machine{unitPath: unitOfArgs, envPath: content}, want...) })
	}
}

func TestAnEnvironmentFileBeatsALaterEnvironmentLine(t *testing.T) {
	expectArguments(t, machine{unitPath: unitOfArgs, envPath: "ARGS=\n", adminDir + "99.conf": "[Service]\nEnvironment=ARGS=lost\n"})
}

func TestDropInsApplyByNameAndTheAdministratorsReplaceTheVendors(t *testing.T) {
	set := func(assignment string) string { return "[Service]\nEnvironment=" + assignment + "\n" }
	files := machine{
		unitPath:                               "[Service]\nExecStart=/bin/k $A $B $C $D\n",
		adminDir + "10.conf":                   set("A=early"),
		vendorDir + "20.conf":                  set("A=late"),
		vendorDir + "30.conf":                  set("B=vendor C=vendor"),
		adminDir + "30.conf":                   set("B=admin"),
		adminDir + "40.conf.bak":               set("A=backup"),
		"/etc/systemd/system/service.d/5.conf": set("D=all"),
	}
	expectArguments(t, files, "late", "admin", "all")
	if source := load(t, files).Command[1].Source; source != vendorDir+"20.conf" {
		t.Errorf("the first argument comes from %s", source)
	}
}

func TestEnvironmentFilesMayBeAPatternOrMissing(t *testing.T) {
	files := machine{
		unitPath:        "[Service]\nEnvironmentFile=/env/*.env\nEnvironmentFile=-/optional\nEnvironmentFile=/required\nExecStart=/bin/k $A\n",
		"/env/1.env":    "A=1",
		"/env/2.env":    "A=2",
		"/env/3.backup": "A=3",
	}
	expectArguments(t, files, "2")
	if missing := load(t, files).MissingFiles; !slices.Equal(missing, []string{"/required"}) {
		t.Errorf("missing files: %q", missing)
	}
}

func TestAUnitThatSystemdRefusesIsAnError(t *testing.T) {
	for says, files := range map[string]machine{
		"is masked":               {unitPath: unitOfArgs, "/etc/systemd/system/k.service": ""},
		"has no ExecStart":        {unitPath: "[Service]\n"},
		"adds a second ExecStart": {unitPath: unitOfArgs, adminDir + "10.conf": "[Service]\nExecStart=/bin/k\n"},
		"leaves a quote open":     {unitPath: "[Service]\nExecStart=/bin/k \"a\n"},
	} {
		if _, err := Load(files, "k.service"); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("the error is %v, want one that says %q", err, says)
		}
	}
	if _, err := Load(machine{envPath: ""}, "k.service"); !errors.Is(err, ErrNoUnit) {
		t.Errorf("without a unit the error is %v", err)
	}
}

func TestRewriteChangesOneArgumentAndNoOtherByte(t *testing.T) {
	for _, c := range []struct{ file, content, with, want string }{
		{envPath, "# mine\nARGS=\"--a --x=1 --b\"\nB=2\n", "", "# mine\nARGS=\"--a --b\"\nB=2\n"},
		{envPath, "ARGS=--x=1 --b\n", "", "ARGS=--b\n"},
		{envPath, "ARGS='--x=1'\n", "", "ARGS=''\n"},
		{envPath, `ARGS="--a --x=\"1\""`, "--x=2", `ARGS="--a --x=2"`},
		{unitPath, "[Service]\nEnvironment=\"A=--a --x=1\" B=2\nExecStart=/bin/k $A\n", "",
			"[Service]\nEnvironment=\"A=--a\" B=2\nExecStart=/bin/k $A\n"},
		{unitPath, "[Service]\nExecStart=/bin/k \\\n  --x=1 \\\n  --b\n", "", "[Service]\nExecStart=/bin/k\\\n \\\n  --b\n"},
	} {
		files := machine{unitPath: unitOfArgs}
		files[c.file] = c.content
		command := load(t, files).Command
		argument := command[slices.Index(texts(command), "--x=1")]
		if got := string(Rewrite([]byte(c.content), []Edit{{argument, c.with}})); got != c.want {
			t.Errorf("%q became %q, want %q", c.content, got, c.want)
		}
	}
}
