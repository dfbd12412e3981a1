package read

import (
	"errors"
	"time"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// linkTable is the SA's whole table of links. With an LMC above 0, OpenSM rounds
// the LID in a query down, and so finds no link of most switches. They are in the table.
type linkTable struct {
	turn    pace.Turn // One query serves all who wait for it.
	at      instant
	farEnds map[linkEnd]linkEnd
	err     error
}

// The table is among the SA's heaviest work, so it is kept for long unless there is a sign of change.
const linkTableAge, linkTableRetry = 10 * time.Minute, time.Minute

// linkTableIsStale is for a link that was last seen to change at a time, or 0. The
// SM may not know of a change for a while, so a table that was read soon after one
// stands only for as long again.
func (p *poller) linkTableIsStale(changedAt instant) bool {
	t, limit := &p.linkTable, linkTableAge
	if t.err != nil {
		limit = linkTableRetry
	}
	if t.at < p.doubtedAt {
		limit = 0
	} else if changedAt != 0 {
		limit = min(limit, t.at-changedAt)
	}
	return t.at == 0 || p.now()-t.at >= max(limit, cableCheckAge)
}

type linkEnd struct {
	lid    mad.LID
	number uint8
}

func farEndIn(record []byte) linkEnd {
	return linkEnd{mad.LID(mad.LinkToLID.Get(record)), uint8(mad.LinkToPort.Get(record))}
}

// linkFrom asks the SA where the cable in a port leads.
func (p *poller) linkFrom(uplink *attach.Conn, near linkEnd, changedAt instant) (linkEnd, error) {
	link, err := p.do(uplink, mad.LinkFrom(near.lid, near.number))
	switch {
	case err == nil:
		return farEndIn(link.Data), nil
	case !errors.Is(err, mad.StatusNoRecords) || near.lid%(1<<p.localLMC(uplink)) == 0:
		return linkEnd{}, err
	}
	t := &p.linkTable
	p.unlocked(t.turn.Lock)
	defer t.turn.Unlock()
	if p.linkTableIsStale(changedAt) {
		t.farEnds, t.err = p.readLinkTable(uplink)
		t.at = p.now()
	}
	if far, listed := t.farEnds[near]; listed {
		return far, nil
	}
	return linkEnd{}, errors.Join(err, t.err)
}

// localLMC asks the kernel if the local port has not been read yet, as in the first fetch.
func (p *poller) localLMC(uplink *attach.Conn) (lmc uint8) {
	if p.subnet.at != 0 {
		return p.subnet.lmc
	}
	p.unlocked(func() {
		uplink.Subnet.Address()
		lmc = uplink.Subnet.LMC()
	})
	return lmc
}

func (p *poller) readLinkTable(uplink *attach.Conn) (map[linkEnd]linkEnd, error) {
	table, err := p.do(uplink, mad.SAGetTable(mad.AttrLinkRecord, 0, nil))
	if err != nil {
		return nil, err
	}
	farEnds := map[linkEnd]linkEnd{}
	for record := range table.Records(mad.LinkRecordSize) {
		farEnds[linkEnd{mad.LID(mad.RecordLID.Get(record)), uint8(mad.RecordPort.Get(record))}] = farEndIn(record)
	}
	return farEnds, nil
}
