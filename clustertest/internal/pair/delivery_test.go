package pair

import (
	"fmt"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/clustertest/internal/schedule"
)

func TestEachBrokenPromiseOfALinkIsFoundAndWhatARestoreExplainsIsNot(t *testing.T) {
	type list = []uint64
	restored, recovered := schedule.Losses{Count: 1}, schedule.Losses{Count: 1, Inexact: true}
	for _, c := range []struct {
		want string
		delivery
	}{
		{"<nil>", delivery{arrived: list{1, 2, 3}}},
		{"2 arrived twice", delivery{arrived: list{1, 2, 2, 3}, sender: recovered, receiver: restored, told: told{true, true}}},
		{"2 arrived after message 3", delivery{arrived: list{1, 3, 2}}},
		{"never posted", delivery{arrived: list{1, 2, 9, 3}}},
		{"2 never arrived", delivery{arrived: list{1, 3}, receiver: restored}},
		{"2 never arrived", delivery{arrived: list{1, 3}, sender: restored, told: told{ahead: true}}},
		{"<nil>", delivery{arrived: list{1, 3}, sender: recovered, told: told{ahead: true}}},
		{"<nil>", delivery{arrived: list{1, 3}, receiver: restored, told: told{stopped: true}}},
		{"a link stopped", delivery{arrived: list{1, 2, 3}, sender: restored, told: told{stopped: true}}},
		{"never went back itself", delivery{arrived: list{1, 2, 3}, told: told{ahead: true}}},
		{"a restore undid", delivery{arrived: list{1, 9, 2, 3}, sender: restored}},
		{"<nil>", delivery{arrived: list{1, 9, 2, 3}, sender: restored, told: told{ahead: true}}},
	} {
		c.posted = list{1, 2, 3}
		if got := fmt.Sprint(c.check()); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s; want %q", c.delivery, got, c.want)
		}
	}
}
