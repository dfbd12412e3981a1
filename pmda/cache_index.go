package pmda

import (
	"bytes"
	"hash/maphash"
)

// cacheText is the content of a cache file, with an index of the names in it.
// The index points into the text, so that a name is held only once: a large
// fabric has hundreds of thousands.
type cacheText struct {
	text []byte
	// index is keyed by the hash of a first word. If another word has that key,
	// the next free one is taken.
	index map[uint32]indexEntry
}

type indexEntry struct {
	wordStart uint32
	number    int32
}

var indexSeed = maphash.MakeSeed()

// find returns a word's number and key, or else the key that is free for it.
func (t *cacheText) find(word string) (number int32, key uint32, found bool) {
	for key = uint32(maphash.String(indexSeed, word)); ; key++ {
		entry, used := t.index[key]
		if !used {
			return 0, key, false
		}
		rest := t.text[entry.wordStart:]
		if string(rest[:bytes.IndexAny(rest, " \n")]) == word {
			return entry.number, key, true
		}
	}
}

// add appends a line, which has no space around it, unless its word is known already.
func (t *cacheText) add(line string, r record) bool {
	_, key, known := t.find(r.word)
	if known {
		return false
	}
	t.index[key] = indexEntry{wordStart: uint32(len(t.text) + r.wordStart), number: r.number}
	t.text = append(append(t.text, line...), '\n')
	return true
}
