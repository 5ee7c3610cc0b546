package tcp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// A config can leave verifying to hooks of its own. Some of those verify, against
// authorities that change or against pinned keys. Others only log, or compare a name.

func hasHooks(config *tls.Config) bool {
	return config.VerifyConnection != nil || config.VerifyPeerCertificate != nil
}

// backHooks lets config take a certificate that its hooks take, but only if one of these
// authorities has signed it, or if the hooks can tell it from a forgery.
func backHooks(config *tls.Config, authorities *x509.CertPool) {
	h := hooks{config.VerifyPeerCertificate, config.VerifyConnection}
	config.VerifyPeerCertificate = nil
	config.VerifyConnection = func(state tls.ConnectionState) (err error) {
		if state.VerifiedChains, err = verify(state.PeerCertificates, authorities); err == nil {
			return h.run(state)
		}
		refusal := h.run(state)
		if refusal == nil && h.refuseForgeries(state) {
			return nil
		}
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: cmp.Or(refusal, err)}
	}
}

func verify(chain []*x509.Certificate, authorities *x509.CertPool) ([][]*x509.Certificate, error) {
	if authorities == nil {
		return nil, errors.New("the TLS config has no authority of its own, and its hooks take a forged certificate too")
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	return chain[0].Verify(options)
}

type hooks struct {
	peer       func([][]byte, [][]*x509.Certificate) error
	connection func(tls.ConnectionState) error
}

func (h hooks) run(state tls.ConnectionState) (err error) {
	defer func() {
		if p := recover(); p != nil { // as one does that expects a verified chain
			err = fmt.Errorf("a hook of the TLS config panicked: %v", p)
		}
	}()
	if h.peer != nil {
		var raw [][]byte
		for _, certificate := range state.PeerCertificates {
			raw = append(raw, certificate.Raw)
		}
		err = h.peer(raw, state.VerifiedChains)
	}
	if err == nil && h.connection != nil {
		err = h.connection(state)
	}
	return err
}

// refuseForgeries reports whether the hooks turn down the same connection with each chain
// that a stranger could have made from this one. They must then take the real one again, or
// they may only be counting their calls.
func (h hooks) refuseForgeries(state tls.ConnectionState) bool {
	for _, forge := range []forger{swapKey, signAnew} {
		fake := state
		var err error
		if fake.PeerCertificates, err = forge(state.PeerCertificates); err != nil || h.run(fake) == nil {
			return false
		}
	}
	return h.run(state) == nil
}
