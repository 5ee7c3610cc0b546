package tcp

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
)

// maxChain bounds the certificates that are signed anew for one handshake.
const maxChain = 8

// A forger returns a chain that looks like the given one, and that no authority has signed.
type forger func(chain []*x509.Certificate) ([]*x509.Certificate, error)

// swapKey puts another key of the same kind into the first certificate, whose signature then fails.
func swapKey(chain []*x509.Certificate) ([]*x509.Certificate, error) {
	model := chain[0]
	if bytes.Count(model.Raw, model.RawSubjectPublicKeyInfo) != 1 {
		return nil, errors.New("another field has the bytes of the key, and would be changed in its place")
	}
	other := bytes.Clone(model.RawSubjectPublicKeyInfo)
	other[len(other)*3/4] ^= 1 // within an RSA modulus, or an Ed25519 key

	if _, onCurve := model.PublicKey.(*ecdsa.PublicKey); onCurve {
		fresh, err := keyLike(model)
		if err == nil {
			other, err = x509.MarshalPKIXPublicKey(fresh.Public())
		}
		if err != nil {
			return nil, err
		}
	}
	forged, err := x509.ParseCertificate(bytes.Replace(model.Raw, model.RawSubjectPublicKeyInfo, other, 1))
	return slices.Concat([]*x509.Certificate{forged}, chain[1:]), err
}

// signAnew gives every certificate another key, and has it signed by the next one, or the
// last by itself. So each signature within the chain holds.
func signAnew(chain []*x509.Certificate) ([]*x509.Certificate, error) {
	if len(chain) > maxChain {
		return nil, errors.New("the chain is too long")
	}
	forged := make([]*x509.Certificate, len(chain))
	var signer crypto.Signer
	for i, model := range slices.Backward(chain) {
		key, err := keyLike(model)
		if err != nil {
			return nil, err
		}
		if signer == nil {
			signer = key
		}
		template := &x509.Certificate{
			SerialNumber: model.SerialNumber, RawSubject: model.RawSubject,
			NotBefore: model.NotBefore, NotAfter: model.NotAfter, ExtraExtensions: model.Extensions,
		}
		raw, err := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{RawSubject: model.RawIssuer}, key.Public(), signer)
		if err == nil {
			forged[i], err = x509.ParseCertificate(raw)
		}
		if err != nil {
			return nil, err
		}
		signer = key
	}
	return forged, nil
}

// rsaKey is made once, since that takes far longer than a handshake.
var rsaKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

func keyLike(model *x509.Certificate) (crypto.Signer, error) {
	switch key := model.PublicKey.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.GenerateKey(key.Curve, rand.Reader)
	case *rsa.PublicKey:
		return rsaKey()
	}
	_, key, err := ed25519.GenerateKey(nil)
	return key, err
}
