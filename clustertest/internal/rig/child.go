package rig

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"github.com/raftonce/raftonce/clustertest/internal/network"
)

// The files that a child inherits.
const (
	socketFile = 3 + iota
	ordersFile
	newsFile
)

// Serve runs one node for the rig that started this process, until that goes away.
func Serve(cfg Config) error {
	listener, err := net.FileListener(os.NewFile(socketFile, "socket"))
	socket, ok := listener.(*net.TCPListener)
	if !ok {
		return errors.Join(errors.New("this process was not started by Schedule.Process"), err)
	}
	orders := gob.NewDecoder(os.NewFile(ordersFile, "orders"))
	up := &parent{news: gob.NewEncoder(os.NewFile(newsFile, "news"))}
	var b boot
	if err := orders.Decode(&b); err != nil {
		return err
	}
	n := network.New(network.Loopback{})
	n.Change(func(s *network.State) { *s = b.State })
	l, err := startLocal(cfg, b.Place, socket, n.Node(b.Place.ID), up, os.Stderr)
	if up.answer(answer{}, err); err != nil {
		return err
	}
	for {
		var o order
		if err := orders.Decode(&o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		up.answer(obey(o, l, n))
	}
}

func obey(o order, l *local, n *network.Network) (a answer, err error) {
	switch o.Op {
	case opStatus:
		a.Status, err = l.status()
	case opBarrier:
		a.Status.Index, err = l.barrier()
	case opSnapshot:
		err = l.snapshot()
	case opTransfer:
		err = l.transfer(o.Node)
	case opRemove:
		err = l.remove(o.Node)
	case opCapture:
		a.Capture, err = l.capture()
	case opSync:
		n.Change(func(s *network.State) { *s = o.State })
	case opStop:
		err = l.stop(true)
	default:
		err = fmt.Errorf("unknown order %d", o.Op)
	}
	return a, err
}

// parent is a child's reporter.
type parent struct {
	mu   sync.Mutex
	news *gob.Encoder
}

func (p *parent) send(n news) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.news.Encode(n) // if the parent has gone, Serve will notice
}

func (p *parent) led(_ string, term uint64)           { p.send(news{Term: term}) }
func (p *parent) hashed(_ string, index, hash uint64) { p.send(news{Index: index, Hash: hash}) }

func (p *parent) diverged(_ string, index uint64) { p.send(news{DivergedAt: index}) }

func (p *parent) broke(_ string, err error) { p.send(news{Broken: err.Error()}) }

func (p *parent) answer(a answer, err error) {
	if err != nil {
		a.Err = err.Error()
	}
	p.send(news{Answer: &a})
}
