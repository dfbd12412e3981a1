package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"pmdaib/internal/config"
	"pmdaib/internal/read"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/plural"
	"pmdaib/mad"
)

// maxListed is how many ports get a line of their own, for being well or for each kind of trouble.
const maxListed = 10

// remote is a configured port of another node.
type remote struct {
	config.Port
	record  *mad.NodeRecord // nil if the subnet manager does not know it
	trouble trouble
	detail  string
}

// trouble is a kind of failure. Ports that share one are summed up together.
type trouble struct{ what, fix string }

// checkRemote has the subnet manager look the ports up, so that it needs no SMP
// to find them, and then reads them all at once.
func (p *probe) checkRemote(ctx context.Context, lines []config.Port) {
	remotes := p.resolve(ctx, lines)
	var (
		found     []*remote
		addresses []read.Address
	)
	for _, r := range remotes {
		if r.trouble == (trouble{}) {
			found, addresses = append(found, r), append(addresses, read.Address{GUID: r.GUID, Number: r.Number, Record: r.record})
		}
	}
	var (
		well     []*remote
		outcomes []read.Outcome
	)
	for i, o := range p.Read(ctx, addresses, snapshot.PerfData) {
		if err := failureOf(&o); err != nil {
			fix := p.adviceOn(err, "check that the node is powered and its link is up; the agent keeps trying")
			found[i].trouble, found[i].detail = trouble{"no counters", fix}, err.Error()
		} else {
			well, outcomes = append(well, found[i]), append(outcomes, o)
		}
	}
	if ctx.Err() != nil {
		return
	}
	p.listWell(well, len(remotes))
	if len(well) > 0 {
		p.describeWidths(" on configured ports", outcomes)
	}
	p.listTroubles(remotes)
	p.lookForKeys(ctx, well)
}

func (p *probe) resolve(ctx context.Context, lines []config.Port) []*remote {
	type answer struct {
		record *mad.NodeRecord
		err    error
	}
	answers, batch := map[mad.GUID]*answer{}, p.conn.NewBatch()
	for _, line := range lines {
		if answers[line.GUID] != nil {
			continue
		}
		a := &answer{}
		answers[line.GUID] = a
		batch.Go(mad.NodeByPortGUID(line.GUID), func(reply *mad.Reply, err error) {
			a.err = err
			if err == nil {
				a.record = new(mad.NodeRecord(reply.Data))
			}
		})
	}
	if batch.Wait(ctx) != nil {
		return nil
	}
	remotes := make([]*remote, len(lines))
	for i, line := range lines {
		a := answers[line.GUID]
		r := &remote{Port: line, record: a.record}
		remotes[i] = r
		switch {
		case errors.Is(a.err, mad.StatusNoRecords):
			r.detail = "the subnet manager does not know " + line.GUID.String()
			r.trouble = trouble{"not found", "give the GUID of the port, not of its adapter, as `pmdaib discover` shows it; " +
				"if it is right, " + p.silenceAdvice("check that the node's link is up")}
		case a.err != nil:
			r.trouble, r.detail = trouble{"not looked up", "see the subnet manager's log; it may be overloaded"}, a.err.Error()
		default:
			r.checkNumber()
		}
	}
	return remotes
}

// checkNumber matters most on an adapter, which may answer for its own port whatever number is asked for.
func (r *remote) checkNumber() {
	switch info := r.record.Info(); {
	case info.Type() == mad.NodeSwitch && r.Number > info.PortCount():
		r.detail = fmt.Sprintf("%q has %s", r.record.Description(), plural.Of(int(info.PortCount()), "port"))
	case info.Type() != mad.NodeSwitch && r.Number != info.LocalPort():
		r.detail = fmt.Sprintf("%v is port %d of %q", r.GUID, info.LocalPort(), r.record.Description())
	default:
		return
	}
	r.trouble = trouble{"wrong port number", "correct the number; each port of an adapter has a GUID of its own"}
}

func (p *probe) listWell(well []*remote, total int) {
	if len(well) > maxListed {
		p.ok("%d of %s resolve and answer", len(well), plural.Of(total, "configured port"))
		return
	}
	for _, r := range well {
		p.ok("%s is port %d of %q at LID %d, and answers", r.Name, r.Number, r.record.Description(), r.record.LID())
	}
}

func (p *probe) listTroubles(remotes []*remote) {
	var kinds []trouble
	byKind := map[trouble][]*remote{}
	for _, r := range remotes {
		if r.trouble == (trouble{}) {
			continue
		}
		byKind[r.trouble] = append(byKind[r.trouble], r)
		if len(byKind[r.trouble]) == 1 {
			kinds = append(kinds, r.trouble)
		}
	}
	for _, kind := range kinds {
		all := byKind[kind]
		var texts []string
		for _, r := range all[:min(len(all), maxListed)] {
			texts = append(texts, fmt.Sprintf("%s: %s: %s", lineName(r.Port), kind.what, r.detail))
		}
		if len(all) > maxListed {
			texts = append(texts, fmt.Sprintf("%s: %s", plural.Of(len(all)-maxListed, "more configured port"), kind.what))
		}
		for _, text := range texts[:len(texts)-1] {
			p.problem(text, "")
		}
		p.problem(texts[len(texts)-1], kind.fix)
	}
}

func (r *remote) whoIsThere() mad.Request {
	request := mad.SMPGet(r.record.LID(), mad.AttrNodeInfo, 0)
	request.To = r.GUID
	return request
}

// lookForKeys sends one SMP to each node that has answered a counter query. It
// goes a few nodes at a time, and stops at the first that refuses.
func (p *probe) lookForKeys(ctx context.Context, well []*remote) {
	if p.refused || !p.conn.HasSMI {
		return
	}
	seen := map[mad.GUID]bool{}
	nodes := slices.DeleteFunc(slices.Clone(well), func(r *remote) bool {
		repeated := seen[r.GUID]
		seen[r.GUID] = true
		return repeated
	})
	for wave := range slices.Chunk(nodes, mad.DefaultSMPsInFlight) {
		var quiet []*remote
		batch := p.conn.NewBatch()
		for _, r := range wave {
			request := r.whoIsThere()
			request.Tries = 1
			batch.Go(request, func(_ *mad.Reply, err error) {
				if errors.Is(err, mad.ErrTimeout) {
					quiet = append(quiet, r)
				}
			})
		}
		if batch.Wait(ctx) != nil {
			return
		}
		for _, r := range quiet { // The one try may just have been lost.
			if _, err := p.conn.Do(ctx, r.whoIsThere()); errors.Is(err, mad.ErrTimeout) {
				p.suspectKey(lineName(r.Port))
				return
			}
		}
	}
}
