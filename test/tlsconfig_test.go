package test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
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

// trustHook leaves all verifying to a hook, as far as crypto/tls goes.
func trustHook(c *tls.Config, accepts func(tls.ConnectionState) bool) {
	c.ClientAuth, c.InsecureSkipVerify = tls.RequireAnyClientCert, true
	c.VerifyConnection = func(s tls.ConnectionState) error {
		if !accepts(s) {
			return errors.New("refused by the hook")
		}
		return nil
	}
}

func named(name string) func(tls.ConnectionState) bool {
	return func(s tls.ConnectionState) bool { return s.PeerCertificates[0].Subject.CommonName == name }
}

func signedBy(ca *authority) func(tls.ConnectionState) bool {
	return func(s tls.ConnectionState) bool {
		_, err := s.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: ca.pool})
		return err == nil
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
		"a hook that checks a name alone": func(c *tls.Config) { trustHook(c, named("n1")) },
		"a hook that knows other names than the node's own": func(c *tls.Config) {
			c.Certificates = []tls.Certificate{*ca.issue(raftonce.RolePeer, "n0")}
			trustHook(c, named("n1"))
		},
		"a hook that checks the cipher and the algorithm": func(c *tls.Config) {
			trustHook(c, func(s tls.ConnectionState) bool {
				return s.CipherSuite != 0 && s.PeerCertificates[0].PublicKeyAlgorithm == ca.root.Leaf.PublicKeyAlgorithm
			})
		},
		"a hook that checks the kind of key": func(c *tls.Config) {
			trustHook(c, func(s tls.ConnectionState) bool {
				return reflect.TypeOf(s.PeerCertificates[0].PublicKey) == reflect.TypeOf(ca.root.Leaf.PublicKey)
			})
		},
		"a hook that takes each serial number once": func(c *tls.Config) {
			var seen sync.Map
			trustHook(c, func(s tls.ConnectionState) bool {
				_, again := seen.LoadOrStore(s.PeerCertificates[0].SerialNumber.String(), true)
				return !again || signedBy(ca)(s)
			})
		},
		"a hook that expects a verified chain": func(c *tls.Config) {
			trustHook(c, func(s tls.ConnectionState) bool { return s.VerifiedChains[0][0].Subject.CommonName != "revoked" })
		},
		"a hook that verifies, and no pool": func(c *tls.Config) {
			c.RootCAs = nil
			trustHook(c, signedBy(ca))
		},
		"a hook that verifies, and a pool that is out of date": func(c *tls.Config) {
			c.RootCAs = newAuthority(t).pool
			trustHook(c, signedBy(ca))
		},
		"a reload that drops the check": func(c *tls.Config) {
			strict, lax := c.Clone(), c.Clone()
			trustHook(strict, signedBy(ca))
			trustHook(lax, named("n1"))
			var next atomic.Pointer[tls.Config]
			next.Store(strict)
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return next.Swap(lax), nil }
		},
		"a reload that changes the authority": func(c *tls.Config) {
			reloaded := c.Clone()
			c.ClientCAs = newAuthority(t).pool
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return reloaded, nil }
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

// foundWith starts two founders that skip host names, and returns the first.
func foundWith(t *testing.T, first, second *tls.Config) *raftonce.Node {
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

func wantNoClusterWithAStranger(t *testing.T, node *raftonce.Node) {
	t.Helper()
	harness.WaitFor(t, "n1 to judge its peer", func() bool { return node.Status().Cluster != "" || mentions(node.Ready(), "unknown authority") })
	if cluster := node.Status().Cluster; cluster != "" {
		t.Fatalf("it has founded cluster %s with a stranger", cluster)
	}
}

func TestNodeThatSkipsHostNamesStillVerifiesWhomItDials(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	for _, write := range []func(*tls.Config){func(*tls.Config) {}, func(c *tls.Config) { trustHook(c, named("n2")) }} {
		config := ca.config(raftonce.RolePeer, "n1")
		write(config)
		awaitReady(t, foundWith(t, config, ca.config(raftonce.RolePeer, "n2")))
		wantNoClusterWithAStranger(t, foundWith(t, config, impostor(t, ca, raftonce.RolePeer, "n2")))
	}
}

func TestCertificateOfAPublicAuthorityOpensNothing(t *testing.T) {
	t.Parallel()
	pool, err := x509.SystemCertPool()
	if err != nil || len(pool.Subjects()) < 10 { //nolint:staticcheck // It is short just where the check cannot work.
		t.Skip("this system does not list its authorities")
	}
	ca, public := newAuthority(t), newAuthority(t) // which stands for one of the system's
	pool.AddCert(ca.root.Leaf)
	pool.AddCert(public.root.Leaf)
	anyone := public.config(raftonce.RolePeer, "n2")
	anyone.RootCAs = ca.pool

	config := ca.config(raftonce.RolePeer, "n1")
	config.RootCAs = pool
	for _, config.ClientAuth = range []tls.ClientAuthType{tls.NoClientCert, tls.RequireAnyClientCert} {
		wantRefusal(t, func(c *raftonce.Config) { c.Security.TLS = config }, "Config.Security", "public authority", "set ClientCAs")
	}

	reloading := ca.config(raftonce.RolePeer, "n1")
	reloading.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return config, nil }
	addr := startAlone(t, raftonce.Config{Service: newList(), Security: raftonce.Security{TLS: reloading}}).Addr()
	wantDialRefused(t, raftonce.ClientConfig{Addrs: []string{addr}, TLS: anyone}, "turned down our TLS")
	submit(t, dialWith(t, ca.client(addr, "n1", "")), "a", "1")

	config = config.Clone()
	config.ClientCAs = ca.pool
	wantNoClusterWithAStranger(t, foundWith(t, config, anyone))
}

func TestHookThatTrustsTheChainShownLetsNoStrangerIn(t *testing.T) {
	t.Parallel()
	ca, other := newAuthority(t), newAuthority(t)
	config := ca.config(raftonce.RolePeer, "n1")
	trustHook(config, func(s tls.ConnectionState) bool {
		chain := s.PeerCertificates
		return chain[0].Issuer.CommonName == ca.root.Leaf.Subject.CommonName && (len(chain) == 1 || chain[0].CheckSignatureFrom(chain[1]) == nil)
	})
	addr := startAlone(t, raftonce.Config{ID: "n1", Service: newList(), Security: raftonce.Security{TLS: config}}).Addr()
	submit(t, dialWith(t, ca.client(addr, "n1", "")), "a", "1")

	stranger := impostor(t, ca, raftonce.RolePeer, "n1")
	shown := other.issue(raftonce.RolePeer, "n1")
	shown.Certificate = append(shown.Certificate, other.root.Certificate...)
	stranger.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil }
	wantDialRefused(t, raftonce.ClientConfig{Addrs: []string{addr}, TLS: stranger}, "turned down our TLS")
}
