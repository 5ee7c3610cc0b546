package tcp

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"
)

// This file makes a node's TLS config mutual, however its owner has written it.

var errNoAuthority = errors.New("its TLS has no RootCAs or ClientCAs, so any certificate from a public authority would get in")

// Accepting returns a copy of config that demands a certificate from a known authority.
func Accepting(config *tls.Config) (*tls.Config, error) {
	base, baseErr := demand(config, hooksVerify)
	perClient := config.GetConfigForClient
	if perClient == nil {
		return base, baseErr
	}
	var (
		probed   sync.Once
		verifies bool
	)
	probeOnce := func(chosen *tls.Config) bool {
		probed.Do(func() { verifies = hooksVerify(chosen) })
		return verifies
	}
	// crypto/tls goes on with the config that is returned, and asks no second time.
	base.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		chosen, err := perClient(hello)
		if err != nil || chosen == nil {
			return nil, cmp.Or(err, baseErr)
		}
		chosen = chosen.Clone()
		chosen.ClientCAs = cmp.Or(chosen.ClientCAs, config.ClientCAs, chosen.RootCAs, config.RootCAs)
		return demand(chosen, probeOnce)
	}
	return base, nil
}

// demand returns a copy of config even with an error.
func demand(config *tls.Config, hooksVerify func(*tls.Config) bool) (*tls.Config, error) {
	config = config.Clone()
	// A resumed session would go on with a certificate that has been replaced.
	config.SessionTicketsDisabled = true
	if config.ClientAuth == tls.RequireAnyClientCert && hasHooks(config) && hooksVerify(config) {
		return config, nil
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	if config.ClientCAs = cmp.Or(config.ClientCAs, config.RootCAs); config.ClientCAs == nil {
		return config, errNoAuthority
	}
	return config, nil
}

// Dialling returns the config with which a node dials its peers. People set
// InsecureSkipVerify to be rid of host names, so the authority is still checked.
func Dialling(config *tls.Config) (*tls.Config, error) {
	if !config.InsecureSkipVerify || hooksVerify(config) {
		return config, nil
	}
	roots, hook := cmp.Or(config.RootCAs, config.ClientCAs), config.VerifyConnection
	if roots == nil {
		return nil, errors.New("its TLS has InsecureSkipVerify and no RootCAs, so anyone could pose as a peer; set RootCAs")
	}
	config = config.Clone()
	config.VerifyConnection = func(state tls.ConnectionState) (err error) {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if state.VerifiedChains, err = state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		if hook != nil {
			return hook(state)
		}
		return nil
	}
	return config, nil
}

func hasHooks(config *tls.Config) bool {
	return config.VerifyConnection != nil || config.VerifyPeerCertificate != nil
}

// hooksVerify reports whether config's hooks turn down a forgery of its own
// certificate. Hooks that only log, or only compare a name, verify nothing.
func hooksVerify(config *tls.Config) bool {
	if !hasHooks(config) {
		return false
	}
	forged, err := forge(config)
	if err != nil {
		return false
	}
	if hook := config.VerifyPeerCertificate; hook != nil && hook([][]byte{forged.Raw}, nil) != nil {
		return true
	}
	hook := config.VerifyConnection
	return hook != nil && hook(tls.ConnectionState{Version: tls.VersionTLS13, PeerCertificates: []*x509.Certificate{forged}}) != nil
}

// forge returns a self-signed certificate with the names in config's own, if it has one.
func forge(config *tls.Config) (*x509.Certificate, error) {
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	if len(config.Certificates) > 0 && len(config.Certificates[0].Certificate) > 0 {
		own, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
		if err != nil {
			return nil, err
		}
		template.RawSubject, template.DNSNames, template.IPAddresses, template.URIs = own.RawSubject, own.DNSNames, own.IPAddresses, own.URIs
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// HasPublicAuthorities reports whether pool has all of the system's authorities. It
// cannot tell on macOS and Windows, which do not list theirs.
//
//nolint:staticcheck // Subjects is deprecated for that reason alone.
func HasPublicAuthorities(pool *x509.CertPool) bool {
	system, err := x509.SystemCertPool()
	if err != nil || pool == nil || len(system.Subjects()) < 10 { // so few are a private bundle
		return false
	}
	has := pool.Subjects()
	return !slices.ContainsFunc(system.Subjects(), func(public []byte) bool {
		return !slices.ContainsFunc(has, func(subject []byte) bool { return bytes.Equal(subject, public) })
	})
}
