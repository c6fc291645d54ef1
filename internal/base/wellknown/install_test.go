package wellknown

import (
	"os"
	"strings"
	"testing"
)

func TestThePlaybookHasTheRecommendedInstallCommands(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	text, err := os.ReadFile("../../../examples/ansible/group_vars/all.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{AptInstall, DnfInstall} {
		if !strings.Contains(words(string(text)), words(command)) {
			t.Errorf("the playbook lacks the command\n%s", command)
		}
	}
}
