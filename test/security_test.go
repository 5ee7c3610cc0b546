package test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// authority issues certificates for 127.0.0.1.
type authority struct {
	t    *testing.T
	root *tls.Certificate
	pool *x509.CertPool
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, pool: x509.NewCertPool()}
	a.root = a.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, Subject: pkix.Name{CommonName: "authority"}})
	a.pool.AddCert(a.root.Leaf)
	return a
}

func (a *authority) sign(template *x509.Certificate) *tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	must(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent, key := template, any(private)
	if a.root != nil {
		parent, key = a.root.Leaf, a.root.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, key)
	must(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	must(a.t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

// issue returns a certificate of the kind that authorizeBySubject reads.
func (a *authority) issue(role raftonce.Role, name string) *tls.Certificate {
	return a.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, OrganizationalUnit: []string{string(role)}},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

func (a *authority) config(role raftonce.Role, name string) *tls.Config {
	return &tls.Config{RootCAs: a.pool, Certificates: []tls.Certificate{*a.issue(role, name)}}
}

func (a *authority) security(id string) raftonce.Security {
	return raftonce.Security{TLS: a.config(raftonce.RolePeer, id), Authorize: authorizeBySubject}
}

func (a *authority) client(addr, holder, name string) raftonce.ClientConfig {
	return raftonce.ClientConfig{Addrs: []string{addr}, Name: name, TLS: a.config(raftonce.RoleClient, holder), Logger: quiet}
}

func greetAs(t *testing.T, config *tls.Config, addr string, hello wire.Hello) (*tcp.Conn, error) {
	link, _, err := tcp.Dialer{TLS: config}.Dial(bounded(t), addr, hello.Encode())
	if err == nil {
		t.Cleanup(func() { _ = link.Close() })
	}
	return link, err
}

// wantDialRefused checks that Dial gives up by itself, before its context ends.
func wantDialRefused(t *testing.T, cfg raftonce.ClientConfig, mention string) {
	t.Helper()
	client, err := raftonce.Dial(bounded(t), cfg)
	if err == nil {
		_ = client.Close()
		t.Fatal("Dial succeeded")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Dial waited for its context: %v", err)
	}
	wantMention(t, err, mention)
}

func TestClusterRunsOnMutualTLSAndRotatesCertificatesWithoutARestart(t *testing.T) {
	t.Parallel()
	ca, ids := newAuthority(t), numbered("n", 3)
	peers, listeners := map[string]string{}, map[string]net.Listener{}
	for _, id := range ids {
		listeners[id] = listen(t)
		peers[id] = listeners[id].Addr().String()
	}
	current, nodes, services := map[string]*atomic.Pointer[tls.Certificate]{}, map[string]*raftonce.Node{}, map[string]*list{}
	start := func(id string, listener net.Listener, config *tls.Config) {
		services[id] = newList()
		node, err := raftonce.Start(raftonce.Config{
			ID: id, Listener: listener, Dir: t.TempDir(), Peers: peers, Service: services[id], Logger: quiet,
			Security: raftonce.Security{TLS: config, Authorize: authorizeBySubject},
		})
		must(t, err)
		t.Cleanup(func() { _ = node.Close() })
		nodes[id] = node
	}
	for _, id := range ids {
		current[id] = new(atomic.Pointer[tls.Certificate])
		current[id].Store(ca.issue(raftonce.RolePeer, id))
		start(id, listeners[id], rotatingTLS(ca.pool, current[id]))
	}
	client := dialWith(t, ca.client(peers["n1"], "billing", ""))
	submit(t, client, "before", "1")

	// Those who come from now on trust only the new authority's certificates.
	next := ca.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, Subject: pkix.Name{CommonName: "next"}})
	successor := &authority{t: t, root: next, pool: x509.NewCertPool()}
	successor.pool.AddCert(next.Leaf)
	issue := func(role raftonce.Role, name string) *tls.Certificate {
		certificate := successor.issue(role, name)
		certificate.Certificate = append(certificate.Certificate, next.Certificate...)
		return certificate
	}
	newcomer := func(role raftonce.Role, name string) *tls.Config {
		return &tls.Config{RootCAs: successor.pool, Certificates: []tls.Certificate{*issue(role, name)}}
	}
	late := raftonce.ClientConfig{Addrs: []string{peers["n1"]}, TLS: newcomer(raftonce.RoleClient, "shipping")}
	wantDialRefused(t, late, "unknown authority")

	for _, id := range ids {
		current[id].Store(issue(raftonce.RolePeer, id))
	}
	submit(t, client, "on the old connection", "2")
	submit(t, dialWith(t, late), "on a new one", "3")

	listener := listen(t)
	peers = map[string]string{"n1": peers["n1"], "n2": peers["n2"], "n3": peers["n3"], "n4": listener.Addr().String()}
	start("n4", listener, newcomer(raftonce.RolePeer, "n4"))
	for id, service := range services {
		harness.WaitFor(t, id+" to have every command", func() bool { return len(service.all()) == 3 })
		must(t, nodes[id].Err())
	}
}

func TestCertificateIsGoodOnlyForItsOwnRoleAndName(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	addr := startAlone(t, raftonce.Config{ID: "n1", Service: newList(), Security: ca.security("n1")}).Addr()

	for _, c := range []struct {
		role    raftonce.Role
		holder  string
		purpose wire.Purpose
		lacks   raftonce.Role
	}{
		{raftonce.RoleClient, "n2", wire.ForRaft, raftonce.RolePeer},
		{raftonce.RoleClient, "n2", wire.ForPeer, raftonce.RolePeer},
		{raftonce.RoleClient, "n2", wire.ForOperator, raftonce.RolePeer},
		{raftonce.RoleOperator, "n2", wire.ForRaft, raftonce.RolePeer},
		{raftonce.RolePeer, "n3", wire.ForPeer, raftonce.RolePeer},
	} {
		_, err := greetAs(t, ca.config(c.role, c.holder), addr, wire.Hello{Purpose: c.purpose, ID: "n2"})
		wantMention(t, err, "not authorized for the "+string(c.lacks)+" role")
	}
	for _, role := range []raftonce.Role{raftonce.RoleClient, raftonce.RolePeer} {
		_, err := greetAs(t, ca.config(role, "n2"), addr, wire.Hello{Purpose: wire.ForOperator})
		wantMention(t, err, "not authorized for the operator role")
	}
	_, err := greetAs(t, ca.config(raftonce.RolePeer, "n2"), addr, wire.Hello{Purpose: wire.ForPeer, ID: "n2"})
	must(t, err)
	_, err = greetAs(t, ca.config(raftonce.RoleOperator, "oncall"), addr, wire.Hello{Purpose: wire.ForOperator})
	must(t, err)

	billing := dialWith(t, ca.client(addr, "billing", "billing"))
	_, err = raftonce.Dial(bounded(t), ca.client(addr, "shipping", "billing"))
	wantCause(t, err, raftonce.ErrDenied)
	submit(t, billing, "not fenced", "1")
}

func TestPeerMayAskForANodesStatusAndGiveNoOrder(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	addr := startAlone(t, raftonce.Config{ID: "n1", Service: newList(), Security: ca.security("n1")}).Addr()
	for op, allowed := range map[string]bool{"status": true, "sessions": false, "snapshot": false, "backup": false} {
		link, err := greetAs(t, ca.config(raftonce.RolePeer, "n2"), addr, wire.Hello{Purpose: wire.ForOperator, ID: "n2"})
		must(t, err)
		if _, err := tcp.CallJSON[struct{}](bounded(t), link, map[string]string{"op": op}); (err == nil) != allowed {
			t.Errorf("%q got the error %v", op, err)
		}
	}
}

func TestNamedSessionCannotBeTakenEvenWithItsID(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	addr := startAlone(t, raftonce.Config{ID: "n1", Service: newList(), Security: ca.security("n1")}).Addr()
	ask := func(holder string, first wire.Message) wire.Message {
		link, err := greetAs(t, ca.config(raftonce.RoleClient, holder), addr, wire.Hello{Purpose: wire.ForClient})
		must(t, err)
		raw := &rawClient{t: t, link: link}
		raw.send(first)
		return raw.next()
	}
	perform(t, dialWith(t, ca.client(addr, "billing", "")), "the node takes commands")
	session := wire.Session{ID: uuid.New()}
	session.Epoch = as[*wire.Welcome](t, ask("billing", &wire.Open{ID: session.ID, Name: "billing"})).Epoch

	for _, first := range []wire.Message{
		&wire.Resume{Session: session, Name: "billing"},
		&wire.Resume{Session: session, Name: "shipping"},
		&wire.Resume{Session: session},
		&wire.Resume{Session: session, Floor: 99}, // which would end the session
		&wire.Resume{Session: wire.Session{ID: uuid.New(), Epoch: session.Epoch}},
		&wire.Open{ID: session.ID},
		&wire.Open{ID: session.ID, Name: "shipping"},
		&wire.Open{ID: uuid.New(), Name: "billing", Expected: session.Epoch},
	} {
		as[*wire.Ended](t, ask("shipping", first))
	}
	as[*wire.Welcome](t, ask("billing", &wire.Resume{Session: session, Name: "billing"}))
}

func TestDialSaysAtOnceWhatIsWrongWithTLS(t *testing.T) {
	t.Parallel()
	ca, other := newAuthority(t), newAuthority(t)
	perClient := ca.config(raftonce.RolePeer, "n1")
	perClient.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return ca.config(raftonce.RolePeer, "n1"), nil }
	attached := (&ownCluster{attach: raftonce.AttachConfig{Security: ca.security("n1")}}).enabled(t, 1).node

	for name, node := range map[string]*raftonce.Node{
		"started":           startAlone(t, raftonce.Config{Service: newList(), Security: raftonce.Security{TLS: ca.config(raftonce.RolePeer, "n1")}}),
		"config per client": startAlone(t, raftonce.Config{Service: newList(), Security: raftonce.Security{TLS: perClient}}),
		"attached":          attached,
	} {
		t.Run(name, func(t *testing.T) {
			with := func(config *tls.Config) raftonce.ClientConfig {
				return raftonce.ClientConfig{Addrs: []string{node.Addr()}, TLS: config}
			}
			foreign := other.config(raftonce.RoleClient, "billing")
			wantDialRefused(t, with(foreign), "unknown authority")
			wantDialRefused(t, with(&tls.Config{RootCAs: ca.pool, Certificates: foreign.Certificates}), "turned down our TLS")
			wantDialRefused(t, with(&tls.Config{RootCAs: ca.pool}), "certificate required")
			wantDialRefused(t, with(nil), "requires TLS")
			submit(t, dialWith(t, ca.client(node.Addr(), "billing", "billing")), "a", "1")
		})
	}
	wantDialRefused(t, ca.client(attached.Addr(), "shipping", "billing"), "not authorized")
	wantDialRefused(t, ca.client(startAlone(t, raftonce.Config{Service: newList()}).Addr(), "billing", ""), "does not use TLS")
}

