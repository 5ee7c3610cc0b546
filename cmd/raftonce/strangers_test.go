package main

import (
	"path/filepath"
	"testing"
)

func TestAddressesOfTwoClustersGetNoOrder(t *testing.T) {
	ours := startCluster(t, "n1")
	theirs := &cluster{t: t, root: t.TempDir(), peers: map[string]string{"n1": freeAddr(t)}, nodes: map[string]*process{}}
	theirs.start("n1")
	theirs.awaitHealthy("n1")
	client := ours.dial("feed")
	stranger := theirs.dial("feed")

	for _, args := range [][]string{
		{"sessions", "delete-name", "feed", "-yes"},
		{"sessions", "list"},
		{"members", "list"},
		{"transfer", "n1"},
		{"backup", filepath.Join(t.TempDir(), "saved")},
	} {
		invoke(t, "", append(args, "-addr", theirs.addrs()+","+ours.addrs())...).want(t, exitFailed, "two clusters", ours.addrs(), theirs.addrs())
	}
	submit(t, client, "x", "1")
	submit(t, stranger, "x", "1")
}
