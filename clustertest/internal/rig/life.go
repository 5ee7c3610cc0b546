package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/storage"
)

// lives numbers those of all simulations in the process.
var lives atomic.Uint64

// life is a simulated member. When it ends, its goroutines go on for a while beside those
// of the next. So from that moment nothing that they do reaches the disk, the network,
// the journal or the effect handler.
type life struct {
	*local
	sim       *Simulation
	label     string // of its goroutines
	mount     *disk.Mount
	ports     []io.Closer
	stalls    stalls
	rewinding chan struct{} // holds a token during raft's Restore
	running   atomic.Bool   // it has started, and so drags apply: a start that hung would hang the schedule
	crashed   atomic.Bool
	harm      atomic.Pointer[disk.Harm] // of the trap that has sprung
	failing   atomic.Bool               // a write has failed, and the node has to stop by itself
	failed    queue.Bell                // rings then
}

// launch starts a node again if a trap has made it fail to start.
func (s *Simulation) launch(p place) (member, error) {
	l, err := s.launchOn(p.ID, s.Disk(p.ID), p)
	if errors.Is(err, disk.FailedSync.Err()) || errors.Is(err, disk.FullDisk.Err()) || errors.Is(err, errCrashed) {
		l, err = s.launchOn(p.ID, s.Disk(p.ID), p)
	}
	return l, err
}

func (s *Simulation) launchOn(hostName string, d *disk.Disk, p place) (*life, error) {
	host := s.Net.Node(hostName)
	l := &life{sim: s, rewinding: make(chan struct{}, 1), failed: queue.NewBell(), label: fmt.Sprint(lives.Add(1))}
	var (
		cfg raftonce.Config
		err error
	)
	if l.local, cfg, err = newLocal(s.release(p.ID), p, s.socket(hostName), host, mortal{s.Journal, host}, mortalLog{s.Log, host}); err != nil {
		return nil, err
	}
	l.excused = l.isHarm
	l.now, l.ports = s.clock(p.ID), []io.Closer{l.Listener}
	l.mount = d.Mount(disk.Options{Monotonic: s.hardware.Monotonic, Delay: l.write, Sprung: l.sprung})
	l.stores = func(given *storage.Stores) { *given = l.mount.Stores(s.hardware.Segments) }
	s.snapshotBytes.Store(int64(cmp.Or(cfg.SnapshotBytes, storage.DefaultSnapshotBytes)))
	if cfg.Service != nil {
		if cfg.Service, err = l.install(cfg.Service); err != nil {
			return nil, errors.Join(err, l.end())
		}
	}
	if handle := cfg.Effects; handle != nil {
		cfg.Effects = func(ctx context.Context, e raftonce.Effect) error {
			if host.Stall(); l.unplugged() {
				return errCrashed
			}
			return handle(ctx, e)
		}
	}
	for lane, link := range cfg.Links {
		link.Dial, link.Logger = network.While(host.Life(), link.Dial), nil
		cfg.Links[lane] = link
	}

	starting := make(chan struct{})
	go pprof.Do(context.Background(), Labels(l.label), func(context.Context) {
		defer close(starting)
		if s.Kind == Started {
			l.node, err = raftonce.Start(cfg)
		} else {
			err = l.attach(cfg)
		}
	})
	if <-starting; err != nil {
		return nil, errors.Join(err, l.end())
	}
	l.running.Store(true)
	s.dying.Go(l.awaitFailure)
	return l, nil
}

// install puts a service on this life's disk, if it is to be there, and under its drags.
func (l *life) install(service raftonce.Service) (_ raftonce.Service, err error) {
	switch {
	case l.fence != nil:
		l.fence.write = l.mount.Touch
		l.sim.userDatabase.Store(true)
	case l.sim.hardware.Database:
		service, err = l.mount.Database(service)
	}
	return wrap.Keep(newDragged(service, l.suffer), service), err
}

// write is what a write waits for.
func (l *life) write(store disk.Store) {
	l.host.Stall()
	time.Sleep(l.sim.hardware.WriteTime + rand.N(l.sim.hardware.WriteTime))
	if store == disk.Snapshots {
		l.suffer(Saving)
	} else {
		l.suffer(Writing)
	}
}

func (l *life) suffer(work Work) {
	if l.running.Load() {
		l.sim.drags.wait(l.host.Life(), l.ID, work, &l.stalls)
	}
}

