package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")

// docsSection returns the text under a heading of a page in docs/, with its subsections.
func docsSection(t testing.TB, page, heading string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	_, section, found := strings.Cut(string(text), "\n"+heading+"\n")
	if !found {
		t.Fatalf("docs/%s lacks the heading %q", page, heading)
	}
	level, _, _ := strings.Cut(heading, " ")
	for _, next := range []string{level, "##"} {
		section, _, _ = strings.Cut(section, "\n"+next+" ")
	}
	return section
}

// tutorialBlock returns the one block in a language that docs/tutorial.md has under a heading.
func tutorialBlock(t testing.TB, heading, language string) string {
	t.Helper()
	var blocks []string
	for _, block := range codeBlock.FindAllStringSubmatch(docsSection(t, "tutorial.md", heading), -1) {
		if block[1] == language {
			blocks = append(blocks, strings.TrimSpace(block[2]))
		}
	}
	if len(blocks) != 1 {
		t.Fatalf("the tutorial has %d blocks of %s under %q, want one", len(blocks), language, heading)
	}
	return blocks[0]
}

// tutorialArgs returns the arguments of the one command that the tutorial gives under a heading.
func tutorialArgs(t testing.TB, heading string) []string {
	t.Helper()
	command := tutorialBlock(t, heading, "sh")
	args, found := strings.CutPrefix(command, "kubeadm-vsphere ")
	if !found {
		t.Fatalf("the tutorial runs another program under %q: %s", heading, command)
	}
	return strings.Fields(args)
}

// follow runs the tutorial's commands under a heading, and wants each text in what they print.
func (f *fleet) follow(t *testing.T, heading string, texts ...string) {
	t.Helper()
	output := f.Workstation.Sh(t, tutorialBlock(t, heading, "sh"))
	t.Log(output)
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("nothing says %q", text)
		}
	}
}

// tutorialDraft returns the cluster.yaml that the tutorial's first two steps make, by the way under a heading and with further flags.
func (f *fleet) tutorialDraft(t *testing.T, heading, flags string) string {
	t.Helper()
	login := strings.Replace(tutorialBlock(t, "## 1. Name your vCenter", "sh"), "=THUMBPRINT", "="+f.VCenter.Thumbprint(), 1)
	f.Workstation.Sh(t, login+"\n"+tutorialBlock(t, heading, "sh")+" "+flags)
	return f.Workstation.ReadFile(t, "cluster.yaml")
}

// draftFromVMs fills the draft in as the tutorial says. The scenario keeps its own release, and the lab its pod network.
func (f *fleet) draftFromVMs(t *testing.T) {
	const heading = "### From VMs"
	filledIn := lab.MergeYAML(t, f.tutorialDraft(t, heading, ""), tutorialBlock(t, heading, "yaml"))
	if strings.Contains(filledIn, `""`) || strings.Contains(filledIn, "[]") {
		t.Errorf("the tutorial leaves a value of the draft empty:\n%s", filledIn)
	}
	f.edit(t, lab.MergeYAML(t, filledIn, "{kubernetesVersion: null, network: {plugin: null}}"))
}
