package raftonce_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/typed"
)

// Check keeps a malformed command out of the log.
func ExampleConfig_check() {
	ctx, client, stop := startDemo(raftonce.Config{
		Service: new(diary),
		Check: func(cmd []byte) error {
			if !json.Valid(cmd) {
				return errors.New("a command must be JSON")
			}
			return nil
		},
	})
	defer stop()

	_, err := client.Submit(ctx, []byte(`{"pay": 10`))
	fmt.Println("rejected:", errors.Is(err, raftonce.ErrRejected))
	fmt.Println("not applied:", errors.Is(err, raftonce.ErrNotApplied))
	_, err = client.Submit(ctx, []byte(`{"pay": 10}`))
	orPanic(err)
	printDiary(ctx, client, 1)
	// Output:
	// rejected: true
	// not applied: true
	// {"pay": 10}
}

// rotatingTLS shows whichever certificate is current at each handshake.
func rotatingTLS(authorities *x509.CertPool, current *atomic.Pointer[tls.Certificate]) *tls.Config {
	return &tls.Config{
		RootCAs:              authorities,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}
}

// authorizeBySubject takes the roles from the subject's OU, and the one node ID
// or session name that its holder may use from the CN.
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

func ExampleSecurity() {
	var current atomic.Pointer[tls.Certificate] // store the result of tls.LoadX509KeyPair here
	authorities := x509.NewCertPool()           // and add your authority's certificate here
	security := raftonce.Security{TLS: rotatingTLS(authorities, &current), Authorize: authorizeBySubject}

	billing := &x509.Certificate{Subject: pkix.Name{CommonName: "billing", OrganizationalUnit: []string{"client"}}}
	fmt.Println(security.Authorize(raftonce.Access{Role: raftonce.RoleClient, Name: "billing", Certificate: billing}))
	fmt.Println(security.Authorize(raftonce.Access{Role: raftonce.RoleClient, Name: "shipping", Certificate: billing}))
	fmt.Println(security.Authorize(raftonce.Access{Role: raftonce.RolePeer, Name: "n1", Certificate: billing}))
	// Output:
	// <nil>
	// "billing" may not be "shipping"
	// "billing" is no peer
}

// till is an FSM that was written before raftonce was heard of.
type till struct {
	sales   int
	applied atomic.Uint64
}

type Sale struct{ Number int }

func (t *till) Apply(l *raft.Log) any {
	t.applied.Store(l.Index)
	t.sales++
	return Sale{Number: t.sales}
}

func (*till) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (*till) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// exampleRaft stands for your own setup. It returns a raft that leads.
func exampleRaft(machine raft.FSM) *raft.Raft {
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput = "n1", io.Discard
	config.HeartbeatTimeout, config.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond
	addr, network := raft.NewInmemTransport("")
	store := raft.NewInmemStore()
	r, err := raft.NewRaft(config, machine, store, store, raft.NewInmemSnapshotStore(), network)
	orExit(err)
	orExit(r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "n1", Address: addr}}}).Error())
	select {
	case <-r.LeaderCh():
	case <-time.After(time.Minute):
		log.Fatal("no leader")
	}
	return r
}

// exampleTill returns a node on which keys are enabled.
func exampleTill(ctx context.Context, cfg raftonce.AttachConfig) (node *raftonce.Node, stop func()) {
	wrapped := fsm.Wrap(new(till), fsm.WithCodec(typed.Codec[Sale]()))
	r := exampleRaft(wrapped)
	node, err := raftonce.Attach(r, wrapped, cfg)
	orExit(err)
	orExit(node.Enable(ctx))
	return node, func() { orExit(errors.Join(node.Close(), r.Shutdown().Error())) }
}

func ExampleAttach() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	inner := new(till)
	wrapped := fsm.Wrap(inner,
		fsm.WithCodec(typed.Codec[Sale]()),
		fsm.WithSkipped(func(index uint64) { inner.applied.Store(index) }),
	)
	r := exampleRaft(wrapped)
	node, err := raftonce.Attach(r, wrapped, raftonce.AttachConfig{})
	orExit(err)
	orExit(node.Enable(ctx)) // once for the cluster, when every member is wrapped

	for range 2 {
		result, err := node.Apply(ctx, []byte("sell tea"), raftonce.WithKey("order-17"))
		orExit(err)
		fmt.Println("sale", result.Response.(Sale).Number, "replayed", result.Replayed)
	}

	orExit(node.Close())
	orExit(r.Shutdown().Error())
	// Output:
	// sale 1 replayed false
	// sale 1 replayed true
}

func ExampleAttach_clients() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	orExit(err)
	clientAddrs := map[raft.ServerID]string{"n1": listener.Addr().String()}

	cfg := raftonce.AttachConfig{
		Listener:   listener,
		ClientAddr: func(id raft.ServerID) string { return clientAddrs[id] },
	}
	node, stop := exampleTill(ctx, cfg)
	defer stop()

	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	orExit(err)
	reply, err := client.Submit(ctx, []byte("sell tea"))
	orExit(err)
	sale, err := typed.Codec[Sale]().Decode(reply)
	fmt.Println(sale, errors.Join(err, client.Close()))
	// Output: {1} <nil>
}

func ExampleWithKey() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	node, stop := exampleTill(ctx, raftonce.AttachConfig{})
	defer stop()

	key := raftonce.WithKey("shop/order-17")
	first, _ := node.Apply(ctx, []byte("sell tea"), key)
	retry, _ := node.Apply(ctx, []byte("sell tea"), key) // does not run; gets the first response
	_, err := node.Apply(ctx, []byte("sell jam"), key)   // ErrKeyReused

	fmt.Println(first.Response, retry.Response, errors.Is(err, raftonce.ErrKeyReused))
	// Output: {1} {1} true
}

func ExampleWithFingerprint() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	node, stop := exampleTill(ctx, raftonce.AttachConfig{})
	defer stop()

	for _, trace := range []string{"7f3a", "c901"} {
		result, err := node.Apply(ctx, []byte("sell tea trace="+trace),
			raftonce.WithKey("shop/order-17"), raftonce.WithFingerprint([]byte("sell tea")))
		fmt.Println(result.Response, result.Replayed, err)
	}
	// Output:
	// {1} false <nil>
	// {1} true <nil>
}