// sprung is called by a trap.
func (l *life) sprung(harm disk.Harm, at disk.Store) {
	l.sim.Log.Printf("%s %s at a write to its %s", l.ID, harm, at)
	l.harm.Store(&harm)
	switch {
	case harm.Err() == nil:
		l.crash()
	case at != disk.Snapshots: // that most often fails only the one snapshot
		l.failing.Store(true)
		l.failed.Ring()
	}
}

// awaitFailure lets a node run on after a write has failed, so that it could do harm if it were to.
func (l *life) awaitFailure() {
	select {
	case <-l.failed:
	case <-l.node.Done():
	case <-l.host.Life().Done():
	}
	if !l.hasFailed() {
		return
	}
	select {
	case <-l.node.Done():
	case <-time.After(l.sim.Tempo.Heartbeat): // a fault may hold it up, but it is cut off
	}
	l.crashed.Store(true)
	l.sim.Crashes.Ring()
}

// hasFailed reports whether the node has to stop, or has stopped, for a write that a trap has failed.
func (l *life) hasFailed() bool {
	return l.failing.Load() || l.isHarm(l.node.Err())
}

// isHarm reports whether err comes from a trap.
func (l *life) isHarm(err error) bool {
	return l.harm.Load() != nil && (errors.Is(err, disk.FailedSync.Err()) || errors.Is(err, disk.FullDisk.Err())) || errors.Is(err, errCrashed)
}

// status hides that the node has stopped for a write which a trap has failed.
func (l *life) status() (status, error) {
	s, err := l.local.status()
	if own := l.inside.Machine.Err(); err != nil && l.hasFailed() && (own == nil || l.isHarm(own)) {
		return status{Unready: err.Error()}, nil
	}
	return s, err
}

func (l *life) crash() {
	l.closing.Store(false)
	l.sim.Net.Change(func(s *network.State) {
		s.Down[l.ID] = true
		l.host.Unplug()
	})
	l.crashed.Store(true)
	l.sim.Crashes.Ring()
}

func (l *life) end() error {
	l.closing.Store(false)
	for _, port := range l.ports {
		_ = port.Close() // which unplugs the host
	}
	l.mount.Detach()
	return l.fence.close()
}

func (l *life) stop(gently bool) (err error) {
	if gently {
		l.closing.Store(!l.unplugged())
		// Close may give up on a disk or a service that hangs, and reports a write that a trap has failed.
		if err = l.node.Close(); l.sim.drags.any(l.ID) || l.hasFailed() || l.isHarm(err) {
			err = nil
		}
	}
	err = errors.Join(err, l.end())
	l.sim.dying.Go(func() {
		if err := l.crashInside(); err != nil && !l.hasFailed() {
			l.sim.Journal.failed(l.ID, err)
		}
	})
	return err
}

// mortal is a reporter that hears nothing from a life that has ended.
type mortal struct {
	reporter
	host *network.Host
}

func (m mortal) led(id string, term uint64) {
	if m.host.Life().Err() == nil {
		m.reporter.led(id, term)
	}
}

func (m mortal) hashed(id string, index, hash uint64) {
	if m.host.Life().Err() == nil {
		m.reporter.hashed(id, index, hash)
	}
}

// mortalLog is the same for log lines.
type mortalLog struct {
	io.Writer
	host *network.Host
}

func (m mortalLog) Write(p []byte) (int, error) {
	if m.host.Life().Err() == nil {
		return m.Writer.Write(p)
	}
	return len(p), nil
}

// Drag makes some work of a node take from half of delay to all of it, in this life and
// later ones. It affects the work that is under way too. A delay of 0 takes the drag off.
func (s *Simulation) Drag(id string, work Work, delay time.Duration) {
	switch delay {
	case 0:
		s.Log.Printf("on %s, %s is quick again", id, work)
	case Forever:
		s.Log.Printf("on %s, %s hangs", id, work)
	default:
		s.Log.Printf("on %s, %s takes up to %v", id, work, delay.Round(time.Millisecond))
	}
	d := s.drags
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.delays[id] == nil {
		d.delays[id] = map[Work]time.Duration{}
	}
	if d.delays[id][work] = delay; delay == 0 {
		delete(d.delays[id], work)
	}
	close(d.changed)
	d.changed = make(chan struct{})
}
