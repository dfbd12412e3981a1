package pmda

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
)

// MaxCacheSize is the size in bytes of the largest cache file: room for some
// three million instances.
const MaxCacheSize = 128 << 20

// Cache gives each instance of one instance domain a number for life, and
// keeps the numbers in the file format of libpcp_pmda, so that they also
// survive a change between a C agent and this one. An instance is identified
// by the first word of its name, and no number is given out twice.
//
// A Cache is safe for concurrent use.
type Cache struct {
	path string

	mu      sync.Mutex
	content cacheText
	next    int64          // follows the highest number of a sound record
	retired map[int32]bool // numbers of damaged lines, which next must pass over
	largest int64          // the highest number allowed
	changed bool
	loadErr error
}

// LoadCache reads the file at path; see [Config.CachePath]. A missing file is
// an empty cache. A damaged line, such as a C agent leaves when it is killed
// while writing, costs only its own instance its number. That number is never
// given out again, and has no bearing on which ones are.
//
// The cache is usable even with an error, but then starts empty and refuses to
// Save, since the file may hold numbers that archives depend on.
func LoadCache(path string) (*Cache, error) {
	c := &Cache{path: path, retired: map[int32]bool{}}
	c.reset(math.MaxInt32, 0, 0)
	text, err := readLimited(path, MaxCacheSize)
	if err == nil {
		err = c.parse(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.loadErr = fmt.Errorf("loading instance numbers: %w", err)
	}
	return c, c.loadErr
}

// reset starts an empty file, with room for so many records and bytes.
func (c *Cache) reset(largest int64, records, size int) {
	header := fmt.Sprintf("2 0 %d\n", largest)
	c.largest = largest
	c.content = cacheText{
		text:  append(make([]byte, 0, len(header)+size), header...),
		index: make(map[uint32]indexEntry, records),
	}
}

func (c *Cache) parse(text string) error {
	header, lines, complete := strings.Cut(strings.TrimLeft(text, " \t\r\n"), "\n")
	if !complete && strings.Trim(header, "0123456789 ") == "" {
		return nil // The file was cut short before its first record.
	}
	largest, ok := parseHeader(header)
	if !ok {
		return fmt.Errorf("%s does not start like an instance cache of version 1 or 2", c.path)
	}
	const shortestUsualLine = 16 // keeps a file of blank lines from sizing the maps
	count := min(strings.Count(lines, "\n"), len(lines)/shortestUsualLine)
	c.reset(largest, count, len(lines))

	taken := make(map[int32]struct{}, count)
	var damaged []int32
	for line := range strings.Lines(lines) {
		line = strings.TrimLeft(line, " \t")
		r := parseRecord(line)
		if _, isTaken := taken[r.number]; isTaken || r.number == NoInstance {
			continue
		}
		if r.word == "" || !c.content.add(strings.TrimSpace(line), r) {
			damaged = append(damaged, r.number)
			continue
		}
		taken[r.number] = struct{}{}
		if r.isRetired() {
			c.retired[r.number] = true
		} else {
			c.next = max(c.next, int64(r.number)+1)
		}
	}
	for _, number := range damaged {
		c.retire(number)
	}
	return nil
}

// retire keeps a damaged line's number out of use, if its turn is still to
// come. The line is not saved again, so a record has to stand in for it.
func (c *Cache) retire(number int32) {
	if int64(number) < c.next || int64(number) > c.largest || c.retired[number] || c.isFull() {
		return
	}
	c.retired[number] = true
	c.record(number, retiredName(number))
}

// Lookup returns the number of a name, if it has one.
func (c *Cache) Lookup(name string) (int32, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	number, _, ok := c.content.find(firstWord(name))
	return number, ok
}

// Number returns the number of a name, giving it the next one if it has none.
// Call Save before clients see a new number. Only the first word is recorded,
// so the rest of a name may change freely.
func (c *Cache) Number(name string) (int32, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	word := firstWord(name)
	if number, _, ok := c.content.find(word); ok {
		return number, nil
	}
	if !isStorable(word) {
		return 0, fmt.Errorf("%.80q cannot name an instance: its first word is empty, "+
			"too long, starts with '[' or holds a control character", name)
	}
	for c.next <= c.largest && c.retired[int32(c.next)] {
		c.next++
	}
	if c.next > c.largest || c.isFull() {
		return 0, fmt.Errorf("%s has no instance number left for %q", c.path, word)
	}
	number := int32(c.next)
	c.next++
	c.record(number, word)
	return number, nil
}

func (c *Cache) isFull() bool { return len(c.content.text) > MaxCacheSize-2*maxCacheLine }

func (c *Cache) record(number int32, word string) {
	line := fmt.Sprintf("%d %d %s", number, time.Now().Unix(), word)
	c.content.add(line, record{number: number, word: word, wordStart: len(line) - len(word)})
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
		err = renameio.WriteFile(c.path, c.content.text, 0o644, renameio.WithTempDir(dir))
	}
	if err != nil {
		return fmt.Errorf("saving instance numbers: %w", err)
	}
	c.changed = false
	return nil
}
