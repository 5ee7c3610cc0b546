package raftonce

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/raftonce/raftonce/internal/tcp"
)

// Security says who may connect to a node. The zero value allows anyone, and so
// only on loopback.
type Security struct {
	// TLS turns on mutual TLS, for connections in both directions. It needs a
	// certificate that is good for server and client use, and RootCAs, against
	// which clients are verified too unless ClientCAs is set. To rotate
	// certificates without a restart, set GetCertificate and GetClientCertificate.
	// InsecureSkipVerify skips a peer's host name, and not its authority.
	TLS *tls.Config

	// Authorize is asked about each connection, and an error refuses it. Without
	// it, every certificate that verifies may do everything. It needs TLS, and is
	// called concurrently.
	Authorize func(Access) error

	// AllowPlaintext lets the node listen beyond loopback without TLS. Whoever can
	// reach the port can then read, change and destroy the cluster.
	AllowPlaintext bool
}

// Access is what the holder of a certificate asks for.
type Access struct {
	Role Role
	// Name is the session name that a client wants, if any, or the ID that a peer
	// claims. It is empty for an operator.
	Name string
	// Certificate is the other side's own, which has been verified.
	Certificate *x509.Certificate
}

// Role is a kind of access.
type Role string

// The roles.
const (
	RoleClient   Role = "client"   // submits commands and queries
	RolePeer     Role = "peer"     // takes part in raft, and so sees and can change everything
	RoleOperator Role = "operator" // uses the raftonce tool
)

// check refuses what is unsafe on listener, and returns the config to accept with.
func (s Security) check(listener net.Listener) (*tls.Config, error) {
	if s.TLS == nil {
		if s.Authorize != nil {
			return nil, errors.New("its Authorize has no certificates to judge; set TLS")
		}
		if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() && !s.AllowPlaintext {
			return nil, fmt.Errorf("%s is not a loopback address; set TLS, or set AllowPlaintext if all who can reach it are trusted", addr)
		}
		return nil, nil
	}
	if len(s.TLS.Certificates) == 0 && s.TLS.GetCertificate == nil && s.TLS.GetConfigForClient == nil {
		return nil, errors.New("its TLS has no certificate; set Certificates, or GetCertificate and GetClientCertificate")
	}
	return s.mutual().Accepting()
}

func (s Security) mutual() tcp.Mutual {
	return tcp.Mutual{Config: s.TLS, NamesJudged: s.Authorize != nil}
}

// dialling returns the config with which the node dials its peers, or nil.
func (s Security) dialling() (*tls.Config, error) {
	switch {
	case s.TLS == nil:
		return nil, nil
	case len(s.TLS.Certificates) == 0 && s.TLS.GetClientCertificate == nil:
		return nil, errors.New("its TLS has no certificate to show to peers; set GetClientCertificate")
	}
	return s.mutual().Dialling()
}

// authorizer returns the function that judges a connection in a role. The reason
// for a refusal goes to the log, and not to the stranger.
func (s Security) authorizer(role Role, log *slog.Logger) func(link *tcp.Conn, name string) error {
	return func(link *tcp.Conn, name string) error {
		if s.Authorize == nil {
			return nil
		}
		err := errors.New("it has no certificate")
		if state := link.TLS(); state != nil && len(state.PeerCertificates) > 0 {
			err = s.Authorize(Access{Role: role, Name: name, Certificate: state.PeerCertificates[0]})
		}
		if err == nil {
			return nil
		}
		log.Warn("refused access", "role", string(role), "name", name, "from", link.Remote(), "error", err)
		return &tcp.RefusedError{Reason: fmt.Sprintf("the certificate is not authorized for the %s role", role)}
	}
}
