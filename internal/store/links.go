package store

import (
	"bufio"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// A file of links is linksHeader and then, compressed by gzip for the sake of
// its checksum, one gob-encoded Link after another. gob matches fields by name,
// so a field may be added to Link, but none may be renamed or change its meaning.
const linksHeader = "pmdaib links 1\n"

// limits bounds what a file may unpack to.
type limits struct {
	links int
	bytes int64
}

// linksLimits leaves room for every port to have left the fabric, and so to be saved with two names.
var linksLimits = limits{links: fabric.MaxPorts, bytes: 320 << 20}

// Link is what is remembered of one port's link.
type Link struct {
	// GUID is the node's for a discovered port, and the port's for any other.
	GUID   uint64
	Number uint8
	// Instance is the name of a local or configured port.
	Instance string
	// Seat is zero unless the port is local.
	Seat Seat

	State    mad.PortState
	Link     mad.Link
	Expected bool
	Flaps    uint32
	Changed  int64 // in seconds since 1970
	Witness  Witness

	// A discovered port has these where a topology cannot supply them: Node and
	// LastSeen once it has left the fabric, and Peer while it has no cable.
	Node, Peer *End
	LastSeen   int64
}

// Seat is where a local port's device sits in the machine.
type Seat struct {
	Device, Bus string
	Fixed       bool
}

// Witness holds the hardware counters which show, after a restart, that a link
// has not retrained meanwhile.
type Witness struct {
	Valid              bool
	Downed, Recoveries uint64
	// Packets falls when the node restarts, which also zeroes the other two.
	Packets uint64
}

// End is a port and its node.
type End struct {
	GUID   uint64
	Number uint8
	Name   string
	Role   fabric.Role
}

// SaveLinks replaces a file of links.
func SaveLinks(path string, links iter.Seq[*Link]) error {
	return replace(path, func(w io.Writer) error {
		out := bufio.NewWriter(w)
		_, _ = out.WriteString(linksHeader) // Flush returns any error.
		packed, err := gzip.NewWriterLevel(out, gzip.NoCompression)
		if err != nil {
			return err
		}
		encoder := gob.NewEncoder(packed)
		for link := range links {
			if err := encoder.Encode(link); err != nil {
				return err
			}
		}
		return errors.Join(packed.Close(), out.Flush())
	})
}

// LoadLinks reads a file of links, which need not exist. One that cannot be
// understood is kept with .damaged after its name, since a save would destroy it.
func LoadLinks(path string) ([]Link, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	links, err := readLinks(file, linksLimits)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s is damaged, and is kept as %[1]s.damaged: %w", path, err), os.Rename(path, path+".damaged"))
	}
	return links, nil
}

func readLinks(file io.Reader, most limits) (links []Link, err error) {
	in := bufio.NewReader(file)
	if header, _ := in.ReadSlice('\n'); string(header) != linksHeader {
		return nil, fmt.Errorf("it does not start with %q", linksHeader)
	}
	packed, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	// One byte more shows whether the end is the file's own, with its checksum, or the limit's.
	limited := &io.LimitedReader{R: packed, N: most.bytes + 1}
	decoder := gob.NewDecoder(limited)
	for len(links) <= most.links {
		var link Link
		switch err := decoder.Decode(&link); {
		case limited.N == 0:
			return nil, fabric.ErrTooLarge
		case errors.Is(err, io.EOF):
			// gob also gives EOF for some damage within a link, so the checksum has yet to be reached.
			_, err = io.Copy(io.Discard, limited)
			if err == nil && limited.N == 0 {
				err = fabric.ErrTooLarge
			}
			return links, err
		case err != nil:
			return nil, err
		}
		if len(links) == cap(links) {
			links = slices.Grow(links, len(links)) // append would copy a long list five times over.
		}
		links = append(links, link)
	}
	return nil, fabric.ErrTooLarge
}
