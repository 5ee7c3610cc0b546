package load

import (
	"bytes"
	"testing"
)

func TestOnlyACommandThatMayBeRepeatedKeepsItsBody(t *testing.T) {
	h := NewHistory()
	for key, kept := range map[string]bool{"": false, "key": true} {
		cmd := h.newCommand([]byte("body"), key, false)
		if first := cmd.takeBody(); !bytes.HasSuffix(first, []byte("body")) || (cmd.body != nil) != kept {
			t.Errorf("with the key %q, the call got %q, and %q is kept", key, first, cmd.body)
		}
	}
}
