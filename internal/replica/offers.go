package replica

import (
	"bytes"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// offers holds what services have offered, until an entry delivers it.
type offers struct {
	waiting []*wire.OfferItem // oldest first
	cost    int
	first   uint64 // numbers them for their rows; not replicated
}

func (o *offers) push(offer *wire.OfferItem) {
	o.waiting = append(o.waiting, offer)
	o.cost += itemCost + len(offer.Body)
}

func (o *offers) pop() *wire.OfferItem {
	offer := queue.Pop(&o.waiting)
	o.cost -= itemCost + len(offer.Body)
	o.first++
	return offer
}

// Offer queues msg for the services.
func (c *Invocation) Offer(msg []byte) {
	if c.fits("an offer", len(msg), c.state.Settings.MaxMessageBytes) {
		c.state.mix(hashOffer, msg)
		c.state.offers.push(&wire.OfferItem{Service: c.running().Service(), Body: bytes.Clone(msg)})
	}
}
