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
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"testing"
)

func TestForgeriesHaveAnotherKeyOfTheSameKind(t *testing.T) {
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
		swapped, err := swapKey([]*x509.Certificate{model})
		signed, signErr := signAnew([]*x509.Certificate{model})
		if err = errors.Join(err, signErr); err != nil {
			t.Fatal(err)
		}
		if c := signed[0]; bytes.Equal(c.RawSubjectPublicKeyInfo, model.RawSubjectPublicKeyInfo) || c.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature) != nil {
			t.Errorf("a %T that is signed anew has its old key, or a signature that fails", key)
		}
		forged := swapped[0]
		if bytes.Equal(forged.RawSubjectPublicKeyInfo, model.RawSubjectPublicKeyInfo) || forged.PublicKeyAlgorithm != model.PublicKeyAlgorithm ||
			len(forged.Raw) != len(model.Raw) || model.CheckSignature(forged.SignatureAlgorithm, forged.RawTBSCertificate, forged.Signature) == nil {
			t.Errorf("the forgery of a %T is no good one", key)
		}
	}
}

// A hook that compares the name would refuse such a forgery, and pass for one that verifies.
func TestNoForgeryChangesANameThatHoldsTheBytesOfTheKey(t *testing.T) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	encoded, _ := x509.MarshalPKIXPublicKey(public)
	name := pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{{
		Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: asn1.RawValue{Tag: asn1.TagT61String, Bytes: encoded},
	}}}
	der, _ := x509.CreateCertificate(rand.Reader, &x509.Certificate{Subject: name}, new(x509.Certificate), public, key)
	model, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	if forged, err := swapKey([]*x509.Certificate{model}); err == nil && !bytes.Equal(forged[0].RawSubject, model.RawSubject) {
		t.Error("the forgery has another name")
	}
}
