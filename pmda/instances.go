package pmda

import (
	"strings"

	"pmdaib/internal/pcp/pdu"
)

// InstanceList collects the members of an instance domain. When the client
// asks for just one, the list picks it out, so a handler may always add them
// all; with many, [InstanceList.WantedNumber] and [InstanceList.WantedName]
// let it add only the likely one.
type InstanceList struct {
	reply  *reply
	number int32
	name   string
	count  uint32
}

// WantedNumber returns the number that the client is looking up, if any.
func (l *InstanceList) WantedNumber() (int32, bool) { return l.number, l.number != NoInstance }

// WantedName returns the name, or first word of one, that the client is
// looking up, if any. [Cache.Lookup] turns it into a number.
func (l *InstanceList) WantedName() (string, bool) { return l.name, l.name != "" }

// Add adds an instance. Numbers must not be negative, and names must differ
// in their first word.
func (l *InstanceList) Add(number int32, name string) {
	if l.isLookup() && (l.count > 0 || !l.matches(number, name)) {
		return
	}
	l.count++
	l.reply.head.Words(uint32(number))
	l.reply.head.Text(name)
}

func (l *InstanceList) isLookup() bool { return l.number != NoInstance || l.name != "" }

func (l *InstanceList) matches(number int32, name string) bool {
	if l.name == "" {
		return number == l.number
	}
	return l.name == name || l.name == firstWord(name)
}

// firstWord returns the part of an instance's name that identifies it.
func firstWord(name string) string {
	word, _, _ := strings.Cut(name, " ")
	return word
}

func (c *Conn) answerInstances(request pdu.PDU) error {
	d := pdu.NewDecoder(request.Body)
	indom := d.Uint32()
	d.Bytes(8) // a time that nothing uses
	list := InstanceList{reply: &c.reply, number: d.Int32(), name: string(d.Text())}
	if err := d.Err(); err != nil {
		return err
	}
	c.reply.begin(pdu.InDom, indom, 0)
	if err := c.handler.Instances(InDom(indom), &list); err != nil {
		return err
	}
	if list.isLookup() && list.count == 0 {
		return ErrInstance
	}
	c.reply.head.Set(pdu.HeaderSize+4, list.count)
	return nil
}
