package redact

import (
	"regexp"
	"strings"

	bootstraputil "k8s.io/cluster-bootstrap/token/util"
)

var (
	// A token's first part is its public name.
	bootstrapToken = regexp.MustCompile(`\b([a-z0-9]{6})\.[a-z0-9]{16}\b`)
	// A digest has the same shape as a certificate key, but says what it is.
	certificateKey = regexp.MustCompile(`(sha256:)?\b[0-9a-fA-F]{64}\b`)
)

// Tokens hides bootstrap tokens and certificate keys.
func Tokens(text string) string {
	text = bootstrapToken.ReplaceAllString(text, "$1."+Mask)
	return certificateKey.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "sha256:") {
			return match
		}
		return Mask
	})
}

var userInfo = regexp.MustCompile(`://[^"\n]*@`)

// Logins hides the login in each URL.
func Logins(text string) string { return userInfo.ReplaceAllString(text, "://"+Mask+"@") }

// Each of these matches what comes before a value.
var (
	passwordKey = regexp.MustCompile(`(?i)(password|passwd|passphrase)["']?[ \t]*[:=][ \t]*|://[^/\s:@]+:|bearer[ \t]+`)
	// settingKey matches a flag, or a key whose name ends like a secret's. Its one group is the name.
	settingKey    = regexp.MustCompile(`(?i)(--[\w.-]+|[\w.-]*(?:secret|token|api[-_]?key|authorization))["']?[ \t]*[:=][ \t]*`)
	variableName  = regexp.MustCompile(`^\s*- name: `)
	variableValue = regexp.MustCompile(`^\s*value: `)
)

// Lines hides the secrets in YAML or INI: passwords, flags, variables and logins. It returns one line for each that it gets.
func Lines(lines []string) []string {
	shown := make([]string, len(lines))
	variable, secretDepth := "", -1
	for i, line := range lines {
		depth := len(line) - len(strings.TrimLeft(line, " \t-"))
		if secretDepth >= 0 && (depth > secretDepth || depth == len(line)) {
			// The secret's value goes on below its key.
			shown[i] = maskFrom(line, depth)
			continue
		}
		start := secretStart(line, variable)
		shown[i], secretDepth = maskFrom(line, start), -1
		if start >= 0 {
			secretDepth = depth
		}
		variable = ""
		if key := variableName.FindString(line); key != "" {
			variable = strings.Trim(line[len(key):], `"'`)
		}
	}
	return shown
}

func maskFrom(line string, start int) string {
	if start < 0 || start == len(line) {
		return line
	}
	return line[:start] + Mask
}

// secretStart returns where the first secret of a line starts, or -1. The variable is the one that the line before names.
func secretStart(line, variable string) int {
	isSecret := func(name string, start int) bool { return IsSecret(name, strings.Trim(line[start:], `"'`)) }
	if key := variableValue.FindString(line); key != "" && isSecret(variable, len(key)) {
		return len(key)
	}
	start := -1
	if key := passwordKey.FindStringIndex(line); key != nil {
		start = key[1]
	}
	for _, key := range settingKey.FindAllStringSubmatchIndex(line, -1) {
		name := strings.TrimPrefix(line[key[2]:key[3]], "--")
		if (start < 0 || key[1] < start) && isSecret(name, key[1]) {
			return key[1]
		}
	}
	return start
}

var wholeKey = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// IsJoinSecret reports whether a text has the form of a bootstrap token or a certificate key.
func IsJoinSecret(text string) bool {
	return bootstraputil.IsValidBootstrapToken(text) || wholeKey.MatchString(text)
}
