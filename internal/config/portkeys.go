package config

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"pmdaib/internal/program"
	"pmdaib/mad"
)

// maxPortKeysSize is eight times the size of a key for every possible LID.
const maxPortKeysSize = 16 << 20

// PortKeyKind is a kind of key that a subnet manager may give to each port.
type PortKeyKind struct {
	// Name is that of the subnet manager's file, and of the setting and the flag for it.
	Name  string
	Key   string // as the specification calls it
	Class mad.Class
}

// PortKeyKinds lists every kind.
var PortKeyKinds = [...]PortKeyKind{
	{"guid2mkey", "M_Key", mad.ClassSMP},
	{"guid2pmkey", "PM_Key", mad.ClassPMA},
	{"guid2vskey", "VS_Key", mad.ClassVendor},
}

// PortKeyFiles holds a path, or "", for each of PortKeyKinds.
type PortKeyFiles [len(PortKeyKinds)]string

func portKeySetting(kind int) *Setting {
	name, key := PortKeyKinds[kind].Name, PortKeyKinds[kind].Key
	return &Setting{
		Key: name, Value: "FILE", Example: name + " = /var/cache/opensm/" + name,
		help: "The subnet manager's file of each port's " + key + ", which only root may be able to read. It is read again whenever it changes.",
		set:  setPath(func(c *Config) *string { return &c.PortKeyFiles[kind] }),
	}
}

// ReadPortKeys reads a file that others cannot open, with a port GUID and its
// key on each line. No error repeats any of its text.
func ReadPortKeys(path string) (map[mad.GUID]mad.Key, error) {
	file, err := readSecret(path, maxPortKeysSize)
	if errors.Is(err, errNotPrivate) {
		// OpenSM replaces the file after each sweep, with the mode that its umask allows.
		return nil, fmt.Errorf("%w. The subnet manager makes the file anew, so use chmod 700 on its cache folder, or start it with UMask=0077 as well", err)
	} else if err != nil {
		return nil, err
	}
	keys := map[mad.GUID]mad.Key{}
	for number, line := range file.Lines() {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		guid, key, err := parsePortKey(words)
		if earlier, repeated := keys[guid]; err == nil && repeated && earlier != key {
			err = errors.New("an earlier line gives this port another key")
		}
		if err != nil {
			return nil, file.Errorf(number, "%w", err)
		}
		keys[guid] = key
	}
	if len(keys) == 0 {
		return nil, file.Errorf(0, "it holds no key")
	}
	return keys, nil
}

// parsePortKey insists on 0x, since sixteen digits without it could be read in three bases.
func parsePortKey(words []string) (mad.GUID, mad.Key, error) {
	var numbers []uint64
	for _, word := range words {
		digits, isHexadecimal := strings.CutPrefix(strings.ToLower(word), "0x")
		if number, err := strconv.ParseUint(digits, 16, 64); isHexadecimal && err == nil {
			numbers = append(numbers, number)
		}
	}
	if len(words) != 2 || len(numbers) != 2 || numbers[0] == 0 {
		return 0, 0, errors.New("want a port GUID and its key, each in hexadecimal after 0x")
	}
	return mad.GUID(numbers[0]), mad.Key(numbers[1]), nil
}

// PortKeys keeps a keyring in line with the subnet manager's files, which are
// rewritten when it changes the keys. The zero value follows no file.
type PortKeys struct {
	Ring  mad.Keyring
	files [len(PortKeyKinds)]followedFile
}

type followedFile struct {
	path    string
	seen    os.FileInfo // nil if it is missing
	private bool        // This can change with the folder alone.
	problem error
}

// Follow reads those files that have changed since the last call, and reports
// whether any key has. While a file cannot be read, its last keys stay.
func (p *PortKeys) Follow(paths PortKeyFiles) (changed bool) {
	for i, kind := range PortKeyKinds {
		f := &p.files[i]
		if f.path != paths[i] {
			*f = followedFile{path: paths[i]}
			changed = f.path == "" && p.Ring.Replace(kind.Class, nil) || changed
		}
		if f.path == "" {
			continue
		}
		now, _ := os.Stat(f.path) // Reading it gives any error.
		private := now != nil && isPrivate(f.path, now)
		if isUnchanged(f.seen, now) && private == f.private {
			continue
		}
		keys, err := ReadPortKeys(f.path)
		f.seen, f.private, f.problem = now, private, nil
		if err != nil {
			f.problem = fmt.Errorf("%s: %w", kind.Name, err)
		} else if p.Ring.Replace(kind.Class, keys) {
			changed = true
		}
	}
	return changed
}

func isUnchanged(before, now os.FileInfo) bool {
	return before != nil && now != nil && os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) &&
		before.Size() == now.Size() && before.Mode() == now.Mode() && program.HasTrustedOwner(before) == program.HasTrustedOwner(now)
}

// Problems says why each file that is of no use is so.
func (p *PortKeys) Problems() (problems []error) {
	for i := range p.files {
		if p.files[i].problem != nil {
			problems = append(problems, p.files[i].problem)
		}
	}
	return problems
}
