package tcp

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// Mutual is a node's TLS config, which it makes mutual however its owner has written it.
type Mutual struct {
	*tls.Config
	// NamesJudged says that each certificate's names are judged later, so that one from
	// a public authority does no harm.
	NamesJudged bool
}

var (
	errNoAuthority = errors.New("its TLS has no RootCAs or ClientCAs, so any certificate from a public authority would get in")
	errPublic      = errors.New("its RootCAs include the system's, so any certificate from a public authority would get in; set ClientCAs to your own authority")
)

// Accepting returns a config that demands a certificate from a known authority.
func (m Mutual) Accepting() (*tls.Config, error) {
	outer := cmp.Or(m.ClientCAs, m.ownRoots(m.Config))
	base, baseErr := demand(m.Config, outer)
	perClient := m.GetConfigForClient
	if perClient == nil {
		return base, baseErr
	}
	// crypto/tls goes on with the config that is returned, and asks no second time.
	base.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		chosen, err := perClient(hello)
		if err != nil || chosen == nil {
			return nil, cmp.Or(err, baseErr)
		}
		return demand(chosen, cmp.Or(chosen.ClientCAs, m.ownRoots(chosen), outer))
	}
	return base, nil
}

// demand returns a copy of config even with an error.
func demand(config *tls.Config, authorities *x509.CertPool) (*tls.Config, error) {
	config = config.Clone()
	// A resumed session would go on with a certificate that has been replaced.
	config.SessionTicketsDisabled = true
	if config.ClientAuth == tls.RequireAnyClientCert && hasHooks(config) {
		backHooks(config, authorities)
		return config, nil
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	return config, lacks(config, authorities)
}

// Dialling returns the config with which a node dials its peers. People set
// InsecureSkipVerify to be rid of host names, so the authority is still checked.
func (m Mutual) Dialling() (*tls.Config, error) {
	if !m.InsecureSkipVerify {
		return m.Config, nil
	}
	config, authorities := m.Clone(), cmp.Or(m.ownRoots(m.Config), m.ClientCAs)
	if backHooks(config, authorities); hasHooks(m.Config) {
		return config, nil
	}
	return config, lacks(config, authorities)
}

// lacks explains why there are no authorities, if there are none.
func lacks(config *tls.Config, authorities *x509.CertPool) error {
	switch {
	case authorities != nil:
		return nil
	case config.RootCAs != nil:
		return errPublic
	}
	return errNoAuthority
}

// ownRoots returns config's RootCAs, unless anyone can get a certificate from them.
func (m Mutual) ownRoots(config *tls.Config) *x509.CertPool {
	if !m.NamesJudged && hasPublicAuthorities(config.RootCAs) {
		return nil
	}
	return config.RootCAs
}

// hasPublicAuthorities reports whether pool has all of the system's authorities. It
// cannot tell on macOS and Windows, which do not list theirs.
//
//nolint:staticcheck // Subjects is deprecated for that reason alone.
func hasPublicAuthorities(pool *x509.CertPool) bool {
	const many = 10 // fewer are a private bundle
	if pool == nil || len(pool.Subjects()) < many {
		return false
	}
	system, err := x509.SystemCertPool()
	if err != nil || len(system.Subjects()) < many {
		return false
	}
	has := pool.Subjects()
	return !slices.ContainsFunc(system.Subjects(), func(public []byte) bool {
		return !slices.ContainsFunc(has, func(subject []byte) bool { return bytes.Equal(subject, public) })
	})
}
