package guestinfo

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Login is how this tool will log in to a new VM.
type Login struct {
	// User is root, or is made with sudo and no password.
	User string
	// Port is where the template's sshd listens, or 0 for 22. The guest waits for an answer there; it does not move its sshd.
	Port int
	// PublicKey is a line of authorized_keys without options. Its comment is left out.
	PublicKey string
}

// userName is what useradd takes everywhere, and what sudoers reads as a user and not as an alias.
var userName = regexp.MustCompile(`^[a-z_][A-Za-z0-9_.-]{0,31}$`)

// Validate refuses a login that a guest could not set up.
func (l Login) Validate() error {
	if !userName.MatchString(l.User) || l.User == "default" { // to cloud-init, that is the image's own user
		return diag.WithFix(fmt.Errorf("a new VM cannot be given the user %q", l.User),
			"set ssh.user in cluster.yaml to a name in lower case, for example ops")
	}
	if l.Port < 0 || l.Port > 65535 {
		return fmt.Errorf("%d is no port", l.Port)
	}
	_, err := ParsePublicKey(l.PublicKey)
	return err
}

// errNoKey does not repeat the text, which may be a private key.
var errNoKey = errors.New("the text is not one public SSH key")

// ParsePublicKey returns the type and the base64 text of the one key in text, without its comment. A certificate is no key.
func ParsePublicKey(text string) (string, error) {
	words := strings.Fields(text)
	if len(words) < 2 || strings.ContainsAny(strings.TrimSpace(text), "\r\n") {
		return "", errNoKey
	}
	blob, err := base64.StdEncoding.DecodeString(words[1])
	if err != nil {
		return "", errNoKey
	}
	key, err := ssh.ParsePublicKey(blob)
	if _, isCertificate := key.(*ssh.Certificate); err != nil || isCertificate || key.Type() != words[0] {
		return "", errNoKey
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), nil
}

// ParseHostKey checks what a guest has published under [HostKey], and returns it as a mark holds it.
func ParseHostKey(text string) (string, error) {
	key, err := ParsePublicKey(text)
	if err != nil || !strings.HasPrefix(key, ssh.KeyAlgoED25519+" ") {
		return "", errors.New("the text is not one public Ed25519 key")
	}
	return key, nil
}
