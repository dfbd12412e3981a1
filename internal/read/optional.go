package read

import (
	"errors"
	"time"

	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// optionalID is a row of the table of attributes that a node may lack.
type optionalID uint8

const (
	notOptional optionalID = iota
	vendorPortInfo
	fecMode
	laneCounters
	rcvErrorDetails
	xmitDiscardDetails
	xmitLevels
	rcvLevels
	numOptional
)

// stage says when in a visit an optional attribute is read.
type stage uint8

const (
	followsPortInfo stage = iota + 1
	beforeOptionalCounters
	withOptionalCounters
)

type optionalAttribute struct {
	stage stage
	// update is the flag that calls for it, or 0 if its stage alone does.
	update snapshot.Update
	// gate reports whether a port can have it. Nil means that any port can.
	gate func(*visit, *item) bool
	attribute
}

var optionalAttributes = [numOptional]optionalAttribute{
	vendorPortInfo: {
		stage: followsPortInfo,
		gate: func(v *visit, it *item) bool { // Only the vendor can tell FDR10 from QDR.
			return v.mayRunFDR10 && !v.noSMPs && it.info.Port.Link(mad.PortHasExtSpeeds).Speed == mad.QDR
		},
		attribute: portSMP(vendorPortInfo, mad.AttrVendorPortInfo, func(it *item, data []byte) {
			it.info.OffersFDR10, it.runsFDR10 = mad.VendorSpeedEnabled.Get(data)&1 != 0, mad.RunsFDR10(data)
			it.vendorRead = true
		}),
	},
	fecMode: {
		stage: beforeOptionalCounters, update: snapshot.Lanes,
		gate: func(v *visit, it *item) bool {
			return it.optional.lanes > 0 && it.optional.fec == unknownFEC && !v.noSMPs && v.support.allows(laneCounters)
		},
		attribute: portSMP(fecMode, mad.AttrPortInfoExtended, func(it *item, data []byte) {
			it.optional.fec = fecByLayout[mad.LaneLayout(data)]
		}),
	},
	laneCounters: {
		stage: withOptionalCounters, update: snapshot.Lanes,
		gate:      func(_ *visit, it *item) bool { return it.optional.lanes > 0 },
		attribute: counterGroups(laneCounters, mad.ExtendedSpeeds, snapshot.BlockErrors, snapshot.PlainLanes, snapshot.RSLanes),
	},
	rcvErrorDetails: {
		stage: withOptionalCounters, update: snapshot.Details,
		attribute: counterGroups(rcvErrorDetails, mad.RcvErrorDetails, snapshot.RcvErrorDetails),
	},
	xmitDiscardDetails: {
		stage: withOptionalCounters, update: snapshot.Details,
		attribute: counterGroups(xmitDiscardDetails, mad.XmitDiscardDetails, snapshot.XmitDiscardDetails),
	},
	xmitLevels: {
		stage: withOptionalCounters, update: snapshot.Levels,
		attribute: counterGroups(xmitLevels, mad.XmitDataSL, snapshot.XmitLevels),
	},
	rcvLevels: {
		stage: withOptionalCounters, update: snapshot.Levels,
		attribute: counterGroups(rcvLevels, mad.RcvDataSL, snapshot.RcvLevels),
	},
}

func portSMP(id optionalID, smp mad.Attribute, take func(it *item, data []byte)) attribute {
	return attribute{
		optional: id,
		request:  func(v *visit, it *item) mad.Request { return v.aboutPort(smp, it) },
		take:     func(_ *visit, it *item, reply *mad.Reply) { take(it, reply.Data) },
	}
}

func counterGroups(id optionalID, layout *mad.Layout, groups ...snapshot.Group) attribute {
	return attribute{
		optional: id,
		request:  func(v *visit, it *item) mad.Request { return layout.Get(v.lid, it.number) },
		take: func(v *visit, it *item, reply *mad.Reply) {
			for _, group := range groups {
				it.optional.take(group, reply.Data, v.windowOf(reply))
			}
		},
	}
}

// Waits before an optional attribute that got no reply is asked for again.
const firstOptionalRetry, lastOptionalRetry = 30 * time.Second, 24 * time.Hour

// support is what a node has shown of the optional attributes. A refusal
// stands, but silence only postpones the next query. Nil has shown nothing.
type support struct {
	refused [numOptional]bool
	// retry is nil until a query has gone unanswered. It, too, is replaced and never changed.
	retry *[numOptional]pace.Backoff
	// probed says that it is known whether the node answers anything at all.
	probed, answersAnything bool
}

func (s *support) allows(id optionalID) bool {
	return s == nil || id == notOptional || !s.refused[id] && (s.retry == nil || !s.retry[id].Waiting())
}

// changeSupport returns a copy that is the visit's own.
func (v *visit) changeSupport() *support {
	changed := &support{}
	if v.support != nil {
		*changed = *v.support
	}
	v.support = changed
	return changed
}

func (v *visit) noteOptionalFailure(id optionalID, err error) {
	if status, refused := errors.AsType[mad.Status](err); refused && status.Unsupported() {
		v.changeSupport().refused[id] = true
	} else if errors.Is(err, mad.ErrTimeout) && v.support.allows(id) {
		changed, retry := v.changeSupport(), [numOptional]pace.Backoff{}
		if changed.retry != nil {
			retry = *changed.retry
		}
		retry[id].Fail(firstOptionalRetry, lastOptionalRetry)
		changed.retry = &retry
	}
}

func (v *visit) planOptional(at stage, it *item) {
	for i := range optionalAttributes {
		row := &optionalAttributes[i]
		if row.stage == at && it.want&row.update == row.update && (row.gate == nil || row.gate(v, it)) {
			v.plan(&row.attribute, it)
		}
	}
}

// readOptional reads the counters that no capability bit announces.
func (v *visit) readOptional() error {
	if v.wanted&snapshot.OptionalData == 0 || v.capabilities == nil || v.support != nil && v.support.answersAnything {
		return nil
	}
	if err := v.prepareOptional(); err != nil {
		return err
	}
	for _, at := range []stage{beforeOptionalCounters, withOptionalCounters} {
		v.queries = v.queries[:0]
		for i := range v.items {
			if it := &v.items[i]; it.optional != nil {
				v.planOptional(at, it)
			}
		}
		if err := v.exchange(); err != nil {
			return err
		}
	}
	believed := !v.answered || v.believesOptional()
	for i := range v.items {
		switch it := &v.items[i]; {
		case !believed:
			it.optional = nil
		case it.want&snapshot.OnlyBlocks != 0:
			it.optional.keepOnlyBlocks(it.port.optional != nil)
		}
	}
	return nil
}

// prepareOptional works out which lanes each port has, and what is known of their layout.
func (v *visit) prepareOptional() error {
	if v.round.forClient() { // A sweep has the links from discovery.
		v.queries = v.queries[:0]
		v.planPortInfo(snapshot.Lanes)
		if v.local {
			v.planUplink()
		}
		if err := v.exchange(); err != nil {
			return err
		}
		if v.local {
			v.takeUplink()
		}
	}
	for i := range v.items {
		it := &v.items[i]
		now, capabilities := it.port.Port, v.node.portCapabilities
		if v.completeInfo(it) {
			now.Link, capabilities = it.linkIn(), it.info.Base.Capabilities()
		}
		it.optional = &optionalReading{lanes: now.CountedLanes()}
		if !v.capabilities.mask.Has(mad.PMARSFEC) || !capabilities.Has(mad.PortHasInfoExtended) {
			it.optional.fec = plainFEC
		} else if now.Link == it.port.Link {
			it.optional.fec = it.port.fec
		}
	}
	return nil
}

// reservedAttribute is one that no performance agent implements. The mlx5 driver
// answers it, like every attribute it lacks, with PortCounters and status 0.
const reservedAttribute mad.Attribute = 0x00EF

// believesOptional reports whether the node's answers are to the questions asked.
func (v *visit) believesOptional() bool {
	if v.support != nil && v.support.probed {
		return true
	}
	_, err := v.ask(mad.PMAGet(v.lid, reservedAttribute, v.items[0].number))
	// Silence passes too, as the driver in question would have answered.
	honest := mad.IsRefusal(err) || errors.Is(err, mad.ErrTimeout)
	changed := v.changeSupport()
	changed.probed, changed.answersAnything = honest || err == nil, err == nil
	return honest
}
