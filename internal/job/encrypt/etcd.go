package encrypt

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

const (
	// pageSize is small, since a Secret may have a megabyte.
	pageSize  = 100
	pageLimit = time.Minute
)

// storedSecret is a Secret as etcd has it.
type storedSecret struct {
	types.NamespacedName
	key encryption.Name
}

// readEtcd lists every Secret with its key. No API server can tell that, since each decrypts what it reads.
func (c *ControlPlane) readEtcd(ctx context.Context) ([]storedSecret, error) {
	member, err := backup.EtcdOf(c.manifest)
	if err != nil {
		return nil, err
	}
	args := c.manifest.Args()
	for override := range strings.SplitSeq(args.Value("etcd-servers-overrides"), ",") {
		if servers, found := strings.CutPrefix(override, "/secrets#"); found {
			member.URL, _, _ = strings.Cut(servers, ";")
		}
	}
	config, err := member.ClientConfig(c.Host)
	if err != nil {
		return nil, err
	}
	config.Logger = zap.NewNop()
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()

	root := path.Join("/", cmp.Or(args.Value("etcd-prefix"), "/registry"))
	// A place with no Secrets proves nothing unless it is where the cluster's objects are.
	namespace, err := get(ctx, client, path.Join(root, "namespaces/kube-system"), clientv3.WithCountOnly())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", member.URL, err)
	}
	secrets, err := listSecrets(ctx, client, path.Join(root, "secrets")+"/")
	if err == nil && len(secrets) == 0 && namespace.Count == 0 {
		return nil, fmt.Errorf("%s has none of this cluster's objects under %s", member.URL, root)
	}
	return secrets, err
}

func listSecrets(ctx context.Context, etcd clientv3.KV, prefix string) (secrets []storedSecret, _ error) {
	for from := prefix; ; {
		page, err := get(ctx, etcd, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(pageSize))
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Kvs {
			namespace, name, _ := strings.Cut(strings.TrimPrefix(string(entry.Key), prefix), "/")
			secrets = append(secrets, storedSecret{types.NamespacedName{Namespace: namespace, Name: name}, keyOf(entry.Value)})
			from = string(entry.Key) + "\x00"
		}
		if !page.More {
			return secrets, nil
		}
	}
}

func get(ctx context.Context, etcd clientv3.KV, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, pageLimit)
	defer cancel()
	return etcd.Get(ctx, key, options...)
}

// keyOf reads the prefix k8s:enc:PROVIDER:VERSION:KEY: of a stored value.
func keyOf(value []byte) encryption.Name {
	if !bytes.HasPrefix(value, []byte("k8s:enc:")) {
		return encryption.Identity
	}
	rest, ours := bytes.CutPrefix(value, []byte("k8s:enc:secretbox:v1:"))
	if name, _, ended := bytes.Cut(rest, []byte(":")); ours && ended {
		return encryption.Name(name)
	}
	return "another provider"
}
