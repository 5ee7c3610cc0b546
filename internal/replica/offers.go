package replica

import (
	"bytes"

	"github.com/raftonce/raftonce/internal/fifo"
	"github.com/raftonce/raftonce/internal/wire"
)

// maxDeliveries bounds the offers, and the timers, that one entry delivers. It
// decides at which entry a service sees them, so it is part of the log's format.
const maxDeliveries = 4096

// Offer queues msg for the services.
func (c *Call) Offer(msg []byte) {
	if c.fits("an offer", len(msg), c.state.Settings.MaxMessageBytes) {
		c.state.mix(hashOffer, msg)
		c.state.queueOffer(&wire.OfferItem{Service: c.running().Service(), Body: bytes.Clone(msg)})
	}
}

func (s *state) queueOffer(offer *wire.OfferItem) {
	s.offers = append(s.offers, offer)
	s.offerCost += itemCost + len(offer.Body)
}

// deliverOffers starts every entry. An offer waits in the replicated state and
// leaves it here, so no leader ever has to know what its predecessor sent.
// Those made meanwhile wait for the next entry: two services that answer each
// other for ever cannot stop the cluster.
func (m *Machine) deliverOffers() {
	s := m.state
	for range min(len(s.offers), maxDeliveries) {
		offer := fifo.Pop(&s.offers)
		s.offerCost -= itemCost + len(offer.Body)
		m.run(Origin{Kind: FromService, Service: offer.Service}, offer.Body)
	}
}
