package system

import (
	"bytes"
	"os"
	"runtime"
	"runtime/pprof"
)

// Profiles names the files for a trial's profiles. Empty means none.
type Profiles struct {
	CPU    string // covers the measured time
	Memory string // covers every allocation up to its end
}

// WithSuffix returns other names for the same profiles.
func (p Profiles) WithSuffix(suffix string) Profiles {
	for _, path := range []*string{&p.CPU, &p.Memory} {
		if *path != "" {
			*path += suffix
		}
	}
	return p
}

func (p Profiles) around(measure func() error) error {
	var cpu, memory bytes.Buffer
	if p.CPU != "" {
		if err := pprof.StartCPUProfile(&cpu); err != nil {
			return err
		}
	}
	err := measure()
	pprof.StopCPUProfile()
	if err == nil && p.CPU != "" {
		err = os.WriteFile(p.CPU, cpu.Bytes(), 0o644)
	}
	if err != nil || p.Memory == "" {
		return err
	}
	runtime.GC() // the profile is only as recent as the last collection
	if err := pprof.Lookup("allocs").WriteTo(&memory, 0); err != nil {
		return err
	}
	return os.WriteFile(p.Memory, memory.Bytes(), 0o644)
}
