package bubble

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestADayPassesAndTheErrorComesBack(t *testing.T) {
	mine := errors.New("mine")
	ended, err := Run(t, func() error {
		time.Sleep(24 * time.Hour)
		return mine
	})
	if !ended || !errors.Is(err, mine) {
		t.Errorf("got ended=%v and %v", ended, err)
	}
}

func waitForNothing() { <-make(chan struct{}) }

func TestAGoroutineThatOutlivesTheRunIsNamed(t *testing.T) {
	_, err := Run(t, func() error {
		go waitForNothing()
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "waitForNothing") {
		t.Errorf("got %v", err)
	}
}

func wantTheLock(mu *sync.Mutex) {
	mu.Lock()
	defer mu.Unlock()
}

func TestAWaitForAMutexThatStopsTheClockIsNamed(t *testing.T) {
	defer func(usual time.Duration) { standstill = usual }(standstill)
	standstill = 2 * time.Second
	var mu sync.Mutex
	mu.Lock() // for good: a bubble that ended after its test would race with package testing
	ended, err := Run(t, func() error {
		wantTheLock(&mu)
		return nil
	})
	if ended || err == nil || !strings.Contains(err.Error(), "stood still") || !strings.Contains(err.Error(), "wantTheLock") {
		t.Errorf("got ended=%v and %v", ended, err)
	}
}
