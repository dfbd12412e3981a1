package fabric

import (
	"strconv"
	"strings"

	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

const maxNamesSize = 32 << 20

// Names replaces the descriptions of nodes, by node GUID. It may be nil.
type Names map[mad.GUID]string

// Of returns the node's mapped name, or else its description. Either may hold
// any bytes at all: see package safetext.
func (n Names) Of(node *Node) string { return n.lookUp(node.GUID, node.Description) }

func (n Names) lookUp(guid mad.GUID, description string) string {
	if name, ok := n[guid]; ok {
		return name
	}
	return description
}

// LoadNames reads a node name map: lines of a node GUID and a name, which may
// be quoted. The first name for a GUID wins. As in infiniband-diags, a line with
// no name is passed over.
func LoadNames(path string) (Names, error) {
	file, err := textfile.ReadFile(path, maxNamesSize)
	if err != nil {
		return nil, err
	}
	return parseNames(file)
}

func parseNames(file *textfile.File) (Names, error) {
	names := Names{}
	var banner error // The first line of a title is the error if no entry follows it.
	for number, text := range file.Lines() {
		line := cursor{plainPunctuation(text)}
		if line.atEnd() || line.accept("#") {
			continue
		}
		word := line.span(func(b byte) bool { return b > ' ' && b != '"' && b != '#' })
		guid, ok := parseMapGUID(word)
		if !ok {
			err := file.Errorf(number, "want a node GUID, such as 0x0002c90300001234, and then a name; got %.40q", text)
			if len(names) > 0 || mayBeEntry(word, text) {
				return nil, err
			}
			if banner == nil {
				banner = err
			}
			continue
		}
		if name := parseMapName(line); name != "" && names[guid] == "" {
			names[guid] = strings.Clone(name)
		}
	}
	if len(names) == 0 && banner != nil {
		return nil, banner
	}
	return names, nil
}

// parseMapName returns the name after a GUID, or "". Like infiniband-diags, it
// takes a name whose quotes are doubled, or not closed.
func parseMapName(line cursor) string {
	name, _, _ := strings.Cut(line.rest, "#")
	if quoted, closed := line.enclosed(`"`, `"`); closed && quoted.rest != "" {
		return quoted.rest
	}
	return strings.TrimSpace(strings.Trim(strings.TrimSpace(name), `"`))
}

// mayBeEntry tells a mistyped first entry from a title or a prompt above the map.
func mayBeEntry(word, line string) bool {
	return word == "" || word[0] >= '0' && word[0] <= '9' || strings.Contains(line, `"`) || strings.Contains(strings.ToLower(line), "0x")
}

// parseMapGUID follows C's rules, as the other tools do, except that sixteen
// digits are a GUID copied from a report or from sysfs, without its 0x.
func parseMapGUID(word string) (mad.GUID, bool) {
	if guid, err := mad.ParseGUID(word); err == nil && len(word) >= guidDigits {
		return guid, true
	}
	value, err := strconv.ParseUint(word, 0, 64)
	return mad.GUID(value), err == nil
}
