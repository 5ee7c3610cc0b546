package main

import (
	"errors"
	"fmt"
)

// check compares what the cluster, the bidders and the payment server have seen.
func check(result auction, bidders []*bidder, charges map[string]sale) error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }

	var highest sale
	for _, b := range bidders {
		account := result.Accounts[b.id]
		if sent := int(b.sent.Load()); account.Bids != sent || account.Misnumbered > 0 {
			fault("bidder %d sent %d bids; %d applied, %d of them out of turn", b.id, sent, account.Bids, account.Misnumbered)
		}
		if b.outbid != account.Outbid || b.misnumbered > 0 {
			fault("bidder %d was outbid %d times; %d events came, %d of them out of turn", b.id, account.Outbid, b.outbid, b.misnumbered)
		}
		if b.sold != result.Best {
			fault("bidder %d heard of the sale %+v, not %+v", b.id, b.sold, result.Best)
		}
		if b.best > highest.Amount {
			highest = sale{b.id, b.best}
		}
	}
	if result.Best != highest {
		fault("the sale is %+v, but the highest bid acked is %+v", result.Best, highest)
	}
	if len(charges) != 1 {
		fault("%d charges were made", len(charges))
	}
	for _, charge := range charges {
		if charge != result.Best {
			fault("the charge is %+v, not %+v", charge, result.Best)
		}
	}
	return errors.Join(faults...)
}
