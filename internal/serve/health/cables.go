package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/snapshot"
)

// CablesQuestion is what `pmdaib cables` asks.
type CablesQuestion struct {
	// Targets holds words for [config.ParseTargets]. None stands for the whole fabric.
	Targets []string `json:"targets,omitempty"`
}

// CablesAnswer lists the cables of one fabric, or of one collector's share of it, in no order.
type CablesAnswer struct {
	Cables []diagnose.Cable `json:"cables"`
	// Unmatched holds the question's words that name no end of a cable here.
	Unmatched []string     `json:"unmatched,omitempty"`
	Share     config.Share `json:"share"`
}

var cablesQuery = fe.Question[CablesQuestion, CablesAnswer]{Attribute: fe.FirstVendorAttribute + 3, Subject: "readings of cables"}

// AskCables puts the question about the fabric that a client is directed to.
func AskCables(ctx context.Context, client *fe.Client, question CablesQuestion) (*CablesAnswer, error) {
	answer, err := cablesQuery.Ask(ctx, client, question)
	if err == nil && slices.ContainsFunc(answer.Cables, func(c diagnose.Cable) bool { return len(c.Ends) == 0 || len(c.Ends) > 2 }) {
		return nil, fe.ErrMalformed
	}
	return answer, err
}

// Cables answers from the newest snapshot.
func (w *Watcher) Cables(question CablesQuestion) (*CablesAnswer, error) {
	switch f, board, _ := w.look(); {
	case f.Config.Diagnostics == 0:
		return nil, fmt.Errorf("%w: the collector reads no cables; give it the line `diagnostics = 5m`", analysis.ErrNotReady)
	case !board.Watching && !f.Standby:
		return nil, fmt.Errorf("%w: the collector is not watching the fabric through %v; `pmdaib health` says why", analysis.ErrNotReady, f.Via)
	default:
		return listCables(f, board, question)
	}
}

// CablesOnce lists those of a fabric that has been read for this one question.
func CablesOnce(f *snapshot.Fabric, question CablesQuestion) (*CablesAnswer, error) {
	return listCables(f, lookOnce(f), question)
}

func lookOnce(f *snapshot.Fabric) *diagnose.Board {
	tracker := diagnose.New(nil, nil)
	tracker.OneLook = true
	return tracker.Update(f, diagnose.Input{Now: time.Now()}).Board
}

func listCables(f *snapshot.Fabric, board *diagnose.Board, question CablesQuestion) (*CablesAnswer, error) {
	targets, err := config.ParseTargets(question.Targets)
	if err != nil {
		return nil, err
	}
	words := newTally(targets)
	cables := diagnose.Inventory(f, board.Open, func(end finding.End) bool { return words.picks(end) || len(question.Targets) == 0 })
	return &CablesAnswer{Cables: cables, Share: f.Config.Share, Unmatched: words.unmatched()}, nil
}
