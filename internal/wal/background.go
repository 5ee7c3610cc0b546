package wal

import (
	"time"

	"github.com/raftonce/raftonce/internal/queue"
)

// This file has what a log does on goroutines of its own.

// retryAfter is the pause after the supply has failed, as for want of file descriptors. Meanwhile the tail grows.
const retryAfter = time.Second

func (l *Log) start(s *supply) {
	l.running.Go(func() { l.repeat(l.wakeSyncer, l.Sync) })
	l.running.Go(func() { l.repeat(l.wakeVoucher, l.vouchWhenIdle) })
	prepared := l.tail.segment
	l.running.Go(func() {
		l.repeat(l.wakeSupply, func() error {
			if err := l.releaseUnused(s); err != nil || prepared.number > l.tailNumber.Load() {
				return err
			}
			next, err := s.prepare(prepared.number+1, min(2*prepared.size, maxSegment), l.usualWrite.Load())
			if err == nil {
				prepared = next.segment
				l.next <- next
			}
			return err
		})
	})
}

// repeat does some work whenever it is woken, and again after a failure. One that is final shows in the next write.
func (l *Log) repeat(wake queue.Bell, work func() error) {
	var retry <-chan time.Time
	for {
		select {
		case <-wake:
		case <-retry:
		case <-l.closing:
			return
		}
		if retry = nil; work() != nil {
			retry = time.After(retryAfter)
		}
	}
}

// releaseUnused gives back the segments before the first that has an entry.
func (l *Log) releaseUnused(s *supply) error {
	// The tail is asked first: no entry is added to an earlier segment from then on.
	needed := l.tailNumber.Load()
	l.change(func(x *index) {
		if len(*x) > 0 {
			needed = min(needed, (*x)[0].segment.number)
		}
	})
	if needed <= s.oldest {
		return nil
	}
	l.Entries.Close()
	return s.release(needed)
}

// wantVoucher needs l.writing.
func (l *Log) wantVoucher() {
	if !l.unvouched.Swap(true) {
		l.wakeVoucher.Ring()
	}
}

// vouchWhenIdle waits until the writes pause. While they go on, each vouches for those before it.
func (l *Log) vouchWhenIdle() error {
	for before := Mark(0); before != l.Written(); {
		before = l.Written()
		select {
		case <-time.After(idleAfter):
		case <-l.closing:
			return nil
		}
	}
	return l.vouch()
}

// vouch syncs all that has been written, and adds a record that says so.
func (l *Log) vouch() error {
	if !l.unvouched.Swap(false) {
		return nil
	}
	if err := l.Sync(); err != nil {
		return err
	}
	l.writing <- struct{}{}
	err := l.writeRecord(voucherRecord, nil)
	<-l.writing
	if err != nil {
		return err
	}
	return l.Sync()
}
