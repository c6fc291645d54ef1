package bootstrap

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ParseServer splits a host, host:port or URL. The port is 0 where the text has none.
// A login inside a URL is dropped, and no error quotes the text.
func ParseServer(server string) (host string, port int, err error) {
	if address, err := netip.ParseAddr(server); err == nil && address.Zone() == "" {
		return address.Unmap().String(), 0, nil
	}
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(server)
	switch {
	case err != nil:
		return "", 0, errors.New("is no host, host:port or URL")
	case parsed.Scheme != "https":
		return "", 0, errors.New("must use https")
	case !strings.EqualFold(strings.Trim(parsed.Path, "/"), "sdk") && strings.Trim(parsed.Path, "/") != "":
		return "", 0, errors.New("has a path other than /sdk")
	}
	if parsed.Port() != "" {
		if port, err = strconv.Atoi(parsed.Port()); err != nil || !validPort(port) {
			return "", 0, errors.New("has a port outside 1 to 65535")
		}
	}
	host = strings.ToLower(parsed.Hostname())
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return address.Unmap().String(), port, nil
	}
	// A name of digits and dots alone is a mistyped address.
	if len(validation.IsDNS1123Subdomain(strings.TrimSuffix(host, "."))) > 0 || strings.Trim(host, "0123456789.") == "" {
		return "", 0, errors.New("is no valid host name or IP address")
	}
	return host, port, nil
}

// ParseThumbprint returns a SHA-256 or SHA-1 digest in the one spelling that the addons accept.
func ParseThumbprint(thumbprint string) (string, error) {
	// openssl puts "sha256 Fingerprint=" before it, and the certificate viewer of Windows an invisible mark.
	thumbprint = thumbprint[strings.IndexByte(thumbprint, '=')+1:]
	digest, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "", "\n", "", "-", "", "\u200e", "").Replace(thumbprint))
	if err != nil || len(digest) != 20 && len(digest) != 32 {
		return "", errors.New("is no SHA-256 or SHA-1 digest: those are 32 or 20 pairs of hexadecimal digits")
	}
	return strings.ReplaceAll(fmt.Sprintf("% X", digest), " ", ":"), nil
}

func validPort(port int) bool { return port >= 1 && port <= 65535 }

func joinHostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
