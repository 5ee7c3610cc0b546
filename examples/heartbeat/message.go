package main

import (
	"encoding/binary"
	"fmt"
)

const (
	typeBeat    = 0xF // the type of an ack is the id of the service that offered it
	messageSize = 1 + 4 + 8
)

// A message is a beat from a client or an ack from a service.
type message struct {
	typ    byte
	client uint32 // who sent a beat, since each client counts from 1; 0 in an ack
	number uint64
}

func (m message) encode() []byte {
	b := append(make([]byte, 0, messageSize), m.typ)
	b = binary.BigEndian.AppendUint32(b, m.client)
	return binary.BigEndian.AppendUint64(b, m.number)
}

func decodeMessage(b []byte) (message, error) {
	if len(b) != messageSize {
		return message{}, fmt.Errorf("a message has %d bytes, not %d", messageSize, len(b))
	}
	m := message{b[0], binary.BigEndian.Uint32(b[1:]), binary.BigEndian.Uint64(b[5:])}
	if m.typ != typeBeat && m.typ >= serviceCount {
		return message{}, fmt.Errorf("unknown message type %#x", m.typ)
	}
	return m, nil
}
