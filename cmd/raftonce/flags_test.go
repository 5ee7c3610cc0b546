package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	for line, mention := range map[string]string{
		"":                                     "name a command",
		"members frob":                         `unknown command "members frob"`,
		"status":                               "-addr or RAFTONCE_ADDR",
		"status -nope":                         "-nope",
		"status -dir x":                        "status has no flag -dir",
		"status -addr 127.0.0.1":               "host:port",
		"status -addr 127.0.0.1:1 -tls-ca x":   "all of -tls-ca",
		"members add n4":                       "needs ID ADDR",
		"transfer a b":                         `too many: "b"`,
		"sessions end x -addr 127.0.0.1:1":     "no session ID",
		"recover":                              "needs -dir",
		"restore f -dir d":                     "-id and -advertise",
		"restore - -dir d -id a -advertise :1": "no host",
	} {
		invoke(t, "", strings.Fields(line)...).want(t, exitUsage, mention, "Usage:")
	}
}

func TestEveryCommandHasHelpAndIsInTheRunbook(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/operations.md")
	must(t, err)
	for _, c := range commands {
		invoke(t, "", "-help").want(t, 0, c.name, "Exit codes")
		invoke(t, "", append(strings.Fields(c.name), "-h", "-json")...).want(t, 0, "Usage: raftonce "+c.name, "-json")
		if !strings.Contains(string(runbook), "`"+c.name) {
			t.Errorf("the runbook lacks %q", c.name)
		}
	}
}

func TestToolNeedsACertificateWithTheOperatorRole(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "self.pem")
	must(t, os.WriteFile(file, both, 0o600))
	pair, err := tls.X509KeyPair(both, both)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)

	var allowed atomic.Bool
	node, err := raftonce.Start(raftonce.Config{
		ID: "n1", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: new(counter), Logger: slog.New(slog.DiscardHandler),
		Security: raftonce.Security{
			TLS: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots},
			Authorize: func(a raftonce.Access) error {
				if a.Role == raftonce.RoleOperator && !allowed.Load() {
					return errors.New("no operator")
				}
				return nil
			},
		},
	})
	must(t, err)
	defer func() { must(t, node.Close()) }()
	await(t, node.Ready)

	plain := []string{"sessions", "-addr", node.Addr()}
	secure := append([]string{"-tls-ca", file, "-tls-cert", file, "-tls-key", file}, plain...)
	invoke(t, "", plain...).want(t, exitFailed, "TLS")
	invoke(t, "", secure...).want(t, exitFailed, "not authorized for the operator role")
	allowed.Store(true)
	invoke(t, "", secure...).want(t, 0, "UNACKED")
}
