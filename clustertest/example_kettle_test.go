package clustertest_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

// kettle brews for three minutes, and tells whoever asked. If they leave, it
// has itself switched off.
type kettle struct{ For raftonce.SessionID }

func (k *kettle) Apply(c *raftonce.Context, drink []byte) ([]byte, error) {
	if c.Origin().Kind == raftonce.FromTimer {
		c.Send(k.For, fmt.Appendf(nil, "your %s is ready", drink))
		return nil, nil
	}
	k.For = c.Origin().Session
	c.Schedule("brew", c.Now().Add(3*time.Minute), drink)
	return nil, nil
}

func (k *kettle) Query(c *raftonce.QueryContext, _ []byte) ([]byte, error) {
	return fmt.Append(nil, "yours: ", k.For == c.Session()), nil
}

func (*kettle) SessionOpened(*raftonce.Context, raftonce.Session) {}

func (k *kettle) SessionEnded(c *raftonce.Context, s raftonce.Session, _ raftonce.EndReason) {
	if s.ID == k.For {
		c.Cancel("brew")
		c.Effect([]byte("switch off"))
	}
}

func (k *kettle) Snapshot() (io.WriterTo, error) {
	var b bytes.Buffer
	return &b, binary.Write(&b, binary.BigEndian, k)
}

func (k *kettle) Restore(r io.Reader) error { return binary.Read(r, binary.BigEndian, k) }

func ExampleDriver_emissions() {
	d := clustertest.NewDriver(new(kettle), time.Now())
	_, err := d.Submit([]byte("tea"))
	if err == nil {
		err = d.Advance(3 * time.Minute) // delivers offers and due timers
	}
	fmt.Printf("%s %v\n", d.Events(), err)

	answer, err := d.Query(nil)
	fmt.Printf("%s %v\n", answer, err)

	err = d.Reopen()
	for _, effect := range d.Effects() {
		fmt.Printf("%s %v\n", effect.Body, err)
	}
	// Output:
	// [your tea is ready] <nil>
	// yours: true <nil>
	// switch off <nil>
}
