package sim

import (
	"encoding/binary"
	"math/rand/v2"

	"pmdaib/mad"
)

// congestionTableEntries ends part of the way into a third block.
const congestionTableEntries = 150

// answerCongestionControl makes up a node's settings from its GUID, so that no
// two fields or nodes look alike. They have no effect on traffic.
func (p *Port) answerCongestionControl(header mad.Header, message *[mad.Size]byte) mad.Status {
	isSwitch := p.Node.Type == mad.NodeSwitch
	switch attribute := header.Attribute; {
	case header.Method != mad.MethodGet:
		return mad.StatusUnsupportedMethod
	case attribute == mad.AttrCongestionControlTable && header.Modifier > congestionTableEntries/mad.CongestionTableBlock:
		return mad.StatusBadValue
	case attribute == mad.AttrCongestionInfo,
		attribute == mad.AttrSwitchCongestionSetting && isSwitch,
		attribute == mad.AttrCACongestionSetting && !isSwitch,
		attribute == mad.AttrCongestionControlTable && !isSwitch:
	default:
		return mad.StatusUnsupportedAttribute
	}
	random := rand.NewPCG(uint64(p.Node.GUID), uint64(header.Attribute)<<32|uint64(header.Modifier))
	for at := mad.DataOffset; at < mad.Size; at += 8 {
		binary.BigEndian.PutUint64(message[at:], random.Uint64())
	}
	if header.Attribute == mad.AttrCongestionControlTable {
		mad.CongestionTableLimit.Set(message[mad.DataOffset:], congestionTableEntries-1)
	}
	return 0
}
