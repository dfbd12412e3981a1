package read

import (
	"errors"
	"slices"
	"time"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// managerRest keeps a short sweep interval from loading the subnet manager.
	managerRest = time.Second
	// Only four tries of a greeting fit in its timeout, and a fabric that loses a tenth of its packets each way loses
	// all four once in 800 sweeps. With quickGreetings more, it loses them all less than once in 10^14.
	quickGreetings = 16
	// insistence is the time for all of those. With the timeout before it, a dead subnet manager is found within 2 s.
	insistence = 800 * time.Millisecond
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

// managerAnswers takes ClassPortInfo as the sign of life, since a subnet manager that is busy routing holds back its tables.
// One patient greeting allows for a slow answer, and many quick ones after it for lost packets. They are separate
// requests, since the client spaces out the tries of one, and each try keeps one of the SA's few places until its timeout.
func (c *Collector) managerAnswers(uplink *attach.Conn) bool {
	greeting := mad.SAGet(mad.AttrClassPortInfo, 0, nil)
	_, err := c.do(uplink, greeting)
	if c.managers.Missing {
		return err == nil
	}
	greeting.Tries, greeting.Timeout, greeting.Urgent = 1, insistence/quickGreetings, true
	deadline := time.Now().Add(insistence)
	for range quickGreetings {
		if !errors.Is(err, mad.ErrTimeout) || c.life.Err() != nil || time.Now().After(deadline) {
			break
		}
		_, err = c.do(uplink, greeting)
	}
	return err == nil
}

func (c *Collector) askManager(uplink *attach.Conn) {
	now := snapshot.Managers{Asked: true, Listed: c.managers.Listed}
	if c.managerAnswers(uplink) {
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
