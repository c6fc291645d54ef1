// Package archive is the one file from which a control plane is restored: a gzipped tar, perhaps encrypted with age.
package archive

import (
	"io/fs"
	"path"
	"time"
)

const (
	version = 1

	contentsName = "archive.json"
	clusterName  = "cluster.yaml"
	snapshotName = "etcd.db"
	// keysFolder holds each key under its path on the node.
	keysFolder = "files"

	// maxSmallFiles bounds all but the snapshot, since those are held in memory.
	maxSmallFiles = 32 << 20
)

// Archive is all of an archive but its snapshot.
type Archive struct {
	Origin
	ClusterYAML []byte
	Keys        Keys
	// SnapshotSize and SnapshotSHA256 are set by reading.
	SnapshotSize   int64
	SnapshotSHA256 string
}

// Origin says which cluster an archive is from, and how that stood.
type Origin struct {
	Cluster  string `json:"cluster"`
	Endpoint string `json:"endpoint"`
	// Kubernetes is the release of the API server on Node, where the archive was made.
	Kubernetes string    `json:"kubernetes"`
	Node       string    `json:"node"`
	Taken      time.Time `json:"taken"`
	// Members is empty with an external etcd.
	Members      []Member `json:"members,omitempty"`
	ExternalEtcd bool     `json:"externalEtcd,omitempty"`
	// EncryptionConfig is the file that the API server had its encryption keys from, if any. It is among the keys.
	EncryptionConfig string  `json:"encryptionConfig,omitempty"`
	Network          Network `json:"network,omitzero"`
}

// Network is what a cluster's objects were made with, and cannot do without. An empty field is not known.
type Network struct {
	PodSubnet     string `json:"podSubnet,omitempty"`
	ServiceSubnet string `json:"serviceSubnet,omitempty"`
	DNSDomain     string `json:"dnsDomain,omitempty"`
}

// NoSubnet is the PodSubnet of a cluster that gives its Nodes none.
const NoSubnet = "none"

// Member is a member of etcd.
type Member struct {
	Name     string   `json:"name"`
	PeerURLs []string `json:"peerURLs"`
	// ProviderID names its VM, where that was known.
	ProviderID string `json:"providerID,omitempty"`
}

// Keys holds the PKI and the encryption keys, by their path on the node.
type Keys map[string]Key

// Key is one of those files.
type Key struct {
	Mode    fs.FileMode `json:"mode"`
	Content []byte      `json:"content"`
}

// contents is the archive's first file, and lists all the others in their order.
type contents struct {
	Version int `json:"version"`
	Origin
	Files []entry `json:"files"`
}

type entry struct {
	Name   string      `json:"name"`
	Mode   fs.FileMode `json:"mode"`
	Size   int64       `json:"size"`
	SHA256 string      `json:"sha256"`
}

func entryName(key string) string { return path.Join(keysFolder, key) }
