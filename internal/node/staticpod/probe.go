package staticpod

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// errUnauthorized is an answer that no wait changes.
var errUnauthorized = errors.New("it refuses the kubelet's probes, which have no login, so the kubelet would kill it again and again")

// prober, like the kubelet, verifies no certificate and sends none.
var prober = &http.Client{
	Timeout:   5 * time.Second,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

// probeAll sends a container's own HTTP probes. One that fails only the liveness probe would be killed minutes later.
func probeAll(ctx context.Context, container corev1.Container) error {
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe == nil || probe.HTTPGet == nil {
			continue
		}
		if err := send(ctx, probeURL(container, probe.HTTPGet)); err != nil {
			return fmt.Errorf("%s is not healthy: %w", container.Name, err)
		}
	}
	return nil
}

func probeURL(container corev1.Container, get *corev1.HTTPGetAction) string {
	port := get.Port.String()
	for _, named := range container.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(cmp.Or(get.Host, "localhost"), port) + "/" + strings.TrimPrefix(get.Path, "/")
}

func send(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode < http.StatusBadRequest:
		return nil
	case response.StatusCode == http.StatusUnauthorized:
		return errUnauthorized
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // the status says enough without it
	answer := url + " answers " + response.Status
	for line := range strings.Lines(string(body)) {
		if failed, found := strings.CutPrefix(line, "[-]"); found {
			answer += "; " + strings.TrimSpace(failed)
		}
	}
	return errors.New(answer)
}
