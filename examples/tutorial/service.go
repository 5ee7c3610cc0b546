package main

import (
	"net/http"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// hall is the state, of which every node has a copy.
type hall struct{ Guests []string }

type order struct {
	Guest string `json:"guest"`
}

type ticket struct {
	Seat int `json:"seat"`
}

var (
	sell   = typed.NewCommand[order, ticket]("sell")
	guests = typed.NewQuery[struct{}, []string]("guests")
)

func (h *hall) sell(_ *raftonce.Context, o order) (ticket, error) {
	if len(h.Guests) == 100 {
		return ticket{}, &raftonce.ServiceError{Code: http.StatusConflict, Message: "sold out"}
	}
	h.Guests = append(h.Guests, o.Guest)
	return ticket{Seat: len(h.Guests)}, nil
}

func (h *hall) guests(*raftonce.QueryContext, struct{}) ([]string, error) {
	return h.Guests, nil
}

func newService() raftonce.Service {
	return typed.NewService(new(hall), typed.On(sell, (*hall).sell), typed.OnQuery(guests, (*hall).guests))
}
