package replica

import (
	"errors"

	"github.com/raftonce/raftonce/internal/outcome"
	"github.com/raftonce/raftonce/internal/wire"
)

// Query answers from the state as it is, with an encoded reply. It is for the
// caller to see to it that the state is recent enough.
func (m *Machine) Query(epoch uint64, query []byte) (encoded []byte, err error) {
	err = m.Read(func() {
		var answer []byte
		failure := outcome.ErrNoQuerier
		if !m.Wraps() {
			// A query changes nothing, so its panic need not stop the replica.
			failure = m.catch(func() (err error) {
				answer, err = m.app.Query(m.startCall(Origin{Kind: FromSession, Session: epoch}), query)
				return outcome.Real(err)
			})
		}
		if errors.Is(failure, outcome.ErrNoQuerier) {
			encoded = outcome.Because(wire.NoQuerier, failure).Encode()
		} else {
			encoded = outcome.Reply(answer, failure, m.state.Settings.MaxMessageBytes).Encode()
		}
	})
	return encoded, err
}
