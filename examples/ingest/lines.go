package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"iter"
	"os"
)

// maxLine is in bytes, and well under the limit on a command.
const maxLine = 64 << 10

const byteOrderMark = "\uFEFF"

// readLines yields each line of a file, without its ending, or an error and
// then no more. A line is valid until the next is asked for.
func readLines(path string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if err := scanFile(path, func(line []byte) bool { return yield(line, nil) }); err != nil {
			var named *os.PathError
			if errors.As(err, &named) {
				err = named.Err // its text has the path unquoted
			}
			yield(nil, fmt.Errorf("%q: %w", path, err))
		}
	}
}

func scanFile(path string, yield func([]byte) bool) error {
	// This comes before Open, which would wait on a pipe.
	if stat, err := os.Stat(path); err == nil && !stat.Mode().IsRegular() {
		return errors.New("not a regular file, so a restarted producer could not read it again")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	in := bufio.NewReader(file)
	switch start, _ := in.Peek(len(byteOrderMark)); { // the scanner meets any error again
	case string(start) == byteOrderMark:
		_, _ = in.Discard(len(start))
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		return errors.New("it is UTF-16 or UTF-32; save it as UTF-8")
	}
	scanner := bufio.NewScanner(in)
	scanner.Buffer(nil, 2*maxLine)
	scanner.Split(splitLine)
	number := 1
	for ; scanner.Scan(); number++ {
		if !yield(scanner.Bytes()) {
			return nil
		}
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	return nil
}

// splitLine ends a line at LF, CRLF, CR or the end of the file.
func splitLine(b []byte, atEOF bool) (advance int, line []byte, _ error) {
	end := bytes.IndexAny(b, "\r\n")
	if end < 0 {
		end = len(b)
	}
	switch line, rest := b[:end], b[end:]; {
	case len(line) > maxLine:
		return 0, nil, fmt.Errorf("it is over the limit of %d bytes; split it", maxLine)
	case bytes.IndexByte(line, 0) >= 0:
		return 0, nil, errors.New("it has a NUL byte; if the file is text, save it as UTF-8")
	case len(b) == 0, !atEOF && (len(rest) == 0 || string(rest) == "\r"):
		return 0, nil, nil // more may follow, of the line or of its ending
	case bytes.HasPrefix(rest, []byte("\r\n")):
		return end + 2, line, nil
	default:
		return min(end+1, len(b)), line, nil
	}
}
