package host

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Value is one fact about a device, usually one file. Want it, call
// [Host.Read], then Get it. A nil Value is a fact that the device lacks.
type Value[T any] struct {
	*source
	parse func([]byte) (T, bool)
}

// Want asks the next Read for the value.
func (v *Value[T]) Want() {
	if v != nil {
		v.want()
	}
}

// Get returns what the latest Read that wanted the value found. It is false
// if the file was missing, refused, too slow or not understood.
func (v *Value[T]) Get() (value T, ok bool) {
	if v == nil || !v.valid {
		return value, false
	}
	return v.parse(v.text)
}

// A loader fills buf with the text of a value. It may block for any time, and
// runs beside other loaders, so it touches no state.
type loader func(buf []byte) (int, error)

// A source is the untyped part of a Value.
type source struct {
	queue *queue
	load  loader

	// Workers write these only while their round is open, so they belong to
	// the caller between Reads.
	wanted bool
	valid  bool
	text   []byte

	// Guarded by queue.mu.
	busy    bool // a worker is inside load
	slow    bool // it missed the end of a round, and has not been quick since
	backoff backoff
}

func (s *source) want() {
	if !s.wanted {
		s.wanted = true
		s.queue.add(s)
	}
}

// Failed reads are spaced out because some drivers log each one. Status files
// get a shorter limit, since some fail only while the link is down, and their
// values should return soon after it does.
const (
	firstBackoff  = time.Second
	statusBackoff = 8 * time.Second
	longBackoff   = 5 * time.Minute
)

// backoff spaces out attempts, doubling the pause up to a limit.
type backoff struct {
	limit time.Duration
	pause time.Duration
	until time.Time
}

func (b *backoff) due(now time.Time) bool { return b.pause == 0 || !now.Before(b.until) }

func (b *backoff) reset() { b.pause = 0 }

func (b *backoff) extend(now time.Time) {
	b.pause = min(max(2*b.pause, firstBackoff), b.limit)
	b.until = now.Add(b.pause)
}

// errNoValue is a read that worked and gave nothing of use.
var errNoValue = errors.New("no value")

// maxText is more than any file that this package reads can hold.
const maxText = 256

// readFile reads once, since sysfs gives a whole value to the first read. It
// avoids os.Open, whose three further system calls cost as much as the read.
func readFile(path string, buf []byte) (int, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	if err != nil {
		return 0, err
	}
	if n == len(buf) || bytes.HasPrefix(buf[:n], []byte("N/A (no PMA)")) {
		return 0, errNoValue
	}
	return n, nil
}

// readWord returns a file's text, or "" if it cannot be read.
func readWord(path string) string {
	var buf [maxText]byte
	n, _ := readFile(path, buf[:])
	return string(bytes.TrimSpace(buf[:n]))
}

// firstFile loads the first of the paths that exists.
func firstFile(paths ...string) loader {
	return func(buf []byte) (n int, err error) {
		for _, path := range paths {
			n, err = readFile(path, buf)
			if !errors.Is(err, unix.ENOENT) {
				break
			}
		}
		return n, err
	}
}

// lookup loads the result of a search, where "" means that it found nothing.
func lookup(search func() string) loader {
	return func(buf []byte) (int, error) {
		if found := search(); found != "" {
			return copy(buf, found), nil
		}
		return 0, errNoValue
	}
}

func newValue[T any](q *queue, limit time.Duration, parse func([]byte) (T, bool), load loader) *Value[T] {
	return &Value[T]{&source{queue: q, load: load, backoff: backoff{limit: limit}}, parse}
}

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// parseNumber reads "12", "0x1f" and the "4" of "4: ACTIVE".
func parseNumber[T unsigned](text []byte) (T, bool) {
	text, _, _ = bytes.Cut(bytes.TrimSpace(text), []byte(":"))
	base := 10
	if digits, ok := bytes.CutPrefix(text, []byte("0x")); ok {
		text, base = digits, 16
	}
	n, err := strconv.ParseUint(string(text), base, 64)
	if err != nil || uint64(T(n)) != n {
		return 0, false
	}
	return T(n), true
}

func parseWord(text []byte) (string, bool) {
	text = bytes.TrimSpace(text)
	return string(text), len(text) > 0
}

// parseLine keeps outer spaces, which are part of a node description.
func parseLine(text []byte) (string, bool) {
	text = bytes.TrimRight(text, "\r\n")
	return string(text), len(text) > 0
}
