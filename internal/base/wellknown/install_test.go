package wellknown

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualAndThePlaybookHaveTheRecommendedInstallCommands(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, file := range []string{"docs/upgrade.md", "examples/ansible/group_vars/all.yaml"} {
		text, err := os.ReadFile("../../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, command := range []string{AptInstall, DnfInstall} {
			if !strings.Contains(words(string(text)), words(command)) {
				t.Errorf("%s lacks the command\n%s", file, command)
			}
		}
	}
}
