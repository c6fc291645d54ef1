package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/schema"
)

var updateReference = flag.Bool("update", false, "rewrite the generated pages under docs/")

const generatedNote = "<!-- Made by `make docs`. Edit the code, not this page. -->\n"

func TestReferencePagesFollowTheCode(t *testing.T) {
	t.Chdir("../../docs")
	pages := commandPages()
	pages["checks.md"], pages["cluster-yaml.md"] = checksPage(), clusterPage(t)
	for name, text := range pages {
		text = generatedNote + text
		if *updateReference {
			if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if committed, _ := os.ReadFile(name); string(committed) != text {
			t.Errorf("docs/%s is out of date; run make docs", name)
		}
	}
	present, _ := filepath.Glob("commands/*")
	for _, name := range present {
		if pages[name] == "" {
			t.Errorf("docs/%s describes no command; delete it", name)
		}
	}
}

func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(text)
}

// commandPages returns an index, and a page for each command with those below it.
func commandPages() map[string]string {
	var index strings.Builder
	pages := map[string]string{}
	root := newApp(Streams{In: strings.NewReader(""), Out: io.Discard, Err: io.Discard}, outputFlags{}).rootCommand()
	fmt.Fprintf(&index, "# Commands\n\n%s\n\n", root.Long)
	index.WriteString("Results go to standard output and progress to standard error. With `-o json` a command prints one object with a\n" +
		"`findings` list, [on every exit status](json.md). A command with phases also takes\n" +
		"`phase NAME`, which runs one. `completion SHELL` prints shell completions.\n\n| Command | Does |\n|---|---|\n")
	for _, top := range root.Commands() {
		if !top.IsAvailableCommand() {
			continue
		}
		name := "commands/" + top.Name() + ".md"
		for _, command := range documented(top) {
			if command.Name() == "phase" {
				continue
			}
			title := strings.TrimPrefix(command.CommandPath(), root.Name()+" ")
			if command == top {
				pages[name] = "# " + title + "\n" + commandSection(command)
			} else {
				pages[name] += "\n## " + title + "\n" + commandSection(command)
			}
			fmt.Fprintf(&index, "| [`%s`](%s#%s) | %s |\n", title, name, strings.ReplaceAll(title, " ", "-"), command.Short)
		}
	}
	fmt.Fprintf(&index, "\n## Flags of every command\n\n```text\n%s```\n", root.PersistentFlags().FlagUsages())
	pages["commands.md"] = index.String()
	return pages
}

func commandSection(command *cobra.Command) string {
	text := "\n" + command.Short + ".\n"
	if command.Long == "" && command.HasSubCommands() {
		return text
	}
	flags := headed("Flags", command.NonInheritedFlags().FlagUsages())
	text += "\n```text\n" + command.UseLine() + "\n"
	for _, part := range []string{command.Long, flags, headed("Examples", command.Example)} {
		if part != "" {
			text += "\n" + strings.TrimRight(part, "\n") + "\n"
		}
	}
	return text + "```\n"
}

func headed(heading, text string) string {
	if text == "" {
		return ""
	}
	return heading + ":\n" + text
}

func checksPage() string {
	var page strings.Builder
	page.WriteString("# Checks\n\nEvery finding names one of these checks. An error stops the work and gives exit status 1.\n" +
		"`--ignore-checks ID` makes it a warning, except for those marked firm, which guard data. `check --list` prints the same table.\n" +
		"`ignoreChecks` in cluster.yaml does so for every command, and also hides the check's own warnings.\n")
	for _, group := range checks.Catalogue() {
		fmt.Fprintf(&page, "\n## %s\n\n| Check | Severity | Raised when |\n|---|---|---|\n", strings.ToUpper(group.Name[:1])+group.Name[1:])
		for _, check := range group.Checks {
			severity := string(check.Severity)
			if check.NotIgnorable {
				severity += ", firm"
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", check.ID, severity, cell(check.Summary))
		}
	}
	return page.String()
}

func clusterPage(t *testing.T) string {
	var root jsonschema.Schema
	if err := json.Unmarshal([]byte(schema.Cluster), &root); err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	page.WriteString("# cluster.yaml\n\n" +
		"Loading is strict: one run reports every problem with its file, line and fix. Relative paths start at the file.\n" +
		"It never holds a password. `config init` and `config import` write one, `config schema` lets an editor complete it,\n" +
		"and [examples/](../examples) has whole files.\n")
	describeKeys(&page, "", &root)
	return page.String()
}

// describeKeys writes a table of an object's keys, and then one for each object of ours within it.
func describeKeys(page io.Writer, path string, object *jsonschema.Schema) {
	if path != "" {
		fmt.Fprintf(page, "\n## %s\n", strings.TrimSuffix(path, "."))
	}
	fmt.Fprint(page, "\n| Key | Type | Meaning |\n|---|---|---|\n")
	for key, value := range object.Properties.FromOldest() {
		kind := value.Type
		if value.Items != nil {
			kind = "list of " + value.Items.Type + "s"
		}
		if slices.Contains(object.Required, key) {
			kind += ", required"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", key, kind, cell(value.Description))
	}
	for key, value := range object.Properties.FromOldest() {
		if value.Items != nil {
			key, value = key+"[]", value.Items
		}
		// Other components' fields have no description here; their own references do.
		if value.Properties != nil && value.Properties.Oldest().Value.Description != "" {
			describeKeys(page, path+key+".", value)
		}
	}
}
