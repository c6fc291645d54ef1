package packages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

// projectFingerprint is that of the key which has signed the Kubernetes project's repositories since they began.
// The project extends its life, so the key itself is fetched for each install.
const projectFingerprint = "DE15B14486CD377B9E876E1A234654DA9A296436"

// signingKey is a repository's key, or several, after the checks.
type signingKey struct {
	// armored holds only what was checked.
	armored []byte
	// valid lists the fingerprints of the keys that can sign today.
	valid []string
	// expired is the fingerprint of a key that is refused for its age alone.
	expired string
}

const ownSource = "or give the host a source for this release's folder yourself, which is then used with the key that you name"

// fetchKey gets the key from a file in a minor release's folder.
func fetchKey(ctx context.Context, repository, minor, file string, proxy proxyFunc) (signingKey, error) {
	address := repository + wellknown.MinorFolder + minor + file
	content, err := download(ctx, address, proxy)
	if err != nil {
		return signingKey{}, diag.WithFix(fmt.Errorf("fetch the repository's signing key: %w", err),
			"check install.repository in cluster.yaml, that it has this minor release, and that this host reaches it; "+ownSource)
	}
	key, err := checkKey(content, pinFor(repository), time.Now())
	if err == nil {
		return key, nil
	}
	// When the project extends its key's life, the folders of old releases keep the expired copy.
	for later := release.Newest; key.expired != "" && fmt.Sprintf("1.%d", later) != minor && later > release.Oldest; later-- {
		content, _ := download(ctx, fmt.Sprintf("%s%s1.%d%s", repository, wellknown.MinorFolder, later, file), proxy) // or the next one
		if extended, err := checkKey(content, key.expired, time.Now()); err == nil {
			return extended, nil
		}
	}
	return signingKey{}, fmt.Errorf("the signing key %s %w", address, err)
}

// pinFor is empty for a mirror, which may sign with a key of its own.
func pinFor(repository string) string {
	if strings.EqualFold(withoutScheme(repository), withoutScheme(wellknown.PackageRepository)) {
		return projectFingerprint
	}
	return ""
}

func download(ctx context.Context, address string, proxy proxyFunc) ([]byte, error) {
	const mostBytes, mostRedirects = 1 << 20, 10
	client := http.Client{
		Timeout:   time.Minute,
		Transport: &http.Transport{Proxy: proxy, DisableKeepAlives: true},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if len(earlier) > mostRedirects || earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
				return errors.New("it redirects too often, or away from https")
			}
			return nil
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", address, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, mostBytes))
}

// checkKey reads a key in either encoding. An error continues a sentence about it.
func checkKey(content []byte, pin string, now time.Time) (key signingKey, _ error) {
	packets := content
	if block, err := armor.Decode(bytes.NewReader(content)); err == nil {
		packets, _ = io.ReadAll(block.Body) // a part of a key does not parse
	}
	entities, err := openpgp.ReadKeyRing(bytes.NewReader(packets))
	if err != nil || len(entities) == 0 {
		return key, diag.WithFix(errors.New("is no OpenPGP key"), "see what answers at that address, which may be a proxy's or a login page")
	}
	var text bytes.Buffer
	encoder, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	if err != nil {
		return key, err
	}
	for _, entity := range entities {
		fingerprint := fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)
		if pin != "" && fingerprint != pin {
			return key, diag.WithFix(fmt.Errorf("has the fingerprint %s, and the Kubernetes project's is %s", fingerprint, pin),
				"find out who answers for that server. If the project has a new key, use a newer kubeadm-vsphere; "+ownSource)
		}
		if _, canSign := entity.SigningKey(now); canSign {
			key.valid = append(key.valid, fingerprint)
		}
		if err := entity.Serialize(encoder); err != nil {
			return key, err
		}
	}
	if len(key.valid) == 0 {
		why, expired := whyInvalid(entities[0], now)
		if expired {
			key.expired = fmt.Sprintf("%X", entities[0].PrimaryKey.Fingerprint)
		}
		return key, diag.WithFix(errors.New(why), "check this host's clock, and refresh a mirror's copy of the key")
	}
	if err := encoder.Close(); err != nil {
		return key, err
	}
	key.armored = append(text.Bytes(), '\n')
	return key, nil
}

func whyInvalid(entity *openpgp.Entity, now time.Time) (why string, expired bool) {
	created := entity.PrimaryKey.CreationTime
	switch signature, _ := entity.PrimarySelfSignature(); {
	case entity.Revoked(now):
		return "has been revoked", false
	case now.Before(created):
		return "is not valid before " + created.UTC().Format(time.DateOnly), false
	case signature != nil && entity.PrimaryKey.KeyExpired(signature, now):
		return "expired on " + created.Add(time.Duration(*signature.KeyLifetimeSecs)*time.Second).UTC().Format(time.DateOnly), true
	}
	return "cannot sign today", false
}

// isIn reports whether a file has the same keys, in a form that is still valid.
func (k signingKey) isIn(content []byte) bool {
	other, err := checkKey(content, "", time.Now())
	return err == nil && !slices.ContainsFunc(k.valid, func(fingerprint string) bool { return !slices.Contains(other.valid, fingerprint) })
}

// writeKey leaves a file in which the owner has put another key, which is then the one that counts.
func writeKey(h *host.Host, path string, key signingKey) error {
	file, err := owned.Read(h, path)
	if err != nil {
		return err
	}
	if present, _ := checkKey(file.Content, "", time.Now()); file.Foreign() && !slices.Contains(key.valid, present.expired) {
		return checkOwnersKey(h, path)
	}
	return owned.Write(h, path, key.armored)
}

// checkOwnersKey finds a key that has expired, of which apt would only say that a repository is not signed.
func checkOwnersKey(h *host.Host, path string) error {
	content, _ := h.ReadFile(path) // all else is for the package manager to judge
	if key, err := checkKey(content, "", time.Now()); key.expired != "" {
		return diag.WithFix(fmt.Errorf("the signing key %s %s", path, err.Error()),
			"fetch it again from the repository, or remove the source that names it, so that this tool adds its own")
	}
	return nil
}

// firstFree returns the first of some files that is not the owner's.
func firstFree(h *host.Host, paths ...string) (string, error) {
	for _, path := range paths {
		if file, err := owned.Read(h, path); err != nil || !file.Foreign() {
			return path, err
		}
	}
	last := paths[len(paths)-1]
	return "", diag.WithFix(fmt.Errorf("%s has been edited, and does not name this release's repository", last), "edit it again, or remove it")
}
