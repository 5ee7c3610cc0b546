package cluster

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"
)

// Keys is an authority, and the one certificate that all nodes and clients show.
// Its fields are in DER, so that it can be sent to a child. The zero Keys means no TLS.
type Keys struct{ Authority, Certificate, Private []byte }

// NewKeys makes keys on P-256, or else of RSA with 2,048 bits, which cost more to sign with.
func NewKeys(useRSA bool) (keys Keys, err error) {
	var authority, holder crypto.Signer
	if authority, err = newKey(useRSA); err != nil {
		return keys, err
	}
	if holder, err = newKey(useRSA); err != nil {
		return keys, err
	}
	expiry := time.Now().Add(24 * time.Hour)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "holder"}, NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	if keys.Authority, err = x509.CreateCertificate(rand.Reader, root, root, authority.Public(), authority); err != nil {
		return keys, err
	}
	if keys.Certificate, err = x509.CreateCertificate(rand.Reader, leaf, root, holder.Public(), authority); err != nil {
		return keys, err
	}
	keys.Private, err = x509.MarshalPKCS8PrivateKey(holder)
	return keys, err
}

func newKey(useRSA bool) (crypto.Signer, error) {
	if useRSA {
		return rsa.GenerateKey(rand.Reader, 2048)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// config is nil for the zero Keys.
func (k Keys) config() (*tls.Config, error) {
	if k.Authority == nil {
		return nil, nil
	}
	root, err := x509.ParseCertificate(k.Authority)
	if err != nil {
		return nil, err
	}
	private, err := x509.ParsePKCS8PrivateKey(k.Private)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{k.Certificate}, PrivateKey: private}}}
	config.RootCAs.AddCert(root)
	return config, nil
}
