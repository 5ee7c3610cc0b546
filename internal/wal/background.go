package wal

import (
	"context"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
)

// This file has what a log does on goroutines of its own.

const (
	// vouchAfter is how long a write waits for the voucher, which costs a sync. Until
	// then, damage that took the last records away whole would pass for a torn tail.
	vouchAfter = 200 * time.Millisecond
	// retryAfter is the pause after a shortage of file descriptors. Meanwhile the tail grows.
	retryAfter = time.Second
)

func (l *Log) start() {
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.running.Go(func() { l.repeat(ctx, l.wakeSyncer, l.Sync) })
	l.running.Go(func() {
		l.repeat(ctx, l.wakeVoucher, func() error {
			select {
			case <-time.After(vouchAfter):
				return l.vouch()
			case <-ctx.Done():
				return nil
			}
		})
	})
	s, prepared := supply{l.dir, l.ID}, l.tail.segment
	l.wakeSupply.Ring()
	l.running.Go(func() {
		l.repeat(ctx, l.wakeSupply, func() error {
			if err := l.releaseUnused(s); err != nil || prepared.number > l.syncs.onDisk().segment {
				return err
			}
			next, err := s.prepare(prepared.number+1, min(max(2*prepared.size, minSegment), maxSegment), l.usualWrite.Load())
			if err == nil {
				prepared = next.segment
				l.next <- next
			}
			return err
		})
	})
}

// OnFailure names whom to tell when work in the background has failed for good. The next write fails in any case.
func (l *Log) OnFailure(failed func(error)) { l.failed.Store(&failed) }

// repeat does some work whenever it is woken, until that fails for good.
func (l *Log) repeat(ctx context.Context, wake queue.Bell, work func() error) {
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-wake:
		case <-retry:
		case <-ctx.Done():
			return
		}
		switch err := work(); {
		case err == nil:
			retry = nil
		case IsShortage(err):
			retry = time.After(retryAfter)
		default:
			_ = l.syncs.fail(err)
			if failed := l.failed.Load(); failed != nil {
				(*failed)(err)
			}
			return
		}
	}
}

// vouch syncs all that has been written, and has the voucher say so.
func (l *Log) vouch() error {
	if err := l.Sync(); err != nil {
		return err
	}
	return l.vouchers.raise(position{}, l.syncs.onDisk())
}

// releaseUnused gives back the segments before the first that has an entry.
func (l *Log) releaseUnused(s supply) error {
	// The tail is asked first: no entry is added to an earlier segment from then on.
	synced := l.syncs.onDisk()
	needed := synced.segment
	l.change(func(x *index) {
		if len(*x) > 0 {
			needed = min(needed, (*x)[0].segment.number)
		}
	})
	if err := l.vouchers.raise(position{needed, prefaceBytes}, synced); err != nil {
		return err
	}
	l.Entries.Close()
	return s.release(needed)
}
