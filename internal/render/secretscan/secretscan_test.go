package secretscan

import "testing"

func TestFind(t *testing.T) {
	const kubeconfig = "kind: Config\nclusters: [{name: a, cluster: {server: 'https://a.example:8443/a@b'}}]\nusers:\n- name: a\n  user: "
	for content, want := range map[string]string{
		"-----BEGIN EC PRIVATE KEY-----\nAAAA\n":                                             "a private key",
		`{"keys": [{"kty": "EC", "d": "AAAA"}]}`:                                             "a private key",
		"# eyJhbGciOiJub25l.eyJzdWIiOiJh.c2lnbmF0dXJl":                                       "a signed token",
		"endpoint: https://me:pw@a.example":                                                  "a password in a URL",
		"a: b\n---\nresources: [{providers: [{aescbc: {keys: [{name: a, secret: AAAA}]}}]}]": "a value for secret",
		kubeconfig + "{token: abc}":                                                          "a value for token",
		kubeconfig + "{username: me, password: 1234}":                                        "a value for password",
		kubeconfig + "{client-key-data: AAAA}":                                               "a value for client-key-data",
		kubeconfig + "{auth-provider: {config: {client-secret: abc}}}":                       "a value for client-secret",
		kubeconfig + "{exec: {env: [{name: API_TOKEN, value: abc}]}}":                        "a variable with a secret",
		"{kind: Secret, stringData: {a: b}}":                                                 "a Secret",
		"31ada4fd-adec-460c,kubelet,10001,\"a,b\"\n":                                         "a list of tokens",
		"[Global]\nuser = me\npassword = \"abc\"\n":                                          "a password or a token",

		"": "",
		"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n":                                           "",
		`{"keys": [{"kty": "RSA", "n": "AAAA", "e": "AQAB"}]}`:                                                     "",
		kubeconfig + "{tokenFile: /etc/token, client-key: /etc/a.key, token: null} # token: abc":                   "",
		"rules: [{level: Metadata, resources: [{resources: [secrets, tokenreviews]}]}]":                            "",
		"resources: [{resources: [secrets], providers: [{kms: {name: vault-key, endpoint: 'unix:///kms.sock'}}]}]": "",
	} {
		if got := Find([]byte(content)); got != want {
			t.Errorf("got %q, want %q in:\n%s", got, want, content)
		}
	}
}
