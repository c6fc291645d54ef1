package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/snapshot"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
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
	return &Etcd{
		URL:      first,
		CAFile:   args.Value("etcd-cafile"),
		CertFile: args.Value("etcd-certfile"),
		KeyFile:  args.Value("etcd-keyfile"),
	}, nil
}

// Save streams a snapshot into a file that only root can read, and that `etcdutl snapshot restore` takes.
func (e *Etcd) Save(ctx context.Context, h *host.Host, name string) error {
	local, err := h.Resolve(name)
	if err != nil {
		return err
	}
	config, err := e.ClientConfig(h)
	if err != nil {
		return err
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, 30*time.Minute)
	defer cancel()
	if _, err := snapshot.SaveWithVersion(ctx, zap.NewNop(), config, local); err != nil {
		return err
	}
	return checkSnapshot(local)
}

// CheckQuorum makes a read that needs a quorum. A member without one still gives a snapshot, of what it last heard.
func (e *Etcd) CheckQuorum(ctx context.Context, h *host.Host) error {
	config, err := e.ClientConfig(h)
	if err != nil {
		return err
	}
	config.Logger = zap.NewNop()
	client, err := clientv3.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := client.Get(ctx, "health"); err != nil {
		return fmt.Errorf("etcd at %s shows no quorum: %w", e.URL, err)
	}
	return nil
}

// ClientConfig loads the credentials.
func (e *Etcd) ClientConfig(h *host.Host) (clientv3.Config, error) {
	tlsConfig, err := loadTLS(h, rest.TLSClientConfig{CAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile})
	return clientv3.Config{
		Endpoints: []string{strings.TrimSuffix(e.URL, "/")},
		TLS:       tlsConfig,
		// The API server, whose credentials these are, has no proxy from the shell either.
		DialOptions:       []grpc.DialOption{grpc.WithNoProxy(), grpc.WithStreamInterceptor(failFast)},
		DialKeepAliveTime: time.Minute, DialKeepAliveTimeout: time.Minute,
	}, err
}

func loadTLS(h *host.Host, files rest.TLSClientConfig) (*tls.Config, error) {
	if err := h.LoadTLSFiles(&files); err != nil {
		return nil, err
	}
	return rest.TLSConfigFor(&rest.Config{TLSClientConfig: files})
}

// failFast replaces the client's own interceptor, which retries for ever and so never reports a wrong address or certificate.
func failFast(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return open(ctx, desc, conn, method, append(options, grpc.WaitForReady(false))...)
}

// checkSnapshot compares what is on disk with the digest that etcd appends. The client checks only that there is one.
func checkSnapshot(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(-sha256.Size, io.SeekEnd)
	if err != nil || size == 0 {
		return errors.Join(errors.New("the snapshot is empty"), err)
	}
	hash := sha256.New()
	_, hashErr := io.Copy(hash, io.NewSectionReader(file, 0, size))
	want, readErr := io.ReadAll(file)
	if err := errors.Join(hashErr, readErr); err != nil {
		return err
	}
	if !bytes.Equal(hash.Sum(nil), want) {
		return errors.New("the snapshot does not match its digest")
	}
	return nil
}
