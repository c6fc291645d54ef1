package packages

import (
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// Proxy is an HTTP proxy, and the comma-separated hosts to reach without it. The zero value is none.
type Proxy struct{ URL, NoProxy string }

// variables passes on the environment's proxy variables, which every other program is kept from. Without any, they are p's.
// apt and dnf prefer their own settings to these.
func (p Proxy) variables() (variables []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(strings.ToLower(name), "_proxy") {
			variables = append(variables, variable)
		}
	}
	if p.URL == "" || inEnvironment() {
		return variables
	}
	return append(variables, "http_proxy="+p.URL, "https_proxy="+p.URL, "no_proxy="+p.NoProxy)
}

func inEnvironment() bool {
	config := httpproxy.FromEnvironment()
	return config.HTTPProxy != "" || config.HTTPSProxy != ""
}

// proxyFunc is that of [http.Transport].
type proxyFunc = func(*http.Request) (*url.URL, error)

// orManagers chooses the proxy for a download of our own as the package manager would, given the one in its settings.
func (p Proxy) orManagers(configured string) proxyFunc {
	config := httpproxy.FromEnvironment()
	if !inEnvironment() {
		config = &httpproxy.Config{HTTPProxy: p.URL, HTTPSProxy: p.URL, NoProxy: p.NoProxy}
	}
	switch configured {
	case "":
	case "DIRECT", "false", "_none_":
		return nil
	default:
		config.HTTPProxy, config.HTTPSProxy = configured, configured
	}
	return func(request *http.Request) (*url.URL, error) { return config.ProxyFunc()(request.URL) }
}
