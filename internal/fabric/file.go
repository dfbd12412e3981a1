package fabric

import (
	"bufio"
	"errors"
	"io"
	"os"

	"pmdaib/internal/atomicfile"
	"pmdaib/internal/text/textfile"
)

// MaxTextSize is the largest report accepted. One of 48,000 nodes has about 30 MiB.
const MaxTextSize = 256 << 20

const writeBufferSize = 64 << 10

// headSize is how much of a file is looked at to tell its form.
const headSize = 16 << 10

// Load reads a topology file: ibnetdiscover's report or cache, ibdiagnet's
// report or db_csv, or a net file in ibsim's form. A fault in the content is a [*textfile.Error].
func Load(path string) (*Topology, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read is [Load] for a stream, which name stands for in errors.
func Read(name string, r io.Reader) (*Topology, error) {
	in := bufio.NewReaderSize(r, headSize)
	head, err := in.Peek(headSize)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, &textfile.Error{File: name, Cause: err}
	case isCache(head):
		topology, err := readCache(in)
		if err != nil {
			return nil, &textfile.Error{File: name, Cause: err}
		}
		return topology, nil
	case isDBCSV(head):
		return readDBCSV(name, in, r)
	}
	text, err := textfile.Read(name, in, MaxTextSize)
	if err != nil {
		return nil, err
	}
	return parseText(text)
}

// Save replaces a file with the topology's cache, atomically and durably. It is
// the form for a baseline: [Load] gives back all that [Diff] compares, and
// refuses a file that is cut short. See [Topology.WriteCache].
func (t *Topology) Save(path string) error { return atomicfile.Write(path, t.WriteCache) }
