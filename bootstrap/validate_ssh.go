package bootstrap

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// loginName allows a directory's user@domain and DOMAIN\user, and nothing that ssh could take for an option.
var loginName = regexp.MustCompile(`^\w[\w.@\\-]*\$?$`)

// validateSSH looks for no file: a node reads cluster.yaml too, and has neither.
func (v *validator) validateSSH() {
	if user := v.SSH.User; user != "" && !loginName.MatchString(user) {
		v.reject("ssh.user", fmt.Sprintf("%q is no user name", user), "write only the name, for example ops")
	}
	if port := v.SSH.Port; port < 0 || port > 65535 {
		v.reject("ssh.port", fmt.Sprintf("%d is no port", port), "use 1 to 65535, or leave it out")
	}
	v.validateSSHPath("ssh.identityFile", v.SSH.IdentityFile)
	v.validateSSHPath("ssh.configFile", v.SSH.ConfigFile)
}

// validateSSHPath never quotes the value, which may be a key.
func (v *validator) validateSSHPath(field, path string) {
	if strings.ContainsFunc(path, unicode.IsControl) || strings.Contains(path, "PRIVATE KEY") {
		v.reject(field, "is no path", "name the file, and keep its content out of cluster.yaml")
	}
}
