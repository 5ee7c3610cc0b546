package tcp

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"testing"
)

func TestAForgeryDiffersInItsKeyAloneAndDoesNotVerify(t *testing.T) {
	_, edwards, edErr := ed25519.GenerateKey(nil)
	curved, curveErr := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	factored, err := rsa.GenerateKey(rand.Reader, 2048)
	if err = errors.Join(edErr, curveErr, err); err != nil {
		t.Fatal(err)
	}
	for _, key := range []crypto.Signer{edwards, curved, factored} {
		der, _ := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
		model, err := x509.ParseCertificate(der)
		if err != nil {
			t.Fatal(err)
		}
		forged, err := forge(model)
		if err != nil {
			t.Fatal(err)
		}
		if bytes.Equal(forged.RawSubjectPublicKeyInfo, model.RawSubjectPublicKeyInfo) || forged.PublicKeyAlgorithm != model.PublicKeyAlgorithm ||
			len(forged.Raw) != len(model.Raw) || model.CheckSignature(forged.SignatureAlgorithm, forged.RawTBSCertificate, forged.Signature) == nil {
			t.Errorf("the forgery of a %T is no good one", key)
		}
	}
}
