// Package load submits commands to a cluster, remembers what its callers were
// told, and checks that against what the replicated state says was applied.
package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/wire"
)

// registers splits the history, because checking one takes quadratic memory.
const registers = 8

// magic starts what the witness offers, to tell that from its service's offers.
const magic = "\xc1witness"

// What the witness is asked to do. Each is followed by a number.
const (
	opRun         = iota // the command with this ID; its body follows
	opRunAndOffer        // and offer the ID
	opRead               // forget the ledger up to this position, and return so many lines of what follows

	headerBytes = 9
	linesAtOnce = 2048
)

func request(op byte, n uint64, body []byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{op}, n), body...)
}

// A line of the ledger says that a command applied, or that its offer arrived.
type line struct {
	ID       uint64
	Previous uint64 // what the command found in its register
	Sum      uint32 // of its result
	Delivery bool
}

// sum takes only the witness's part of an error, since another release may word the rest differently.
func sum(reply []byte, err error) uint32 {
	if err != nil {
		found, _, _ := strings.Cut(err.Error(), ":")
		return ^crc32.ChecksumIEEE([]byte(found))
	}
	return crc32.ChecksumIEEE(reply)
}

// Witness wraps a service, and keeps a ledger of the commands that reach it.
// Each command also swaps its ID into a register, and its result starts with the
// ID that was there: so any service has a history with a simple model.
type Witness struct {
	wrap.Inner

	head   head
	ledger []line
}

// NewWitness wraps a service.
func NewWitness(service raftonce.Service) *Witness {
	return &Witness{Inner: wrap.Inner{Service: service}}
}

type head struct {
	Registers [registers]uint64
	First     uint64 // the position of ledger[0]
}

// Apply takes the wrapping off a client's command.
func (w *Witness) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if probe.Owns(cmd) {
		return nil, nil
	}
	if from := c.Origin().Kind; (from != raftonce.FromSession && from != raftonce.FromNode) || c.Origin().Link != "" {
		if id, ours := bytes.CutPrefix(cmd, []byte(magic)); ours && len(id) == 8 {
			w.ledger = append(w.ledger, line{ID: binary.BigEndian.Uint64(id), Delivery: true})
			return nil, nil
		}
		return w.Service.Apply(c, cmd)
	}
	if len(cmd) < headerBytes {
		return nil, errors.New("this command is not from the schedule")
	}
	op, n := cmd[0], binary.BigEndian.Uint64(cmd[1:])
	if op == opRead {
		return w.read(n, cmd[headerBytes:])
	}
	if op == opRunAndOffer {
		c.Offer(binary.BigEndian.AppendUint64([]byte(magic), n))
	}
	return w.run(c, n, cmd[headerBytes:])
}

func (w *Witness) run(c *raftonce.Context, id uint64, body []byte) ([]byte, error) {
	register := &w.head.Registers[id%registers]
	previous := *register
	*register = id
	reply, err := w.Service.Apply(c, body)
	reply, err = prefix(previous, reply, err)
	w.ledger = append(w.ledger, line{ID: id, Previous: previous, Sum: sum(reply, err)})
	return reply, err
}

// prefix puts what was found in a register before the service's result.
func prefix(found uint64, reply []byte, err error) ([]byte, error) {
	switch err = wire.RealError(err); {
	case err == nil:
		return fmt.Appendf(nil, "%d:%s", found, reply), nil
	case errors.Is(err, raftonce.ErrUnknownCommand):
		// As text, or the group would pass over the witness, and give the probe's result.
		return nil, fmt.Errorf("%d:%s", found, err.Error())
	}
	return nil, fmt.Errorf("%d:%w", found, err)
}

func (w *Witness) read(from uint64, count []byte) ([]byte, error) {
	if from < w.head.First || from-w.head.First > uint64(len(w.ledger)) {
		return nil, fmt.Errorf("line %d was asked for, and the ledger has %d lines from %d on", from, len(w.ledger), w.head.First)
	}
	w.ledger, w.head.First = w.ledger[from-w.head.First:], from
	most, _ := binary.Uvarint(count)
	return appendLines(nil, w.ledger[:min(uint64(len(w.ledger)), most)]), nil
}

const lineBytes = 21

func appendLines(b []byte, lines []line) []byte {
	for _, l := range lines {
		b = binary.BigEndian.AppendUint64(b, l.ID)
		b = binary.BigEndian.AppendUint64(b, l.Previous)
		b = append(binary.BigEndian.AppendUint32(b, l.Sum), 0)
		if l.Delivery {
			b[len(b)-1] = 1
		}
	}
	return b
}

func parseLines(b []byte) (lines []line) {
	for ; len(b) >= lineBytes; b = b[lineBytes:] {
		lines = append(lines, line{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:]), binary.BigEndian.Uint32(b[16:]), b[20] == 1})
	}
	return lines
}

// String describes the witness's own state.
func (w *Witness) String() string {
	return fmt.Sprintf("%v and %d lines with sum %d", w.head, len(w.ledger), sum(appendLines(nil, w.ledger), nil))
}

// Snapshot puts the witness's state before that of its service.
func (w *Witness) Snapshot() (io.WriterTo, error) {
	service, err := w.Service.Snapshot()
	if service == nil || err != nil {
		return nil, err
	}
	return &view{preface{w.head, uint32(len(w.ledger))}, slices.Clone(w.ledger), service}, nil
}

type preface struct {
	Head  head
	Lines uint32
}

type view struct {
	preface preface
	ledger  []line
	service io.WriterTo
}

func (v *view) WriteTo(to io.Writer) (int64, error) {
	b, err := binary.Append(nil, binary.BigEndian, v.preface)
	if err != nil {
		return 0, err
	}
	own, err := to.Write(appendLines(b, v.ledger))
	if err != nil {
		return int64(own), err
	}
	n, err := v.service.WriteTo(to)
	return int64(own) + n, err
}

func (v *view) Close() error { return wrap.Close(v.service) }

// Restore is the inverse of Snapshot.
func (w *Witness) Restore(r io.Reader) error {
	var p preface
	if err := binary.Read(r, binary.BigEndian, &p); err != nil {
		return err
	}
	lines := make([]byte, int(p.Lines)*lineBytes)
	if _, err := io.ReadFull(r, lines); err != nil {
		return err
	}
	w.head, w.ledger = p.Head, parseLines(lines)
	return w.Service.Restore(r)
}
