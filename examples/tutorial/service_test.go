package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func TestUnderFaults(t *testing.T) {
	cmd, err := sell.Encode(order{Guest: "ann"})
	if err != nil {
		t.Fatal(err)
	}
	report := clustertest.Simulate(t,
		clustertest.Config{Service: func(string) raftonce.Service { return newService() }},
		clustertest.Schedule{Duration: 2 * time.Second, Command: func(*rand.Rand) []byte { return cmd }})
	t.Log(report)
}
