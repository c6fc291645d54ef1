// Package certs reads a node's certificates, judges their expiry, and makes new ones. It needs no API server, and restarts nothing.
package certs

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

const (
	day = 24 * time.Hour
	// RenewWithin is how near its end a certificate is renewed and warned of, and FailWithin where the warning becomes an error.
	RenewWithin = 30 * day
	FailWithin  = 7 * day
)

// Names that kubeadm has, and one for the kubelet's server.
const (
	ClusterCA      = "ca"
	APIServer      = "apiserver"
	EtcdPeer       = "etcd-peer"
	KubeletClient  = "kubelet.conf"
	KubeletServing = "kubelet-serving"
)

// Certificate is what may be told about one. It holds no key.
type Certificate struct {
	Node    string    `json:"node"`
	Name    string    `json:"name"`
	Starts  time.Time `json:"starts"`
	Expires time.Time `json:"expires"`
	// Authority marks a CA, Rotates a certificate that the kubelet replaces by itself, and SelfSigned one that nothing can verify.
	Authority  bool `json:"authority,omitempty"`
	Rotates    bool `json:"rotates,omitempty"`
	SelfSigned bool `json:"selfSigned,omitempty"`
	// Unproved marks a kubelet's whose renewal was cut off, so that the kubelet may still use the earlier one.
	Unproved bool `json:"unproved,omitempty"`
	// NotRenewable says why this tool cannot renew it.
	NotRenewable string `json:"notRenewable,omitempty"`
}

// Describe keeps the dates of a certificate.
func Describe(node, name string, parsed *x509.Certificate) Certificate {
	return Certificate{Node: node, Name: name, Starts: parsed.NotBefore.UTC(), Expires: parsed.NotAfter.UTC()}
}

// DescribeAuthority is Describe for a CA.
func DescribeAuthority(node, name string, parsed *x509.Certificate) Certificate {
	c := Describe(node, name, parsed)
	c.Authority, c.NotRenewable = true, "kubeadm renews no certificate authority"
	return c
}

// Expired reports whether its time is over.
func (c Certificate) Expired(now time.Time) bool { return now.After(c.Expires) }

// Due reports whether it needs renewal. A kubelet rotates by nine tenths of a lifetime, however short, and is left to do so.
func (c Certificate) Due(now time.Time) bool {
	left := c.Expires.Sub(now)
	return left < RenewWithin && (!c.Rotates || left <= c.Expires.Sub(c.Starts)/10)
}

// OfKubelet reports whether it is the kubelet's, and so not kubeadm's to renew.
func (c Certificate) OfKubelet() bool { return c.Name == KubeletClient || c.Name == KubeletServing }

// Names lists the certificates' names.
func Names(certificates []Certificate) []string {
	return lists.Map(certificates, func(c Certificate) string { return c.Name })
}

// First returns the one that expires first. There must be one.
func First(certificates []Certificate) Certificate {
	return slices.MinFunc(certificates, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
}

// Inventory is what a node says of its certificates.
type Inventory struct {
	Certificates []Certificate `json:"certificates,omitempty"`
	// CannotSign says, on a control plane, why it can renew nothing.
	CannotSign string `json:"cannotSign,omitempty"`
	// Renewing says that a renewal of expired certificates has begun, and is not yet proved.
	Renewing bool `json:"renewing,omitempty"`
	// KubeletCertificate is the kubelet's client certificate in PEM, without its key, while it is due or unproved.
	KubeletCertificate string `json:"kubeletCertificate,omitempty"`
}

// ToRenew picks the certificates of a renewal. kubeadm's go together, since the restarts are
// the same: once one is due, if all is set, and on a control plane whose kubelet is locked out.
func (i Inventory) ToRenew(now time.Time, all bool) []Certificate {
	renewable := lists.Filter(i.Certificates, func(c Certificate) bool { return c.NotRenewable == "" })
	all = all || i.Lapsed(now) || slices.ContainsFunc(renewable, func(c Certificate) bool { return !c.OfKubelet() && c.Due(now) })
	return lists.Filter(renewable, func(c Certificate) bool { return c.Due(now) || c.Unproved || all && !c.OfKubelet() })
}

// Lapsed reports whether something on the node may be locked out, because a certificate has expired or its renewal is unfinished.
func (i Inventory) Lapsed(now time.Time) bool {
	return i.Renewing || slices.ContainsFunc(i.Certificates, func(c Certificate) bool {
		// One that only its owner can renew, such as an admin.conf that was left on a worker, would count for ever.
		return c.Expired(now) && c.Name != KubeletServing && (c.NotRenewable == "" || i.CannotSign != "")
	})
}

// StopsServing reports whether what has lapsed keeps etcd or the API server from serving, so that a restart takes nothing more away.
func (i Inventory) StopsServing(now time.Time) bool {
	return i.Renewing || i.HasExpired(now, APIServer, apiServerEtcdClient, etcdServer, EtcdPeer)
}

// HidesEtcd reports whether what has lapsed can be why etcd's members cannot be asked through the API server and a kubelet.
func (i Inventory) HidesEtcd(now time.Time) bool {
	return i.StopsServing(now) || i.HasExpired(now, apiServerKubeletClient, KubeletClient)
}

// HasExpired reports whether one of the certificates with those names has.
func (i Inventory) HasExpired(now time.Time, names ...string) bool {
	return slices.ContainsFunc(i.Certificates, func(c Certificate) bool { return slices.Contains(names, c.Name) && c.Expired(now) })
}
