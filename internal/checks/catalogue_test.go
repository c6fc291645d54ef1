package checks

import (
	"regexp"
	"strings"
	"testing"
)

func TestIDsAreDistinctAndSummariesAreSentences(t *testing.T) {
	id, seen := regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`), map[string]bool{}
	for _, group := range Catalogue() {
		for _, check := range group.Checks {
			if seen[check.ID] || !id.MatchString(check.ID) || !strings.HasSuffix(check.Summary, ".") {
				t.Errorf("%+v is repeated or ill-formed", check)
			}
			seen[check.ID] = true
		}
	}
}

func TestADeclarationGivesGroupSeverityAndOrder(t *testing.T) {
	first := Catalogue()[0]
	if first.Name != "identity" || first.Checks[0].ID != "folder-not-found" || first.Checks[1].ID != "datacenter-not-found" {
		t.Errorf("the catalogue starts with %+v", first)
	}
	for id, want := range map[string]Check{
		"vm-skipped":     {Severity: "info"},
		"tls-insecure":   {Severity: "warning"},
		"vm-powered-off": {Severity: "error"},
		"wrong-cluster":  {Severity: "error", NotIgnorable: true},
	} {
		if got, known := Lookup(id); !known || got.Severity != want.Severity || got.NotIgnorable != want.NotIgnorable {
			t.Errorf("%s is %+v, want %+v", id, got, want)
		}
	}
}
