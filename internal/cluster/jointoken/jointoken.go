// Package jointoken is what lets a VM into a cluster: kubeadm's bootstrap token,
// the hash of the cluster's CA and, for a control plane, the certificate key.
package jointoken

import (
	"net"
	"regexp"
	"strconv"
	"strings"

	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/pubkeypin"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

// Info is the arguments of kubeadm join.
type Info struct {
	Endpoint       string
	Token          bootstrap.Secret
	CACertHashes   []string
	CertificateKey bootstrap.Secret
}

var (
	keyPattern  = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	namePattern = regexp.MustCompile(`^[0-9a-z][0-9a-z.-]*$`)
)

const whereFrom = "run `kubeadm-vsphere token` on a control plane, and use what it prints"

// Normalize checks the form of what is set, and returns it in kubeadm's spelling.
// No message quotes a value: a secret is easily given to the wrong flag.
func (t Info) Normalize() (Info, error) {
	var problems diag.Problems
	wrong := func(field, message string) {
		problems = append(problems, diag.Problem{Field: field, Message: message, Fix: whereFrom})
	}
	if t.Endpoint != "" {
		t.Endpoint = hostPort(t.Endpoint)
		if t.Endpoint == "" {
			wrong("ENDPOINT", "must be the API server's HOST:PORT")
		}
	}
	if t.Token != "" && !bootstraputil.IsValidBootstrapToken(t.Token.Reveal()) {
		wrong("--token", "must be 6 and 16 lower-case letters or digits, with a dot between them")
	}
	if t.CertificateKey != "" && !keyPattern.MatchString(t.CertificateKey.Reveal()) {
		wrong("--certificate-key", "must be 64 hexadecimal digits")
	}
	if t.Token != "" && len(t.CACertHashes) == 0 {
		wrong("--discovery-token-ca-cert-hash",
			"is needed: without it, whatever answers at the endpoint would get the token and control this node")
	}
	hashes := make([]string, len(t.CACertHashes))
	for i, hash := range t.CACertHashes {
		hashes[i] = strings.ToLower(strings.TrimSpace(hash))
		if pubkeypin.NewSet().Allow(hashes[i]) != nil {
			wrong("--discovery-token-ca-cert-hash", "must be sha256: and 64 hexadecimal digits")
		}
	}
	t.CACertHashes = hashes
	return t, problems.Err()
}

// hostPort returns the empty string for what is no endpoint.
func hostPort(endpoint string) string {
	endpoint = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(endpoint), "https://"), "/")
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		host, port = strings.Trim(endpoint, "[]"), "6443"
	}
	if ip := net.ParseIP(host); ip != nil {
		host = ip.String()
	} else if !namePattern.MatchString(host) || bootstraputil.IsValidBootstrapToken(host) { // a token would be sent to DNS
		return ""
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return ""
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10))
}

// NeedToken returns the error for an Info without a token.
func (t Info) NeedToken() error {
	if t.Token != "" {
		return nil
	}
	return diag.Problems{{
		Message: "joining needs a token: pass --token or --token-file, or set " + wellknown.TokenVariable,
		Fix:     whereFrom,
	}}
}

// Command is the join command with the secrets in it.
func (t Info) Command() string {
	endpoint := t.Endpoint
	if strings.HasPrefix(endpoint, "[") { // a shell would take it for a pattern
		endpoint = "'" + endpoint + "'"
	}
	words := []string{"kubeadm-vsphere", "join", endpoint, "--token", t.Token.Reveal()}
	for _, hash := range t.CACertHashes {
		words = append(words, "--discovery-token-ca-cert-hash", hash)
	}
	if t.CertificateKey != "" {
		words = append(words, "--control-plane", "--certificate-key", t.CertificateKey.Reveal())
	}
	return strings.Join(words, " ")
}
