package systemd

import (
	"slices"
	"strings"
	"testing"
)

func FuzzLoad(f *testing.F) {
	f.Add(unitOfArgs, `ARGS="--a=1 --b 'c d'"`)
	f.Add("\ufeff[Service]\nEnvironment=\"A=\\x41 %n\" B\nExecStart=@/bin/k k ${A} \\\n#\n $A $$\n", "ARGS=a \\\nb\r\nexport C='")
	f.Add("[Service]\nEnvironmentFile=/etc/*\nExecStart=\\", "=\\")
	f.Fuzz(func(t *testing.T, unit, environment string) {
		files := machine{unitPath: unit, envPath: environment}
		service, err := Load(files, "k.service")
		if err != nil {
			return
		}
		for _, argument := range service.Command {
			content, known := files[argument.Source]
			if !known {
				t.Fatalf("%q comes from %q, which is no file", argument.Text, argument.Source)
			}
			if without := Rewrite([]byte(content), []Edit{{Argument: argument}}); len(without) > len(content) {
				t.Fatalf("without %q the file grew to %q", argument.Text, without)
			}
		}
	})
}

// Any word that is quoted for the variable, and again for the file, arrives as it was, and can be removed alone.
func FuzzQuotingRoundTrip(f *testing.F) {
	f.Add(`--labels=a="b c",d='\e'`)
	f.Add("$HOME `id`\n#")
	f.Fuzz(func(t *testing.T, word string) {
		quote := func(text string) string { return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"` }
		content := "ARGS=" + quote("first "+quote(word)+" last") + "\n"
		command := load(t, machine{unitPath: unitOfArgs, envPath: content}).Command
		if got := texts(command[1:]); !slices.Equal(got, []string{"first", word, "last"}) {
			t.Fatalf("%q gives %q", content, got)
		}
		if got := string(Rewrite([]byte(content), []Edit{{Argument: command[2]}})); got != "ARGS=\"first last\"\n" {
			t.Fatalf("without the word, %q is %q", content, got)
		}
	})
}
