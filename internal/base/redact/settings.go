// Package redact tells secrets from other values, and hides them.
//
// Its rules err toward hiding: a setting that is hidden is still named, and a secret that is printed cannot be taken back.
package redact

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Mask is printed in place of a secret.
const Mask = "[redacted]"

var (
	// anyLogin matches user:password@, with or without a scheme. A password may hold any character.
	anyLogin = regexp.MustCompile(`(?s):.*@`)
	// loginInURL stays within one JSON string.
	loginInURL = regexp.MustCompile(`://[^"]*@`)
	// namedSecret matches a secret with a name of its own, in a query or a list of headers.
	namedSecret = regexp.MustCompile(`(?i)(passw\w*|secret|token|api[-_]?key|authorization)\s*[=:]|bearer\s`)

	secretName = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|headers$|(access|api|private)[-_]?key|` +
		`(^|[-_])(pass|peerpass|pwd|pw|key|auth)$|^bgp_?peers$`)
	secretSuffix = regexp.MustCompile(`(?i)(password|passwd|secret|token|credentials?|key)$`)
	// aboutSecret matches the names of settings that only say where a secret is, or how it is treated.
	aboutSecret = regexp.MustCompile(`(?i)[-_](file|dir|path|ttl|expiration|period|version|syncs)$|^requestheader-`)
	// A first slash alone proves nothing: one base64 secret in 64 has it.
	filePath = regexp.MustCompile(`^/[a-z]+/`)
)

// IsSecret reports whether a flag or a variable may hold a secret. A flag's name comes without its dashes.
func IsSecret(name, value string) bool {
	_, notBoolean := strconv.ParseBool(value)
	switch {
	case anyLogin.MatchString(value):
		return true
	case name == "storage-driver-password":
		return value != "" // also one that reads as a boolean or a path
	case value == "", notBoolean == nil, name == "feature-gates":
		return false
	case namedSecret.MatchString(value), hasSecretSuffix(name, value):
		return true
	}
	return secretName.MatchString(name) && !aboutSecret.MatchString(name) && !filePath.MatchString(value)
}

func hasSecretSuffix(name, value string) bool {
	return secretSuffix.MatchString(name) && value != "" && !strings.HasPrefix(value, "/")
}

// Value returns the value of a flag or a variable as it may be printed. It also hides a password such as 1, which reads as a boolean.
func Value(name, value string) string {
	if IsSecret(name, value) || hasSecretSuffix(name, value) {
		return Mask
	}
	return value
}

// IsSecretField is for a field of a Kubernetes configuration file, by its dotted path. The value is text or JSON.
// The names of such fields are known, so a word such as "token" in one means nothing.
func IsSecretField(path, value string) bool {
	switch top, _, _ := strings.Cut(path, "."); top {
	case "staticPodURLHeader":
		return value != "null" && value != "{}"
	case "staticPodURL":
		address, err := url.Parse(strings.Trim(value, `"`))
		if err != nil || address.User != nil || address.RawQuery != "" {
			return true
		}
	}
	return loginInURL.MatchString(value)
}
