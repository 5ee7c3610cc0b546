package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/system"
)

var errNotPositive = errors.New("it must be more than zero")

// option declares a flag that parse checks. Its default goes through parse too.
func option[T any](flags *flag.FlagSet, to *T, name, initial, usage string, parse func(string) (T, error)) {
	set := func(s string) (err error) {
		*to, err = parse(s)
		return err
	}
	if err := set(initial); err != nil {
		panic(err)
	}
	flags.Func(name, fmt.Sprintf("%s (default %s)", usage, initial), set)
}

func spanOptions(flags *flag.FlagSet, span *load.Span) {
	option(flags, &span.Warmup, "warmup", "250ms", "`time` under load before each run is measured", duration)
	option(flags, &span.Measured, "duration", "2s", "`time` measured in each run", duration)
}

func positive(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err == nil && n <= 0 {
		return 0, errNotPositive
	}
	return n, err
}

func duration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err == nil && d <= 0 {
		return 0, errNotPositive
	}
	return d, err
}

func systemName(s string) (system.Name, error) {
	if !slices.Contains(system.Names, system.Name(s)) {
		return "", fmt.Errorf("the systems are %v", system.Names)
	}
	return system.Name(s), nil
}

// list parses values with commas between them, and drops repeats.
func list[T comparable](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(s string) (values []T, err error) {
		for field := range strings.SplitSeq(s, ",") {
			value, err := parse(field)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return values, nil
	}
}
