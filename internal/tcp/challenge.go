package tcp

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"
)

const challengeBytes = 8

// Challenge returns an error unless the other side calls [Conn.Echo]. A recording of an
// earlier connection cannot. Sent right behind the hello, it costs no round trip.
func (c *Conn) Challenge() error {
	var sent, echo [challengeBytes]byte
	_, _ = rand.Read(sent[:])                           // it never fails
	_ = c.SetDeadline(time.Now().Add(handshakeTimeout)) // if this fails, so does the write
	if _, err := c.Write(sent[:]); err != nil {
		return err
	}
	if _, err := io.ReadFull(c, echo[:]); err != nil {
		return err
	}
	if echo != sent {
		return errors.New("the challenge was answered wrongly; an old conversation may have been delivered again")
	}
	return c.SetDeadline(time.Time{})
}

// Echo answers a [Conn.Challenge]. It closes the connection if ctx ends, or after 5 seconds.
func (c *Conn) Echo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	var challenge [challengeBytes]byte
	if _, err := io.ReadFull(c, challenge[:]); err != nil {
		return err
	}
	_, err := c.Write(challenge[:])
	return err
}
