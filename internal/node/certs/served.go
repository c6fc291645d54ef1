package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"
)

// ServedAt verifies nothing and sends nothing. It has the certificate also from a server that then demands the client's.
func ServedAt(ctx context.Context, address string) (served *x509.Certificate, _ error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 5 * time.Second}, Config: &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			served = state.PeerCertificates[0]
			return nil
		},
	}}
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		_ = connection.Close()
	}
	if served == nil {
		return nil, err
	}
	return served, nil
}
