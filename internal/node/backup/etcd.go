package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Etcd is how to reach an etcd member. The files are paths on the node.
type Etcd struct {
	URL                       string
	CAFile, CertFile, KeyFile string
}

// EtcdOf returns the first member that a control plane's API server uses, with its credentials. That covers an external etcd too.
func EtcdOf(apiServer *controlplane.Manifest) (*Etcd, error) {
	args := apiServer.Args()
	first, _, _ := strings.Cut(args.Value("etcd-servers"), ",")
	if first == "" {
		return nil, fmt.Errorf("%s has no --etcd-servers", apiServer.Component.Path())
	}
	return &Etcd{URL: first, CAFile: args.Value("etcd-cafile"), CertFile: args.Value("etcd-certfile"), KeyFile: args.Value("etcd-keyfile")}, nil
}

// save streams a snapshot into a file that `etcdutl snapshot restore` takes.
func (e *Etcd) save(ctx context.Context, h *host.Host, name string) error {
	local, err := h.Resolve(name)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(local, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = e.download(ctx, h, file); err == nil {
		err = errors.Join(file.Sync(), checkSnapshot(file))
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("take a snapshot of etcd at %s into %s: %w", e.URL, path.Dir(name), err)
	}
	return nil
}

// download makes the one gRPC call by hand: etcd's client and gRPC would add megabytes to the program.
func (e *Etcd) download(ctx context.Context, h *host.Host, out io.Writer) error {
	config, err := e.tlsConfig(h)
	if err != nil {
		return err
	}
	const patience = 2 * time.Minute
	transport := &http.Transport{TLSClientConfig: config, Protocols: new(http.Protocols), TLSHandshakeTimeout: patience, ResponseHeaderTimeout: patience}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	emptyMessage := bytes.NewReader(make([]byte, frameHeader))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(e.URL, "/")+"/etcdserverpb.Maintenance/Snapshot", emptyMessage)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.New("it answered " + response.Status)
	}
	if err := copyBlobs(out, response.Body); err != nil {
		return err
	}
	outcome := func(key string) string { return cmp.Or(response.Trailer.Get(key), response.Header.Get(key)) }
	if outcome("Grpc-Status") != "0" {
		return fmt.Errorf("it answered with gRPC status %q: %s", outcome("Grpc-Status"), outcome("Grpc-Message"))
	}
	return nil
}

func (e *Etcd) tlsConfig(h *host.Host) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CAFile != "" {
		authorities, err := h.ReadFile(e.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(authorities)
	}
	if e.CertFile != "" {
		certificate, certificateErr := h.ReadFile(e.CertFile)
		key, keyErr := h.ReadFile(e.KeyFile)
		pair, err := tls.X509KeyPair(certificate, key)
		if err := cmp.Or(certificateErr, keyErr, err); err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// A gRPC frame starts with a flag for compression and the message's length.
const frameHeader = 5

// copyBlobs writes out the blob of each SnapshotResponse in a stream of gRPC frames.
func copyBlobs(out io.Writer, stream io.Reader) error {
	const (
		blobField = 3
		// etcd sends 32 KiB at a time.
		largestMessage = 4 << 20
	)
	malformed := errors.New("its answer is no snapshot")
	for header := make([]byte, frameHeader); ; {
		if _, err := io.ReadFull(stream, header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(header[1:])
		if header[0] != 0 || size > largestMessage {
			return malformed
		}
		message := make([]byte, size)
		if _, err := io.ReadFull(stream, message); err != nil {
			return err
		}
		for len(message) > 0 {
			field, kind, length := protowire.ConsumeField(message)
			if length < 0 {
				return malformed
			}
			if field == blobField && kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(message)
				blob, _ := protowire.ConsumeBytes(message[tag:])
				if _, err := out.Write(blob); err != nil {
					return err
				}
			}
			message = message[length:]
		}
	}
}

// checkSnapshot compares what is on disk with the digest that etcd appends.
func checkSnapshot(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size, hash, want := info.Size()-sha256.Size, sha256.New(), make([]byte, sha256.Size)
	if size <= 0 {
		return errors.New("the snapshot is empty")
	}
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, size)); err != nil {
		return err
	}
	if _, err := file.ReadAt(want, size); err != nil {
		return err
	}
	if !bytes.Equal(hash.Sum(nil), want) {
		return errors.New("the snapshot does not match its digest")
	}
	return nil
}
