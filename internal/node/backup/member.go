package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// DefaultDataDir is where kubeadm puts etcd's data.
const DefaultDataDir = "/var/lib/etcd"

// DataDir is the folder on the node that holds a stacked etcd's folder "member". The manifest may be nil.
func DataDir(etcd *controlplane.Manifest) string {
	if etcd == nil {
		return DefaultDataDir
	}
	for _, volume := range etcd.Pod.Spec.Volumes {
		if isEtcdData(volume) {
			return volume.HostPath.Path
		}
	}
	return DefaultDataDir
}

func isEtcdData(volume corev1.Volume) bool {
	return volume.Name == "etcd-data" && volume.HostPath != nil && path.IsAbs(volume.HostPath.Path)
}

// Database is the file in a folder "member" that holds all the keys.
func Database(member string) string { return path.Join(member, "snap/db") }

// Members asks a stacked etcd for the members that it knows. It does so as a peer, since those are answered without a quorum too.
func Members(ctx context.Context, h *host.Host, etcd *controlplane.Manifest) ([]archive.Member, error) {
	args := etcd.Args()
	peer, _, _ := strings.Cut(args.Value("initial-advertise-peer-urls"), ",")
	config, err := loadTLS(h, rest.TLSClientConfig{
		CAFile: args.Value("peer-trusted-ca-file"), CertFile: args.Value("peer-cert-file"), KeyFile: args.Value("peer-key-file"),
	})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, peer+"/members", nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: 15 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("ask etcd for its members: %w", err)
	}
	defer response.Body.Close()
	var members []archive.Member
	if json.NewDecoder(io.LimitReader(response.Body, input.MaxFileSize)).Decode(&members) != nil || len(members) == 0 {
		return nil, errors.New("etcd at " + peer + " lists no members: " + response.Status)
	}
	return members, nil
}
