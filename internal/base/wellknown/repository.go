package wellknown

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const (
	// PackageRepository is the Kubernetes project's own.
	PackageRepository = "https://pkgs.k8s.io"
	// MinorFolder, followed by a minor release such as 1.34, is that release's place in a repository.
	MinorFolder = "/core:/stable:/v"
	// RepositoryFix says how to write a repository's URL.
	RepositoryFix = "give the URL below which core:/stable:/v1.34 lies, such as https://mirror.example/kubernetes"
)

// plainURL has no character that means something in a source list or a .repo file.
var plainURL = regexp.MustCompile(`^https?://[\w.:\[\]-]+(/[\w.:~%+=/-]*)?$`)

// ParseRepository checks the URL of a package repository, and returns it without a final slash. An error does not quote it.
func ParseRepository(text string) (string, error) {
	switch parsed, err := url.Parse(text); {
	case strings.Contains(text, "@"):
		return "", errors.New("holds a login, which would end up in files that everybody can read")
	case err != nil || parsed.Hostname() == "" || !plainURL.MatchString(text):
		return "", errors.New("is not a plain http or https URL")
	case strings.Contains(text, "/core:"):
		return "", errors.New("goes too far down: the tool adds the folder of each minor release")
	}
	return strings.TrimRight(text, "/"), nil
}
