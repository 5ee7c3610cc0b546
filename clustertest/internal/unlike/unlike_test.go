package unlike

import (
	"reflect"
	"testing"
)

type (
	bank struct {
		Accounts map[string]*account
		notify   func()
	}
	account struct {
		holds []int
		Bank  *bank
	}
)

func TestFieldNamesTheInnermostEvenInARing(t *testing.T) {
	with := func(name string, holds []int) reflect.Value {
		b := &bank{notify: func() {}}
		b.Accounts = map[string]*account{name: {holds: holds, Bank: b}}
		return reflect.ValueOf(b)
	}
	for want, other := range map[string]reflect.Value{"": with("a", []int{}), "account.holds": with("a", nil), "bank.Accounts": with("b", []int{})} {
		if got := Field(with("a", []int{}), other); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
