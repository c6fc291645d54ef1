//go:build e2eupstream

package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const keptLogs = "/var/log/kept-pods"

// keepPodLogs gives every pod's log a second link, so that it outlives the pod.
func keepPodLogs(t *testing.T, node *lab.Node) {
	t.Helper()
	node.WriteFile(t, "/etc/systemd/system/keep-pod-logs.service", `[Service]
ExecStart=sh -c 'while sleep 2; do cp --archive --link --force /var/log/pods/. `+keptLogs+`; done'
[Install]
WantedBy=multi-user.target
`)
	node.Run(t, "systemctl", "enable", "--now", "keep-pod-logs")
}

// addonContainers names every container of an addon.
var addonContainers = []string{
	"vsphere-cloud-controller-manager", "kube-vip", "flanneld", "vsphere-csi-controller", "vsphere-csi-node", "vsphere-syncer",
	"csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter", "node-driver-registrar", "liveness-probe",
}

// logLine is a line that a container has logged.
type logLine struct {
	node, container string
	time            time.Time
	text            string
}

// keptLines returns what grep finds, in any letter case, in the kept logs of a node's containers.
func keptLines(t *testing.T, node *lab.Node, containers []string, args ...string) (lines []logLine) {
	t.Helper()
	files := keptLogs + "/*/@(" + strings.Join(containers, "|") + ")/*.log"
	script := `grep --text --with-filename --ignore-case "$@" /dev/null ` + files
	found := node.Try(t, append([]string{"bash", "-O", "extglob", "-O", "nullglob", "-c", script, "bash"}, args...)...)
	if found.ExitCode > 1 || found.Stderr != "" {
		t.Fatalf("reading the logs of %s: %s", node.Name, found)
	}
	for line := range strings.Lines(found.Stdout) {
		file, entry, _ := strings.Cut(line, ":")
		stamp, text, _ := strings.Cut(entry, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		fatalIf(t, err)
		lines = append(lines, logLine{node: node.Name, container: path.Base(path.Dir(file)), time: at, text: text})
	}
	return lines
}

func (l logLine) String() string {
	return fmt.Sprintf("%s %s on %s: %s", l.time.Format(time.TimeOnly), l.container, l.node, l.text)
}

// denials returns the addons' lines on a node that say "forbidden". It leaves out two kinds, which no role could mend.
func denials(t *testing.T, node *lab.Node) []logLine {
	t.Helper()
	starts := keptLines(t, node, []string{"kube-apiserver"}, "--max-count=1", "")
	return slices.DeleteFunc(keptLines(t, node, addonContainers, "forbidden"), func(line logLine) bool {
		// Validation uses the word too, as for a sidecar's patch that was made from an outdated object.
		if strings.Contains(line.text, " is invalid: ") {
			return true
		}
		// kube-vip asks its own node's API server even while that starts, has not read the roles, and denies the administrator too.
		return line.container == "kube-vip" && slices.ContainsFunc(starts, func(start logLine) bool {
			return line.time.After(start.time) && line.time.Sub(start.time) < time.Minute
		})
	})
}

func (u *upstream) nothingForbidden(t *testing.T) {
	denied := u.oldDenials
	var firstLines []logLine
	for _, node := range u.Nodes() {
		denied = append(denied, denials(t, node)...)
		firstLines = append(firstLines, keptLines(t, node, addonContainers, "--max-count=1", "")...)
	}
	for _, container := range addonContainers {
		if !slices.ContainsFunc(firstLines, func(line logLine) bool { return line.container == container }) {
			t.Errorf("there is no log of %s", container)
		}
	}
	if len(denied) > 0 {
		t.Errorf("the addons have logged:\n%s", denied)
	}
}
