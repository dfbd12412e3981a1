package sa

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/config"
	"pmdaib/mad"
)

// maxPairs bounds the path queries that one pair of lists stands for.
const maxPairs = 4096

// Option is a command-line option that takes a value.
type Option struct {
	Name, Shorthand, Usage string

	parse parser
}

type parser func(text string) (value, error)

// value is what an option says. Each option fills the parts that suit it.
type value struct {
	number uint64
	gid    GID
	// needsPrefix marks a port GUID in number, which a GID field must complete.
	needsPrefix bool
	text        string
	// node is the name of the node whose LID belongs in number.
	node                  string
	sources, destinations []value
}

// filter is an option's value and the place where a type of record takes it.
type filter struct {
	match
	value
	option string
}

// Options returns the options of SA queries, under opafequery's names and letters.
func Options() []Option {
	return []Option{
		{"lid", "l", "only this `LID` or the node with this name; for path and trace, the destination", parseLIDValue},
		{"pkey", "k", "only this partition `key`", numberIn(1, 0xFFFF)},
		{"vfindex", "i", "only the partition or virtual fabric with this `index`", numberIn(0, 0x7FFF)},
		{"serviceId", "S", "only this service `ID`", numberIn(0, 1<<64-1)},
		{"SL", "L", "only this service `level`", numberIn(0, 15)},
		{"type", "t", "only nodes of this `type`: ca, sw or router", parseNodeType},
		{"sysguid", "s", "only the chassis with this `GUID`", parseGUIDValue},
		{"nodeguid", "n", "only the node with this `GUID`", parseGUIDValue},
		{"portguid", "p", "only the port with this `GUID`", parseGUIDValue},
		{"portgid", "u", "only the port with this `GID`", parseGIDValue},
		{"mcgid", "m", "only the multicast group with this `GID`", parseGIDValue},
		{"desc", "d", "only the node or partition with exactly this `name`", parseDescription},
		{"guidpair", "P", "paths between two port `GUIDs`: 'SOURCE DESTINATION'", pairOf(parseGUIDValue)},
		{"gidpair", "G", "paths between two `GIDs`: 'SOURCE DESTINATION'", pairOf(parseGIDValue)},
		{"guidlist", "B", "paths between two lists of port `GUIDs`: 'SOURCE ...;DESTINATION ...'", listsOf(parseGUIDValue)},
		{"gidlist", "A", "paths between two lists of `GIDs`: 'SOURCE ...;DESTINATION ...'", listsOf(parseGIDValue)},
		{"sourcegid", "x", "start paths at this `GID` instead of the local port", parseGIDValue},
		{"smkey", "", "the SA's `key`: pkey and vfinfo need it, and with it mcmember lists members", parseKey},
		{"smkey-file", "", "read the SA's key from a `file` that only its owner can open", readKey},
	}
}

func (q *Query) addOption(name, text string) error {
	options := Options()
	index := slices.IndexFunc(options, func(option Option) bool { return option.Name == name })
	place, applies := q.output.record.matches[name]
	isKey := strings.HasPrefix(name, "smkey")
	if index < 0 || !applies && !isKey {
		return fmt.Errorf("--%s does not apply to %s, which takes %s", name, q.output.name, q.output.record.filterNames())
	}
	parse := options[index].parse
	if own := q.output.record.parsers[name]; own != nil {
		parse = own
	}
	parsed, err := parse(text)
	if err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	if parsed.node != "" && q.output.record.attribute == attrMemberRecord {
		return fmt.Errorf("--%s: %s takes a multicast group's LID, and no node's name", name, q.output.name)
	}
	if isKey {
		if q.key != 0 {
			return errors.New("give --smkey or --smkey-file, not both")
		}
		q.key = mad.Key(parsed.number)
		return nil
	}

	added := filter{place, parsed, name}
	for _, other := range q.filters {
		if other.fixed()&added.fixed() != 0 {
			return fmt.Errorf("--%s and --%s select by the same field; give one of them", other.option, name)
		}
	}
	if name == "sourcegid" {
		q.from = parsed.gid
	}
	q.filters = append(q.filters, added)
	return nil
}

