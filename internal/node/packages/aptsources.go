package packages

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

const (
	// usualList is the name in Kubernetes' own instructions, so whoever follows them later replaces the entry and adds no second one.
	usualList = "/etc/apt/sources.list.d/kubernetes.list"
	// spareList is for a host whose owner has that name.
	spareList = "/etc/apt/sources.list.d/kubeadm-vsphere.list"
	aptKey    = "/etc/apt/keyrings/kubeadm-vsphere.asc"
)

func (a apt) sources() (sources []source, _ error) {
	const folder = "/etc/apt/sources.list.d/"
	for _, name := range slices.Concat([]string{"/etc/apt/sources.list"}, a.Host.Glob(folder+"*.list"), a.Host.Glob(folder+"*.sources")) {
		file, err := owned.Read(a.Host, name)
		if err != nil {
			return nil, err
		}
		parse := parseOneLine
		if strings.HasSuffix(name, ".sources") {
			parse = parseDeb822
		}
		for _, s := range parse(string(file.Content)) {
			s.file, s.ours, s.url = name, file.Ours, strings.TrimRight(strings.ReplaceAll(s.url, "%3a", ":"), "/")
			if strings.Contains(s.url, wellknown.MinorFolder) {
				sources = append(sources, s)
			}
		}
	}
	return sources, nil
}

var (
	oneLine  = regexp.MustCompile(`(?m)^[ \t]*deb[ \t]+(?:\[([^\]\n]*)\][ \t]*)?(\S+)`)
	signedBy = regexp.MustCompile(`signed-by=(\S+)`)
	stanzas  = regexp.MustCompile(`\n\s*\n`)
	// field matches a field of a stanza with the lines that continue it.
	field = regexp.MustCompile(`(?m)^([A-Za-z-]+):(.*(?:\n[ \t].*)*)`)
)

func parseOneLine(text string) (sources []source) {
	for _, entry := range oneLine.FindAllStringSubmatch(text, -1) {
		s := source{url: entry[2]}
		if option := signedBy.FindStringSubmatch(entry[1]); option != nil {
			s.key = option[1]
		}
		sources = append(sources, s)
	}
	return sources
}

func parseDeb822(text string) (sources []source) {
	for _, stanza := range stanzas.Split(text, -1) {
		fields := map[string]string{}
		for _, match := range field.FindAllStringSubmatch(stanza, -1) {
			fields[strings.ToLower(match[1])] = strings.TrimSpace(match[2])
		}
		if slices.Contains([]string{"no", "false"}, strings.ToLower(fields["enabled"])) {
			continue
		}
		for url := range strings.FieldsSeq(fields["uris"]) {
			sources = append(sources, source{url: url, key: fields["signed-by"]})
		}
	}
	return sources
}

// use leaves a folder that the owner has listed to that entry: apt refuses to work at all with two that name different keys.
func (a apt) use(ctx context.Context, repository, minor string) error {
	url := repository + wellknown.MinorFolder + minor + "/deb"
	sources, err := a.sources()
	if err != nil {
		return err
	}
	listed := slices.IndexFunc(sources, func(s source) bool { return !s.ours && withoutScheme(s.url) == withoutScheme(url) })
	if listed >= 0 && sources[listed].key != aptKey {
		return cmp.Or(a.removeListsBut("", sources), checkOwnersKey(a.Host, sources[listed].key))
	}
	key, err := fetchKey(ctx, repository, minor, "/deb/Release.key", a.Proxy.orManagers(a.configuredProxy(ctx, url)))
	if err != nil {
		return err
	}
	if listed >= 0 { // the owner has edited our entry, and kept our key
		return cmp.Or(a.removeListsBut("", sources), writeKey(a.Host, aptKey, key))
	}
	keyFile := a.ownersKey(sources, repository, key)
	if keyFile == "" {
		keyFile = aptKey
		if err := writeKey(a.Host, aptKey, key); err != nil {
			return err
		}
	}
	list, err := firstFree(a.Host, usualList, spareList)
	if err != nil {
		return err
	}
	if err := a.removeListsBut(list, sources); err != nil {
		return err
	}
	return owned.Write(a.Host, list, fmt.Appendf(nil, "%sdeb [signed-by=%s] %s/ /\n", owned.Header, keyFile, url))
}

// withoutScheme is how apt tells whether two entries are one.
func withoutScheme(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	return rest[strings.LastIndex(rest, "@")+1:]
}

// ownersKey finds a file in which the owner has this very key for another minor release.
// With the same file in both entries, the owner can later move theirs to this release.
func (a apt) ownersKey(sources []source, repository string, key signingKey) string {
	for _, s := range sources {
		if s.ours || s.repository() != repository || !strings.HasPrefix(s.key, "/") || s.key == aptKey {
			continue
		}
		if content, err := a.Host.ReadFile(s.key); err == nil && key.isIn(content) {
			return s.key
		}
	}
	return ""
}

func (a apt) removeListsBut(kept string, sources []source) error {
	for _, s := range sources {
		if !s.ours || s.file == kept {
			continue
		}
		if err := owned.Remove(a.Host, s.file); err != nil {
			return err
		}
	}
	return nil
}

// configuredProxy is the proxy that apt itself would use for a URL.
func (a apt) configuredProxy(ctx context.Context, url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	server, _, _ := strings.Cut(withoutScheme(url), "/")
	server, _, _ = strings.Cut(server, ":")
	for _, option := range []string{scheme + "::Proxy::" + server, "http::Proxy::" + server, scheme + "::Proxy", "http::Proxy"} {
		assignment, _ := a.Host.Output(ctx, "apt-config", "shell", "PROXY", "Acquire::"+option) // without an answer, there is none
		if proxy := strings.Trim(strings.TrimPrefix(assignment, "PROXY="), "'"); proxy != "" {
			return proxy
		}
	}
	return ""
}
