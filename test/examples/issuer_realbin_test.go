//go:build realbin

package examples

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// issuer is a stand-in for an OpenID Connect provider, on loopback. It serves discovery and its key, and has no login.
type issuer struct {
	*httptest.Server
	key *rsa.PrivateKey
}

var encode = base64.RawURLEncoding.EncodeToString

func startIssuer(t *testing.T) *issuer {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys"}`, r.Host)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes()))
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	return &issuer{server, key}
}

func (i *issuer) authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw})
}

// token is an ID token of ada@example.com, who is in the group ops.
func (i *issuer) token(t *testing.T, client string) string {
	t.Helper()
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": %q, "exp": %d, "sub": "1", "email": "ada@example.com", "groups": ["ops"]}`,
		i.URL, client, time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(rand.Reader, i.key, crypto.SHA256, digest[:])
	must(t, err)
	return signed + "." + encode(signature)
}
