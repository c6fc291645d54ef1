package wellknown

import (
	"os"
	"strings"
	"testing"
)

func TestTheExamplesHaveTheRecommendedInstallCommands(t *testing.T) {
	for name, command := range map[string]string{"apt.sh": AptInstall, "dnf.sh": DnfInstall} {
		text, err := os.ReadFile("../../../examples/install-command/" + name)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(text), command) {
			t.Errorf("%s lacks the command\n%s", name, command)
		}
	}
}
