package checks

import (
	"fmt"
	"regexp"
)

var csiUserName = regexp.MustCompile(`^([\w.-]+@[A-Za-z0-9.-]+|[A-Za-z0-9.-]+\\[\w.-]+)$`)

// CSIUser checks a user name against the forms with which the CSI driver starts.
func CSIUser(user string) Findings {
	if user == "" || csiUserName.MatchString(user) {
		return nil
	}
	return Findings{UserWithoutDomain.Finding(user,
		fmt.Sprintf("vCenter may accept the user %s, but the CSI driver exits on any name that is not NAME@DOMAIN or DOMAIN\\NAME", user),
		"add the domain, for example @vsphere.local; only letters, digits, dots, hyphens and (in the name) underscores are allowed")}
}
