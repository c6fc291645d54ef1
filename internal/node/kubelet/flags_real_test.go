//go:build realbin

package kubelet

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

var helpLine = regexp.MustCompile(`(?m)^ +(?:-\w, )?--([\w-]+)( \S+)?  +(.*)$`)

func TestEveryFlagOfTheRealKubeletIsKnownForWhatItIs(t *testing.T) {
	for _, version := range testbin.Versions() {
		help, err := exec.CommandContext(t.Context(), testbin.Path(t, version, "kubelet"), "--help").Output()
		lines := helpLine.FindAllStringSubmatch(string(help), -1)
		if err != nil || len(lines) < 100 {
			t.Fatalf("kubelet %s lists %d flags: %v", version, len(lines), err)
		}
		for _, line := range lines {
			// The help takes a word that is quoted in --seccomp-default's text for the name of a value.
			flag, takesValue, text := line[1], line[2] != "" && line[2] != " RuntimeDefault", line[3]
			if flag == "help" || flag == "version" {
				continue
			}
			if isSwitch(flag) == takesValue {
				t.Errorf("%s: that --%s takes a value is %t", version, flag, takesValue)
			}
			if _, known := schema()[FieldOf(flag)]; !known && strings.Contains(text, "should be set via the config file") {
				t.Errorf("%s: --%s sets a field, and none is known for it", version, flag)
			}
		}
	}
}
