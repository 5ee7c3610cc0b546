package rig

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// boot is the first thing that a child reads.
type boot struct {
	Place place
	State network.State
}

// An order is one call of a member's method, in a child.
type order struct {
	Op    op
	Node  string
	State network.State
}

type op uint8

const (
	opStatus op = iota
	opBarrier
	opSnapshot
	opTransfer
	opRemove
	opCapture
	opSync
	opStop
)

// news is what a child sends: a call of a reporter, or the answer to an order.
type news struct {
	Term, Index, Hash uint64
	DivergedAt        uint64
	Broken            string // what the invariant said
	Answer            *answer
}

type answer struct {
	Status  status
	Capture *capture
	Err     string
}

// process is a member in a child process, which runs [Serve].
type process struct {
	id      string
	cmd     *exec.Cmd
	pipe    *os.File
	answers chan answer // closed when the child has gone
	reading sync.WaitGroup

	mu        sync.Mutex // held from an order to its answer
	orders    *gob.Encoder
	suspended bool
}

func startProcess(cmd *exec.Cmd, b boot, socket *net.TCPListener, to reporter, log io.Writer) (*process, error) {
	if err := isolate(cmd); err != nil {
		return nil, err
	}
	listener, err := socket.File()
	ordersIn, ordersOut, err1 := os.Pipe()
	newsIn, newsOut, err2 := os.Pipe()
	logIn, logOut, err3 := os.Pipe()
	if err = errors.Join(err, err1, err2, err3); err == nil {
		cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = []*os.File{listener, ordersIn, newsOut}, logOut, logOut
		err = cmd.Start()
	}
	closeAll(listener, ordersIn, newsOut, logOut)
	if err != nil {
		closeAll(ordersOut, newsIn, logIn)
		return nil, err
	}

	p := &process{id: b.Place.ID, cmd: cmd, pipe: ordersOut, orders: gob.NewEncoder(ordersOut), answers: make(chan answer, 1)}
	p.reading.Go(func() { p.readNews(newsIn, to) })
	p.reading.Go(func() { copyLines(log, logIn) })
	if err = p.orders.Encode(b); err == nil {
		_, err = p.await()
	}
	if err != nil {
		return nil, errors.Join(err, p.stop(false))
	}
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

func copyLines(to io.Writer, from *os.File) {
	defer closeAll(from)
	for lines := bufio.NewReader(from); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		_, _ = to.Write(line)
	}
}

func (p *process) readNews(from *os.File, to reporter) {
	defer closeAll(from)
	defer close(p.answers)
	for decoder := gob.NewDecoder(from); ; {
		var n news
		switch err := decoder.Decode(&n); {
		case err != nil:
			return
		case n.Answer != nil:
			p.answers <- *n.Answer
		case n.Broken != "":
			to.broke(p.id, errors.New(n.Broken))
		case n.DivergedAt != 0:
			to.diverged(p.id, n.DivergedAt)
		case n.Term != 0:
			to.led(p.id, n.Term)
		default:
			to.hashed(p.id, n.Index, n.Hash)
		}
	}
}

func (p *process) await() (answer, error) {
	select {
	case a, alive := <-p.answers:
		if !alive {
			return a, fmt.Errorf("the process of %s has exited", p.id)
		}
		if a.Err != "" {
			return a, errors.New(a.Err)
		}
		return a, nil
	case <-time.After(2 * tempo.Real.Patience):
		_ = p.cmd.Process.Kill() // or its answer would be taken for that of the next order
		return answer{}, fmt.Errorf("the process of %s does not answer", p.id)
	}
}

func (p *process) ask(o order) (answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.Op == opSync && o.State.Frozen[p.id] != p.suspended {
		p.suspended = !p.suspended
		if err := suspend(p.cmd.Process, p.suspended); err != nil {
			return answer{}, err
		}
	}
	if p.suspended && o.Op != opSync && o.Op != opStatus {
		return answer{}, fmt.Errorf("%s is frozen", p.id)
	}
	if p.suspended {
		return answer{}, nil // the order that wakes it will bring the latest state
	}
	if err := p.orders.Encode(o); err != nil {
		return answer{}, fmt.Errorf("the process of %s has exited: %w", p.id, err)
	}
	return p.await()
}

func (p *process) do(o order) error {
	_, err := p.ask(o)
	return err
}

func (p *process) status() (status, error) {
	a, err := p.ask(order{Op: opStatus})
	return a.Status, err
}

func (p *process) barrier() (uint64, error) {
	a, err := p.ask(order{Op: opBarrier})
	return a.Status.Index, err
}

func (p *process) capture() (*capture, error) {
	a, err := p.ask(order{Op: opCapture})
	return a.Capture, err
}

func (p *process) snapshot() error            { return p.do(order{Op: opSnapshot}) }
func (p *process) transfer(to string) error   { return p.do(order{Op: opTransfer, Node: to}) }
func (p *process) remove(id string) error     { return p.do(order{Op: opRemove, Node: id}) }
func (p *process) sync(s network.State) error { return p.do(order{Op: opSync, State: s}) }

func (p *process) stop(gently bool) (err error) {
	if gently {
		err = p.do(order{Op: opStop})
	}
	_ = p.cmd.Process.Kill() // it may have exited
	_ = p.cmd.Wait()         // which reports the signal
	closeAll(p.pipe)
	p.reading.Wait()
	return err
}
