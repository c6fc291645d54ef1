package redact

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSecretsAreToldFromSettingsAboutThem(t *testing.T) {
	for secret, settings := range map[string][]string{
		"hidden": {
			"oidc-issuer-url=https://sso.example/a@b", "HTTPS_PROXY=http://me:pw@proxy:3128", "HTTPS_PROXY=me:pw@proxy:3128",
			"HTTPS_PROXY=me:p/w@proxy:3128", "AWS_SECRET_ACCESS_KEY=abc", "initial-cluster-token=abc", "oidc-client-secret=/Zx9+k/Q",
			"DB_PASS=abc", "OTEL_EXPORTER_OTLP_HEADERS=x-team=abc", "audit-url=https://log.example/in?token=abc",
			"KMS_PASSPHRASE=abc", "EXTRA=Authorization=Bearer abc", "SIGNINGKEY=abc",
		},
		"shown": {
			"token-auth-file=/etc/tokens.csv", "service-account-max-token-expiration=24h", "enable-bootstrap-token-auth=true",
			"HTTPS_PROXY=http://proxy:3128", "bind-address=::", "kubelet-client-key=/etc/pki/client.key", "PASSWORD=",
			"authentication-token-webhook-version=v1", "requestheader-username-headers=X-Remote-User", "feature-gates=BoundToken=true",
			"controllers=*,tokencleaner",
		},
	} {
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			want := value
			if secret == "hidden" {
				want = "[redacted]"
			}
			if got := Value(name, value); got != want || IsSecret(name, value) != (secret == "hidden") {
				t.Errorf("%s is printed as %q, and should be %s", setting, got, secret)
			}
		}
	}
	if IsSecret("use-service-account-credentials", "false") || Value("PASSWORD", "1") != "[redacted]" {
		t.Error("a boolean under a secret's name must be copied, and never printed")
	}
}

func TestAFieldIsSecretByItsValueOrItsKnownName(t *testing.T) {
	for field, secret := range map[string]bool{
		`staticPodURLHeader.Authorization=["abc"]`:       true,
		`staticPodURL="https://pods.example/?sig=abc"`:   true,
		`staticPodURL=https://pods.example/list`:         false,
		`tracing.endpoint="https://me:pw@trace.example"`: true,
		`a=["https://a.example","me@b.example"]`:         false,
		`configMapAndSecretChangeDetectionStrategy=Get`:  false,
	} {
		if path, value, _ := strings.Cut(field, "="); IsSecretField(path, value) != secret {
			t.Errorf("%s: want secret=%t", field, secret)
		}
	}
}

func TestTokensAndLoginsInText(t *testing.T) {
	key := strings.Repeat("ab", 32)
	got := Logins(Tokens("abcdef.0123456789abcdef " + key + " sha256:" + key + " https://me:p/w@git.example/x"))
	if want := "abcdef.[redacted] [redacted] sha256:" + key + " https://[redacted]@git.example/x"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinesHidesSecretsAndNothingElse(t *testing.T) {
	const document = `
vsphere.conf: |
  password = "SECRET
  user = me
  password:
    SECRET
  secretName: login
args:
  - --oidc-client-secret=SECRET
  - --token-auth-file=/etc/tokens.csv
automountServiceAccountToken: false
env:
  - name: KMS_PASSPHRASE
    value: SECRET
  - name: API_TOKEN
    value: SECRET
      SECRET
  - name: ZONE
    value: a
image: registry.example/a:v1@sha256:0123
proxy: http://me:SECRET
token: SECRET
tolerations:
  - key: dedicated
volumes:
  - secret:
      secretName: login`
	got := Lines(strings.Split(strings.ReplaceAll(document, "SECRET", "hunter2"), "\n"))
	want := strings.NewReplacer(`"SECRET`, "[redacted]", "SECRET", "[redacted]").Replace(document)
	if diff := cmp.Diff(strings.Split(want, "\n"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
