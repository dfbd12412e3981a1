package fabric

// trialCables is how many cables must lead to silence before a node's others are
// spared. One alone may be a bad cable.
const trialCables = 2

// trial is the first probes of a node that the previous topology has. A switch
// that has hung would otherwise cost a timeout for each of its cables.
type trial struct {
	begun, failed int
	answered      bool
	waiting       []*Port
}

// joinTrial reports whether a port's cable may be probed now. If so, the
// function that it returns is to be told whether anything answered.
func (e *explorer) joinTrial(from *Port) (conclude func(answered bool), mayAsk bool) {
	behind, _ := e.history.behind(from.Place())
	if behind.Node == 0 || e.topology.Node(behind.Node) != nil {
		return func(bool) {}, true
	}
	if e.trials[behind.Node] == nil {
		e.trials[behind.Node] = &trial{}
	}
	switch t := e.trials[behind.Node]; {
	case t.answered || t.begun < trialCables:
		t.begun++
		return func(answered bool) { e.conclude(t, answered) }, true
	case t.failed >= trialCables:
		e.addGap(from, Silent)
	default:
		t.waiting = append(t.waiting, from)
	}
	return nil, false
}

func (e *explorer) conclude(t *trial, answered bool) {
	if answered {
		t.answered = true
	} else {
		t.failed++
	}
	waiting := t.waiting
	t.waiting = nil
	for _, port := range waiting {
		e.probe(port)
	}
}
