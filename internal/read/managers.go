package read

import (
	"slices"
	"time"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// managerRest keeps a short sweep interval from loading the subnet manager.
	managerRest = time.Second
	// managerTries makes it unlikely that lost packets alone pass for a missing subnet manager.
	managerTries = 6
)

// keepAskingManager finds out at each sweep whether the subnet manager is there, and which others it knows of.
func (c *Collector) keepAskingManager() {
	for c.life.Err() == nil {
		c.await(c.life, c.sweeper.started, time.Time{})
		if uplink := c.uplink; uplink != nil {
			c.askManager(uplink)
		}
		c.await(c.life, nil, time.Now().Add(managerRest))
	}
}

// askManager takes ClassPortInfo as the sign of life, since a subnet manager that is busy routing holds back its tables.
func (c *Collector) askManager(uplink *attach.Conn) {
	greeting := mad.SAGet(mad.AttrClassPortInfo, 0, nil)
	greeting.Tries = managerTries
	now := snapshot.Managers{Asked: true, Listed: c.managers.Listed}
	_, err := c.do(uplink, greeting)
	if err == nil {
		if table, err := c.do(uplink, mad.SAGetTable(mad.AttrSMInfoRecord, 0, nil)); err == nil {
			now.Listed = listManagers(table)
		}
	} else {
		c.visitAhead(c.local)
		now.Missing = c.reachable() // Otherwise the fault is at this end.
		now.Asked = now.Missing
	}
	if c.uplink != uplink || c.life.Err() != nil {
		return
	}
	if now.Asked != c.managers.Asked || now.Missing != c.managers.Missing || !slices.Equal(now.Listed, c.managers.Listed) {
		c.managers = now
		c.news.Send()
	}
}

func listManagers(table *mad.Reply) (listed []snapshot.ListedManager) {
	for record := range table.Records(mad.SMInfoRecordSize) {
		info := record[mad.RecordInfoOffset:]
		listed = append(listed, snapshot.ListedManager{
			GUID: mad.GUID(mad.SMGUID.Get(info)), Priority: uint8(mad.SMPriority.Get(info)), IsMaster: mad.SMState.Get(info) == mad.SMMaster,
		})
	}
	return listed
}