// fixed returns the components that the filter decides.
func (f filter) fixed() uint64 {
	if f.sources != nil {
		return f.components | bySourceGID
	}
	return f.components
}

func (q *Query) fixes(components uint64) bool {
	return slices.ContainsFunc(q.filters, func(f filter) bool { return f.fixed()&components != 0 })
}

func (r record) filterNames() string {
	if len(r.matches) == 0 {
		return "no filter"
	}
	return "--" + strings.Join(slices.Sorted(maps.Keys(r.matches)), ", --")
}

// parseNumber reads decimal, or hexadecimal after 0x. A leading zero is not octal.
func parseNumber(text string) (uint64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex {
		return strconv.ParseUint(digits, 16, 64)
	}
	return strconv.ParseUint(text, 10, 64)
}

func numberIn(low, high uint64) parser {
	return func(text string) (value, error) {
		number, err := parseNumber(text)
		if err != nil || number < low || number > high {
			return value{}, fmt.Errorf("%q is not a number from %d to %#x", text, low, high)
		}
		return value{number: number}, nil
	}
}

func parseLIDValue(text string) (value, error) {
	if lookup.IsName(text) {
		return value{node: text}, nil
	}
	return numberIn(1, 0xFFFE)(text)
}

func parseNodeType(text string) (value, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "ca", "hca", "fi", "hfi":
		return value{number: uint64(mad.NodeCA)}, nil
	case "sw", "switch":
		return value{number: uint64(mad.NodeSwitch)}, nil
	case "rtr", "router":
		return value{number: uint64(mad.NodeRouter)}, nil
	}
	return value{}, fmt.Errorf("%q is not a node type: choose ca, sw or router", text)
}

func parseGUIDValue(text string) (value, error) {
	guid, err := mad.ParseGUID(strings.TrimSpace(text))
	if err == nil && guid == 0 {
		err = errors.New("nothing has GUID 0")
	}
	return value{number: uint64(guid), needsPrefix: true}, err
}

func parseGIDValue(text string) (value, error) {
	gid, err := parseGID(strings.TrimSpace(text))
	if err == nil && gid.isZero() {
		err = errors.New("nothing has a GID of all zeros")
	}
	return value{number: uint64(gid.GUID()), gid: gid}, err
}

func parseDescription(text string) (value, error) {
	if text == "" || len(text) > mad.SMPDataSize {
		return value{}, fmt.Errorf("a name has 1 to %d bytes", mad.SMPDataSize)
	}
	return value{text: text}, nil
}

// parseKey never quotes its input, which may be a mistyped secret.
func parseKey(text string) (value, error) {
	key, err := config.ParseKey(text)
	return value{number: uint64(key)}, err
}

func readKey(path string) (value, error) {
	key, err := config.ReadKeyFile(path)
	return value{number: uint64(key)}, err
}

func parseEach(text string, parse parser) ([]value, error) {
	var values []value
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		parsed, err := parse(word)
		if err != nil {
			return nil, err
		}
		values = append(values, parsed)
	}
	return values, nil
}

func pairOf(parse parser) parser {
	return func(text string) (value, error) {
		ends, err := parseEach(text, parse)
		if err != nil {
			return value{}, err
		}
		if len(ends) != 2 {
			return value{}, errors.New("give a source and a destination in one argument, with a space between")
		}
		return value{sources: ends[:1], destinations: ends[1:]}, nil
	}
}

func listsOf(parse parser) parser {
	return func(text string) (value, error) {
		before, after, _ := strings.Cut(text, ";")
		sources, sourceErr := parseEach(before, parse)
		destinations, destinationErr := parseEach(after, parse)
		switch pairs := len(sources) * len(destinations); {
		case sourceErr != nil:
			return value{}, sourceErr
		case destinationErr != nil:
			return value{}, destinationErr
		case pairs == 0:
			return value{}, errors.New("give sources, a semicolon and destinations in one argument")
		case pairs > maxPairs:
			return value{}, fmt.Errorf("the lists make %d pairs, and the limit is %d", pairs, maxPairs)
		}
		return value{sources: sources, destinations: destinations}, nil
	}
}
