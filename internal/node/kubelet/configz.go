package kubelet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// ErrConfigzClosed means that asking again will not help: the kubelet does not show /configz to this node.
var ErrConfigzClosed = errors.New("the kubelet does not show /configz to this node")

// ConfigzFix says what a node needs to read its own /configz.
const ConfigzFix = "a node may read /configz from Kubernetes 1.33 on, once `kubeadm-vsphere apply` has run with dynamicKubeletConfig: true"

// Configz returns the running kubelet's settings. It asks with the node's own credential and then, on a control plane, with admin.conf.
func (s Service) Configz(ctx context.Context, config *Config) (Fields, error) {
	if !s.Host.Live() {
		return nil, host.ErrNotLive
	}
	if config.Get("enableServer") != "true" || config.Get("enableDebuggingHandlers") != "true" {
		return nil, fmt.Errorf("%w: enableServer or enableDebuggingHandlers is off", ErrConfigzClosed)
	}
	err := fmt.Errorf("%w: no kubeconfig here has a client certificate", ErrConfigzClosed)
	for _, kubeconfig := range []string{config.CommandLine.Value("kubeconfig", host.KubeletKubeconfig), host.AdminKubeconfig} {
		found, _ := s.Host.ReadKubeconfig(kubeconfig) // only its key pair matters here
		credential, unusable := tls.X509KeyPair(found.TLS.CertData, found.TLS.KeyData)
		if unusable != nil {
			continue
		}
		transport := &http.Transport{TLSClientConfig: &tls.Config{
			Certificates: []tls.Certificate{credential},
			// The kubelet signs its own certificate, and not for this address. It is compared with the one on disk instead.
			InsecureSkipVerify: true,
			VerifyConnection:   func(state tls.ConnectionState) error { return s.verifyServer(config, state) },
		}}
		var body []byte
		if body, err = get(ctx, transport, "https://"+config.ServerAddress()+"/configz"); err == nil {
			return parseConfigz(body)
		}
		refused, ok := errors.AsType[statusError](err)
		if !ok || refused >= http.StatusInternalServerError {
			return nil, err
		}
		err = fmt.Errorf("%w: %w", ErrConfigzClosed, err)
	}
	return nil, err
}

// AwaitConfigz is Configz for a kubelet that has just started, whose server may not answer yet.
func (s Service) AwaitConfigz(ctx context.Context, config *Config) (running Fields, err error) {
	limited, cancel := context.WithTimeout(ctx, cmp.Or(s.Timeout, 20*time.Second))
	defer cancel()
	// The limit ends the asking, and not a question that is under way, whose own error is the result.
	_ = wait.Until(limited, s.interval(), func(context.Context) error {
		if running, err = s.Configz(ctx, config); errors.Is(err, ErrConfigzClosed) {
			return nil
		}
		return err
	})
	return running, err
}

func parseConfigz(body []byte) (Fields, error) {
	var dump struct{ KubeletConfig json.RawMessage }
	if json.Unmarshal(body, &dump) != nil || len(dump.KubeletConfig) == 0 {
		return nil, errors.New("/configz holds no kubeletconfig")
	}
	fields, _, err := ParseFields(dump.KubeletConfig)
	return fields, err
}

func (s Service) verifyServer(config *Config, state tls.ConnectionState) error {
	folder := config.CertificateDir()
	files := []string{config.Get("tlsCertFile").Text(), folder + "/kubelet.crt", folder + "/kubelet-server-current.pem"}
	if slices.ContainsFunc(files, func(file string) bool {
		content, _ := s.Host.ReadFile(file)
		block, _ := pem.Decode(content)
		return block != nil && bytes.Equal(block.Bytes, state.PeerCertificates[0].Raw)
	}) {
		return nil
	}
	return fmt.Errorf("the server's certificate is not the kubelet's in %s", folder)
}

// statusError is an answer other than 200.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("it answers %d %s", int(e), http.StatusText(int(e)))
}

func get(ctx context.Context, transport *http.Transport, address string) ([]byte, error) {
	const limit = 5 * time.Second
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: transport, Timeout: limit}).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, statusError(response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, input.MaxFileSize))
}
