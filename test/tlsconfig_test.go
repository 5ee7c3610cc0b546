package test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/waitfor"
)

// impostor returns a config that shows a certificate of another authority, whatever
// the other side asks for.
func impostor(t *testing.T, trusts *authority, role raftonce.Role, name string) *tls.Config {
	forged := newAuthority(t).issue(role, name)
	return &tls.Config{
		RootCAs:              trusts.pool,
		Certificates:         []tls.Certificate{*forged},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return forged, nil },
	}
}

func TestNoWayOfWritingATLSConfigLetsAStrangerIn(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	for name, write := range map[string]func(c *tls.Config){
		"reloaded by a clone of itself": func(c *tls.Config) {
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.Clone(), nil }
		},
		"reloaded with certificates only": func(c *tls.Config) {
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return &tls.Config{Certificates: c.Certificates}, nil }
		},
		"not reloaded": func(c *tls.Config) {
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, nil }
		},
		"certificates optional": func(c *tls.Config) { c.ClientAuth = tls.VerifyClientCertIfGiven },
		"any certificate":       func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert },
		"a hook that only looks": func(c *tls.Config) {
			c.ClientAuth, c.VerifyConnection = tls.RequireAnyClientCert, func(tls.ConnectionState) error { return nil }
		},
		"a hook that checks a name alone": func(c *tls.Config) {
			c.ClientAuth, c.VerifyConnection = tls.RequireAnyClientCert, func(s tls.ConnectionState) error {
				if s.PeerCertificates[0].Subject.CommonName != "n1" {
					return errors.New("another name")
				}
				return nil
			}
		},
		"a hook that verifies, and no pool": func(c *tls.Config) {
			c.RootCAs, c.ClientAuth, c.InsecureSkipVerify = nil, tls.RequireAnyClientCert, true
			c.VerifyConnection = func(s tls.ConnectionState) error {
				_, err := s.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: ca.pool})
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			config, service := ca.config(raftonce.RolePeer, "n1"), newList()
			write(config)
			addr := startAlone(t, raftonce.Config{ID: "n1", Service: service, Security: raftonce.Security{TLS: config}}).Addr()
			for _, stranger := range []*tls.Config{{RootCAs: ca.pool}, impostor(t, ca, raftonce.RolePeer, "n1")} {
				wantDialRefused(t, raftonce.ClientConfig{Addrs: []string{addr}, TLS: stranger}, "turned down our TLS")
				operator := &admin.Client{Addrs: []string{addr}, Dialer: tcp.Dialer{TLS: stranger}}
				wantMention(t, operator.Backup(bounded(t), io.Discard), "turned down our TLS")
			}
			submit(t, dialWith(t, ca.client(addr, "n1", "")), "a", "1")
		})
	}
}

func TestNodeThatSkipsHostNamesStillVerifiesWhomItDials(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	found := func(second *tls.Config) *raftonce.Node {
		first := ca.config(raftonce.RolePeer, "n1")
		first.InsecureSkipVerify, second.InsecureSkipVerify = true, true
		listeners := map[string]net.Listener{"n1": listen(t), "n2": listen(t)}
		peers := map[string]string{"n1": listeners["n1"].Addr().String(), "n2": listeners["n2"].Addr().String()}
		start := func(id string, config *tls.Config) *raftonce.Node {
			node, err := raftonce.Start(raftonce.Config{
				ID: id, Listener: listeners[id], Dir: t.TempDir(), Peers: peers, Service: newList(), Logger: quiet,
				Security: raftonce.Security{TLS: config},
			})
			must(t, err)
			t.Cleanup(func() { _ = node.Close() })
			return node
		}
		start("n2", second)
		return start("n1", first)
	}
	awaitReady(t, found(ca.config(raftonce.RolePeer, "n2")))

	node := found(impostor(t, ca, raftonce.RolePeer, "n2"))
	waitfor.True(t, "n1 to ask its peer", func() bool { return node.Status().Cluster != "" || mentions(node.Ready(), "n2") })
	if cluster := node.Status().Cluster; cluster != "" {
		t.Fatalf("it has founded cluster %s with a stranger", cluster)
	}
	wantMention(t, node.Ready(), "unknown authority")
}

func TestStartRefusesToAdmitEveryPublicAuthority(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	pool, err := x509.SystemCertPool()
	if err != nil || len(pool.Subjects()) < 10 { //nolint:staticcheck // It is short just where the check cannot work.
		t.Skip("this system does not list its authorities")
	}
	pool.AddCert(ca.root.Leaf)
	config := ca.config(raftonce.RolePeer, "a")
	config.RootCAs = pool
	wantRefusal(t, func(c *raftonce.Config) { c.Security.TLS = config }, "Config.Security", "public authority", "set ClientCAs")

	config.ClientCAs = ca.pool
	startAlone(t, raftonce.Config{Service: newList(), Security: raftonce.Security{TLS: config}})
}
