package raftonce_test

import "github.com/raftonce/raftonce"

// A doorman notes which sessions come and go.
type doorman struct{ diary }

func (d *doorman) SessionOpened(_ *raftonce.Context, s raftonce.Session) {
	d.note("%q opened", s.Name)
}

func (d *doorman) SessionEnded(_ *raftonce.Context, s raftonce.Session, why raftonce.EndReason) {
	d.note("%q ended: %v", s.Name, why)
}

func ExampleSessionObserver() {
	ctx, node, stop := startDemoNode(raftonce.Config{Service: new(doorman)})
	defer stop()
	dialAs := func(name string) *raftonce.Client {
		client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: name})
		orPanic(err)
		return client
	}

	first := dialAs("worker")
	defer func() { _ = first.Close() }()
	second := dialAs("worker")
	defer func() { _ = second.Close() }()
	printDiary(ctx, second, 3)
	// Output:
	// "worker" opened
	// "worker" ended: fenced
	// "worker" opened
}
