package pmda

import (
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/pcp/pdu"
)

// LabelLevel says what labels are attached to. Clients merge the levels, and
// a higher one wins.
type LabelLevel uint32

// The levels that pmcd asks an agent about.
const (
	// LabelDomain covers the whole agent. PCP's own agents put their name
	// here, in a label called "agent".
	LabelDomain    LabelLevel = 2
	LabelInDom     LabelLevel = 4
	LabelCluster   LabelLevel = 8
	LabelItem      LabelLevel = 16
	LabelInstances LabelLevel = 32
)

// LabelRequest says whose labels are wanted.
type LabelRequest struct {
	Level LabelLevel
	InDom InDom // for LabelInDom and LabelInstances; otherwise NoInDom
	PMID  PMID  // for LabelCluster and LabelItem
}

// Labels collects labels, in any order. For LabelInstances, call Begin before
// the labels of each instance.
//
// A name is a letter followed by letters, digits and underscores; any other
// fails the request with ErrName. A repeated name keeps its last value. More
// than 254 labels or 64 KiB in one set fails the request with ErrTooBig.
type Labels struct {
	reply    *reply
	level    LabelLevel
	instance int32
	set      []label // of the current instance, sorted by name
	scratch  []byte  // for its JSON
	count    uint32  // of finished sets
	err      error
}

type label struct {
	name, text         string
	number             int64
	isNumber, optional bool
}

const (
	maxLabels    = 254
	maxLabelName = 254
	maxLabelJSON = 65534
	optionalFlag = 0x80

	labelsHeaderSize   = pdu.HeaderSize + 16 // identifier, level, padding and number of sets
	labelSetHeaderSize = 16                  // instance, count, offset and length of JSON
	labelIndexSize     = 8
)

// Begin starts the labels of an instance. At other levels it does nothing.
func (l *Labels) Begin(instance int32) {
	if l.level == LabelInstances {
		l.endSet()
		l.instance = instance
	}
}

// Add adds a label that is part of a time series' identity. Each character of
// the value that pmproxy would mangle (a double quote, a backslash, anything
// but printable ASCII) becomes an underscore.
func (l *Labels) Add(name, value string) { l.add(label{name: name, text: value}) }

// AddInt is like Add, for a number.
func (l *Labels) AddInt(name string, value int64) {
	l.add(label{name: name, number: value, isNumber: true})
}

// AddOptional is like Add, for a label that may change without starting a new
// series in pmseries.
func (l *Labels) AddOptional(name, value string) {
	l.add(label{name: name, text: value, optional: true})
}

func (l *Labels) add(added label) {
	at, found := slices.BinarySearchFunc(l.set, added.name, func(have label, name string) int {
		return strings.Compare(have.name, name)
	})
	switch {
	case found:
		l.set[at] = added
	case !isLabelName(added.name):
		l.err = ErrName
	case len(l.set) == maxLabels:
		l.err = ErrTooBig
	default:
		l.set = slices.Insert(l.set, at, added)
	}
}

func isLabelName(name string) bool {
	for i := range len(name) {
		c := name[i]
		isLetter := 'a' <= c|0x20 && c|0x20 <= 'z'
		if !isLetter && (i == 0 || c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return name != "" && len(name) <= maxLabelName
}

// endSet writes the current set: its index to the head, its JSON to the tail.
func (l *Labels) endSet() {
	if len(l.set) == 0 && l.instance == NoInstance {
		return
	}
	head, json := &l.reply.head, l.scratch[:0]
	start := len(*head)
	head.Words(uint32(l.instance), uint32(len(l.set)), uint32(len(l.reply.tail)), 0)
	opener := byte('{')
	for i := range l.set {
		label := &l.set[i]
		json = append(json, opener, '"')
		opener = ','
		nameAt := len(json)
		json = append(append(json, label.name...), '"', ':')
		valueAt := len(json)
		json = label.appendValue(json)
		flags := uint32(l.level)
		if label.optional {
			flags |= optionalFlag
		}
		head.Words(uint32(nameAt<<16|len(label.name)<<8)|flags, uint32(valueAt<<16|(len(json)-valueAt)))
	}
	if len(l.set) > 0 {
		json = append(json, '}')
	}
	if len(json) > maxLabelJSON {
		l.err = ErrTooBig
	}
	head.Set(start+12, uint32(len(json)))
	copy(l.reply.tail.Extend(len(json)), json)
	l.set, l.scratch = l.set[:0], json
	l.count++
}

func (l *label) appendValue(json []byte) []byte {
	if l.isNumber {
		return strconv.AppendInt(json, l.number, 10)
	}
	json = append(json, '"')
	for _, c := range l.text {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			c = '_'
		}
		json = append(json, byte(c))
	}
	return append(json, '"')
}

// finish counts the sets, and makes the offsets of their JSON absolute.
func (l *Labels) finish() error {
	l.endSet()
	head := l.reply.head
	head.Set(labelsHeaderSize-4, l.count)
	for at := labelsHeaderSize; at < len(head); at += labelSetHeaderSize + labelIndexSize*int(head.Get(at+4)) {
		head.Set(at+8, head.Get(at+8)+uint32(len(head)))
	}
	return l.err
}

func (c *Conn) answerLabels(request pdu.PDU) error {
	d := pdu.NewDecoder(request.Body)
	id := d.Uint32()
	wanted := LabelRequest{Level: LabelLevel(d.Uint32()), InDom: NoInDom}
	if err := d.Err(); err != nil {
		return err
	}
	switch wanted.Level {
	case LabelDomain:
	case LabelInDom, LabelInstances:
		wanted.InDom = InDom(id)
	case LabelCluster, LabelItem:
		wanted.PMID = PMID(id)
	default:
		return ErrType
	}
	c.reply.begin(pdu.Labels, id, uint32(wanted.Level), 0, 0)
	c.labels = Labels{
		reply: &c.reply, level: wanted.Level, instance: NoInstance,
		set: c.labels.set[:0], scratch: c.labels.scratch,
	}
	if err := c.handler.Labels(wanted, &c.labels); err != nil {
		return err
	}
	return c.labels.finish()
}
