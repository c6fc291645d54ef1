package importer

import (
	"regexp"
	"strconv"
)

var (
	// secretValue matches a login in a URL, and a secret with a name of its own in a query or a list of headers.
	secretValue = regexp.MustCompile(`(?is):.*@|(passw\w*|secret|token|api[-_]?key|authorization)\s*[=:]|bearer\s`)
	secretName  = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|headers$|(access|api|private)[-_]?key|(^|[-_])(pass|pwd|pw|key|auth)$`)
	// aboutSecret matches the names of settings that only say where one is, or how it is treated.
	aboutSecret = regexp.MustCompile(`(?i)[-_](file|dir|path|ttl|expiration|period|version|syncs)$|^requestheader-`)
	// A first slash alone proves nothing: one base64 secret in 64 has it.
	filePath = regexp.MustCompile(`^/[a-z]+/`)
)

// looksSecret reports whether a flag or variable may hold a secret. It errs toward yes:
// a setting that is left out is reported, and a secret that is copied is not.
func looksSecret(name, value string) bool {
	if _, err := strconv.ParseBool(value); err == nil || value == "" || name == gatesFlag {
		return false
	}
	return secretValue.MatchString(value) || secretName.MatchString(name) && !aboutSecret.MatchString(name) && !filePath.MatchString(value)
}

// loginInURL is for fields, whose names are known and say nothing of secrets.
var loginInURL = regexp.MustCompile(`://[^"]*@`)

func (m *Import) secretLeftOut(subject string, from place) {
	m.notImported(subject, from, "its value may be a secret, and cluster.yaml holds none", "if it is none, add it by hand")
}

func (m *Import) loginLeftOut(server string, from place) {
	m.notImported("the login for "+server, from, "cluster.yaml never holds one",
		"set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile; `apply` writes the Secrets from them")
}
