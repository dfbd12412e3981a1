package pmda

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// MaxCacheSize is the size in bytes of the largest cache file: room for
	// some three million instances.
	MaxCacheSize = 128 << 20
	// libpcp_pmda gives up on a file at a line of 1024 bytes.
	maxCacheLine = 1022
)

// Cache gives each instance of one instance domain a number for life, and
// keeps the numbers in the file format of libpcp_pmda, so that they also
// survive a change between a C agent and this one. An instance is identified
// by the first word of its name, and no number is given out twice.
//
// A Cache is safe for concurrent use.
type Cache struct {
	path string

	mu      sync.Mutex
	numbers map[string]int32 // by first word
	next    int64
	largest int64  // the highest number allowed
	records []byte // the file's lines after the first
	changed bool
	loadErr error
}

// LoadCache reads the file at path; see [Config.CachePath]. A missing file is
// an empty cache. A damaged line, such as a C agent leaves when it is killed
// while writing, costs only its own instance its number.
//
// The cache is usable even with an error, but then starts empty and refuses to
// Save, since the file may hold numbers that archives depend on.
func LoadCache(path string) (*Cache, error) {
	c := &Cache{path: path, numbers: map[string]int32{}, largest: math.MaxInt32}
	text, err := readLimited(path, MaxCacheSize)
	if err == nil {
		err = c.parse(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.loadErr = fmt.Errorf("loading instance numbers: %w", err)
	}
	return c, c.loadErr
}

func readLimited(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() > limit {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	var text strings.Builder
	text.Grow(int(info.Size()))
	_, err = io.Copy(&text, io.LimitReader(file, limit))
	return strings.TrimPrefix(text.String(), "\ufeff"), err
}

func (c *Cache) parse(text string) error {
	header, records, complete := strings.Cut(strings.TrimLeft(text, " \t\r\n"), "\n")
	if !complete && strings.Trim(header, "0123456789 ") == "" {
		return nil // cut short before the first record
	}
	if !c.parseHeader(strings.Fields(header)) {
		return fmt.Errorf("%s does not start like an instance cache of version 1 or 2", c.path)
	}
	count := min(strings.Count(records, "\n"), len(records)/16)
	c.numbers = make(map[string]int32, count)
	c.records = make([]byte, 0, len(records))
	taken := make(map[int64]struct{}, count)
	highest := int64(-1)
	for line := range strings.Lines(records) {
		number, name := parseRecord(line)
		highest = max(highest, number)
		_, isTaken := taken[number]
		_, isKnown := c.numbers[name]
		if name != "" && !isTaken && !isKnown {
			taken[number] = struct{}{}
			c.remember(number, name)
			c.records = append(append(c.records, strings.TrimSpace(line)...), '\n')
		}
	}
	if highest >= c.next {
		// Only a record keeps a damaged line's number from being used again.
		c.record(highest, fmt.Sprintf("retired-%d", highest))
	}
	return nil
}

// parseHeader reads the version, the way of choosing numbers (ignored, as the
// other way reuses them) and, from version 2, the highest number allowed.
func (c *Cache) parseHeader(fields []string) bool {
	if len(fields) == 3 && fields[0] == "2" {
		largest, err := strconv.ParseUint(fields[2], 10, 31)
		if err == nil {
			c.largest = int64(largest)
		}
		return err == nil
	}
	return len(fields) == 2 && fields[0] == "1"
}

// parseRecord returns the number, or -1, and the first word of the name, or ""
// if the line is damaged. A line is "number time [key] name"; the key is optional.
func parseRecord(line string) (int64, string) {
	field, rest := cutField(line)
	number, err := strconv.ParseUint(field, 10, 31)
	if err != nil {
		return -1, ""
	}
	stamp, rest := cutField(rest)
	if strings.HasPrefix(rest, "[") {
		_, rest = cutField(rest)
	}
	_, err = strconv.ParseUint(stamp, 10, 64)
	// With nothing after it, "port1" may be what is left of "port12".
	mayBeCut := !strings.ContainsAny(rest, " \n")
	name := firstWord(strings.TrimSpace(rest))
	if err != nil || mayBeCut || len(line) > maxCacheLine+1 || !isStorable(name) {
		name = ""
	}
	return int64(number), name
}

func cutField(text string) (field, rest string) {
	text = strings.TrimLeft(text, " \t")
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return text[:end], strings.TrimLeft(text[end:], " \t")
	}
	return text, ""
}

// isStorable reports whether a word reads back from a record unchanged.
func isStorable(word string) bool {
	const longestPrefix = len("2147483647 9223372036854775807 ")
	return word != "" && word[0] != '[' && len(word) <= maxCacheLine-longestPrefix &&
		word == strings.TrimSpace(word) && !strings.ContainsAny(word, "\x00\n")
}

// Lookup returns the number of a name, if it has one.
func (c *Cache) Lookup(name string) (int32, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	number, ok := c.numbers[firstWord(name)]
	return number, ok
}

// Number returns the number of a name, giving it the next one if it has none.
// Call Save before clients see a new number. Only the first word is recorded,
// so the rest of a name may change freely.
func (c *Cache) Number(name string) (int32, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	word := firstWord(name)
	if number, ok := c.numbers[word]; ok {
		return number, nil
	}
	if !isStorable(word) {
		return 0, fmt.Errorf("%.80q cannot name an instance: its first word is empty, "+
			"too long, starts with '[' or holds a control character", name)
	}
	number := c.next
	if number > c.largest || len(c.records) > MaxCacheSize-2*maxCacheLine {
		return 0, fmt.Errorf("%s has no instance number left for %q", c.path, word)
	}
	c.record(number, strings.Clone(word))
	return int32(number), nil
}

func (c *Cache) remember(number int64, word string) {
	c.numbers[word] = int32(number)
	c.next = max(c.next, number+1)
}

func (c *Cache) record(number int64, word string) {
	c.remember(number, word)
	c.records = fmt.Appendf(c.records, "%d %d %s\n", number, time.Now().Unix(), word)
	c.changed = true
}

// Save writes the file if there are new numbers. It replaces the file in one
// step, so a failure or a crash leaves the old one whole; after a failure, the
// next call tries again.
func (c *Cache) Save() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed {
		return nil
	}
	if c.loadErr != nil {
		return fmt.Errorf("leaving %s as it is: %w", c.path, c.loadErr)
	}
	dir := filepath.Dir(c.path)
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		text := append(fmt.Appendf(nil, "2 0 %d\n", c.largest), c.records...)
		err = renameio.WriteFile(c.path, text, 0o644, renameio.WithTempDir(dir))
	}
	if err != nil {
		return fmt.Errorf("saving instance numbers: %w", err)
	}
	c.changed = false
	return nil
}
