//go:build !unix

package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

var errNoSignals = fmt.Errorf("%w: nodes in processes of their own need a Unix system", errors.ErrUnsupported)

func isolate(*exec.Cmd) error         { return errNoSignals }
func suspend(*os.Process, bool) error { return errNoSignals }
