package load

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

const searchTimeout = time.Minute

// swap is an operation's input. Its output is the ID that it found.
type swap struct{ id uint64 }

// peek is the input of a query, which changes nothing.
type peek struct{}

// model is one register, which starts at first.
func model(first uint64) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return first },
		Step: func(state, input, output any) (bool, any) {
			if s, swaps := input.(swap); swaps {
				return state == output, s.id
			}
			return state == output, state
		},
		DescribeOperation: func(input, output any) string {
			if s, swaps := input.(swap); swaps {
				return fmt.Sprintf("command %d after %d", s.id, output)
			}
			return fmt.Sprint("query after ", output)
		},
	}
}

// checkLinearizable trusts the ledger only for the calls that were never acked.
// Left open, each of those would double the search.
func (h *History) checkLinearizable(picture string) (v violations) {
	var histories [registers][]porcupine.Operation
	for _, id := range slices.Sorted(maps.Keys(h.commands)) {
		if op, happened := h.commands[id].operation(h.now()); happened {
			histories[id%registers] = append(histories[id%registers], op)
		}
	}
	for _, r := range h.readings {
		histories[r.register] = append(histories[r.register], porcupine.Operation{Input: peek{}, Output: r.found, Call: int64(r.start), Return: int64(r.end)})
	}
	for i, history := range histories {
		m := model(h.registers[i])
		switch porcupine.CheckOperationsTimeout(m, history, searchTimeout) {
		case porcupine.Ok:
			continue
		case porcupine.Unknown:
			v.add("the history could not be shown to be linearizable in %v", searchTimeout)
		case porcupine.Illegal:
			_, found := porcupine.CheckOperationsVerbose(m, inLanes(history), searchTimeout)
			if err := porcupine.VisualizePath(m, found, picture); err != nil {
				v.add("the history is not linearizable, and its picture failed: %w", err)
			} else {
				v.add("the history is not linearizable: see %s", picture)
			}
		}
		break
	}
	return v
}

// operation spans from the command's first call to its first ack, or to now.
func (c *command) operation(now time.Duration) (op porcupine.Operation, happened bool) {
	op = porcupine.Operation{Input: swap{c.id}, Call: int64(now), Return: int64(now)}
	if c.applied != nil {
		op.Output = c.applied.Previous
	}
	for _, call := range c.calls {
		op.Call = min(op.Call, int64(call.start))
		if call.acked() && int64(call.end) <= op.Return {
			op.Return = int64(call.end)
			if previous, err := call.previous(); err == nil {
				op.Output = previous
			}
		}
	}
	return op, op.Output != nil
}

func (c *call) previous() (uint64, error) {
	result := string(c.reply)
	if c.err != nil {
		result = c.err.Error()
	}
	digits, _, _ := strings.Cut(result, ":")
	return strconv.ParseUint(digits, 10, 64)
}

// inLanes gives operations that overlap different rows of the picture.
func inLanes(history []porcupine.Operation) []porcupine.Operation {
	var busyUntil []int64
	for i := range history {
		op := &history[i]
		op.ClientId = slices.IndexFunc(busyUntil, func(end int64) bool { return end < op.Call })
		if op.ClientId < 0 {
			op.ClientId, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[op.ClientId] = op.Return
	}
	return history
}
