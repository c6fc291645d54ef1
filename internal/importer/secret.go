package importer

import (
	"regexp"
	"strings"
	"time"
)

var (
	loginInURL = regexp.MustCompile(`^[^/@\s]*:[^/@\s]*@|://\S*@`)
	secretName = regexp.MustCompile(`(?i)passw|secret|token|credential|(access|api|private)[-_]?key`)
)

// looksSecret reports whether a flag or variable may hold a secret. It errs toward yes:
// a setting that is left out is reported, and a secret that is copied is not.
func looksSecret(name, value string) bool {
	_, notDuration := time.ParseDuration(value)
	harmless := value == "" || value == "true" || value == "false" || strings.HasPrefix(value, "/") || notDuration == nil
	return loginInURL.MatchString(value) || secretName.MatchString(name) && !harmless
}

func (m *Import) secretLeftOut(subject string, from place) {
	m.notImported(subject, from, "its value may be a secret, and cluster.yaml holds none", "if it is none, add it by hand")
}

func (m *Import) loginLeftOut(server string, from place) {
	m.notImported("the login for "+server, from, "cluster.yaml never holds one",
		"set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile; `apply` writes the Secrets from them")
}
