package raftonce_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/raftonce/raftonce"
)

// rotatingTLS shows whichever certificate is current at each handshake.
func rotatingTLS(authorities *x509.CertPool, current *atomic.Pointer[tls.Certificate]) *tls.Config {
	return &tls.Config{
		RootCAs:              authorities,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}
}

// authorizeBySubject takes the roles from the subject's OU, and the one node ID
// or session name that its holder may use from the CN.
func authorizeBySubject(access raftonce.Access) error {
	subject := access.Certificate.Subject
	if !slices.Contains(subject.OrganizationalUnit, string(access.Role)) {
		return fmt.Errorf("%q is no %s", subject.CommonName, access.Role)
	}
	if access.Name != "" && access.Name != subject.CommonName {
		return fmt.Errorf("%q may not be %q", subject.CommonName, access.Name)
	}
	return nil
}

func ExampleSecurity() {
	var current atomic.Pointer[tls.Certificate] // store the result of tls.LoadX509KeyPair here
	authorities := x509.NewCertPool()           // and add your authority's certificate here
	security := raftonce.Security{TLS: rotatingTLS(authorities, &current), Authorize: authorizeBySubject}

	billing := &x509.Certificate{Subject: pkix.Name{CommonName: "billing", OrganizationalUnit: []string{"client"}}}
	fmt.Println(security.Authorize(raftonce.Access{Role: raftonce.RoleClient, Name: "billing", Certificate: billing}))
	fmt.Println(security.Authorize(raftonce.Access{Role: raftonce.RoleClient, Name: "shipping", Certificate: billing}))
	fmt.Println(security.Authorize(raftonce.Access{Role: raftonce.RolePeer, Name: "n1", Certificate: billing}))
	// Output:
	// <nil>
	// "billing" may not be "shipping"
	// "billing" is no peer
}