func TestListeningBeyondLoopbackNeedsTLSOrAnOptIn(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	everywhere := func() (net.Listener, string) {
		listener, err := net.Listen("tcp4", "0.0.0.0:0")
		must(t, err)
		return listener, "127.0.0.1:" + strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	wantRefusal(t, func(c *raftonce.Config) {
		c.Addr, c.Peers = "0.0.0.0:0", map[string]string{"a": listen(t).Addr().String()}
	},
		"Config.Security", "set TLS", "AllowPlaintext")

	host := (&ownCluster{wrap: wrapOwn()}).found(t, 1)
	must(t, host.node.Close())
	listener, _ := everywhere()
	_, err := raftonce.Attach(host.raft, host.wrapped, raftonce.AttachConfig{Listener: listener})
	wantMention(t, err, "AttachConfig.Security", "AllowPlaintext")

	for config, security := range map[*tls.Config]raftonce.Security{
		nil: {AllowPlaintext: true},
		ca.config(raftonce.RoleClient, "billing"): ca.security("a"),
	} {
		listener, addr := everywhere()
		startAlone(t, raftonce.Config{ID: "a", Listener: listener, Peers: map[string]string{"a": addr}, Service: newList(), Security: security})
		submit(t, dialWith(t, raftonce.ClientConfig{Addrs: []string{addr}, TLS: config}), "a", "1")
	}
}

func TestStartRefusesSecurityThatWouldProtectNothing(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	sound := ca.config(raftonce.RolePeer, "a")
	serve := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &sound.Certificates[0], nil }
	for mention, security := range map[string]raftonce.Security{
		"Authorize has no certificates": {Authorize: authorizeBySubject},
		"has no certificate":            {TLS: &tls.Config{RootCAs: ca.pool}},
		"no RootCAs":                    {TLS: &tls.Config{Certificates: sound.Certificates}},
		"to show to peers":              {TLS: &tls.Config{RootCAs: ca.pool, GetCertificate: serve}},
	} {
		wantRefusal(t, func(c *raftonce.Config) { c.Security = security }, "Config.Security", mention)
	}
}

// The config and the hook are those that docs/security.md shows.

func rotatingTLS(authorities *x509.CertPool, current *atomic.Pointer[tls.Certificate]) *tls.Config {
	return &tls.Config{
		RootCAs:              authorities,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}
}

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
