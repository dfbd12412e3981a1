// Package cables is `pmdaib cables`: it gets an inventory of cables and prints it.
package cables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/cli/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/text/safetext"
)

// Inventory is some cables, the worst first.
type Inventory struct {
	Cables []diagnose.Cable
	// missingShares counts the parts of the fabric whose collectors were not asked.
	missingShares int
}

// Direct reads the cables that some words name, or all, from the fabric itself.
func Direct(ctx context.Context, uplink *attach.Conn, cfg *config.Config, words []string) (*Inventory, error) {
	targets, err := config.ParseTargets(words)
	if err != nil {
		return nil, err
	}
	f, err := read.SurveyWithCables(ctx, uplink, cfg, func(port *fabric.Port, names fabric.Names) bool {
		return len(words) == 0 || targets.Match(port.Node.Role(), safetext.Terminal(names.Of(port.Node)), port.Node.GUID, port.Number, port.Label())
	})
	switch {
	case err != nil:
		return nil, err
	case f.Trouble != "":
		return nil, errors.New(f.Trouble)
	case len(f.Problems) > 0:
		return nil, errors.New(strings.Join(f.Problems, "; "))
	}
	answer, err := health.CablesOnce(f, health.CablesQuestion{Targets: words})
	if err != nil {
		return nil, err
	}
	return combine([]*health.CablesAnswer{answer})
}

// Ask gets them from the fabric that a client is directed to.
func Ask(ctx context.Context, client *fe.Client, words []string) (*Inventory, error) {
	answer, err := health.AskCables(ctx, client, health.CablesQuestion{Targets: words})
	if err != nil {
		return nil, err
	}
	return combine([]*health.CablesAnswer{answer})
}

// Gather gets them from some collectors, all of which must answer.
func Gather(ctx context.Context, targets []collector.Target, words []string) (*Inventory, error) {
	answers, failures := collector.AskAll(targets, func(target collector.Target) (answers []*health.CablesAnswer, _ error) {
		err := target.EachFabric(ctx, func(client *fe.Client) error {
			answer, err := health.AskCables(ctx, client, health.CablesQuestion{Targets: words})
			answers = append(answers, answer)
			return err
		})
		return answers, err
	})
	if err := collector.JoinFailures(targets, failures); err != nil {
		return nil, err
	}
	return combine(slices.Concat(answers...))
}

// combine joins the ends of the cables that two collectors share.
func combine(answers []*health.CablesAnswer) (*Inventory, error) {
	inventory, listed, shares := &Inventory{}, map[fabric.Place]int{}, map[config.Share]bool{}
	var unmatched [][]string
	for _, answer := range answers {
		for _, cable := range answer.Cables {
			if i, known := listed[cable.Ends[0].Place()]; known && len(answers) > 1 {
				join(&inventory.Cables[i], cable)
				continue
			}
			listed[cable.Ends[0].Place()], inventory.Cables = len(inventory.Cables), append(inventory.Cables, cable)
		}
		unmatched = append(unmatched, answer.Unmatched)
		shares[answer.Share], inventory.missingShares = true, max(inventory.missingShares, answer.Share.Count)
	}
	inventory.missingShares = max(0, inventory.missingShares-len(shares))
	if err := health.UnknownError(health.Unknown(unmatched)); err != nil {
		return nil, fmt.Errorf("%w, or no cable there", err)
	}
	diagnose.SortCables(inventory.Cables)
	return inventory, nil
}

func join(into *diagnose.Cable, other diagnose.Cable) {
	for i := range min(len(into.Ends), len(other.Ends)) {
		if into.Ends[i].Unread == diagnose.NotMine {
			into.Ends[i] = other.Ends[i]
		}
	}
	for _, found := range other.Findings {
		if !slices.Contains(into.Findings, found) {
			into.Findings = append(into.Findings, found)
		}
	}
}

// unread counts the ends that have no values, by the cause, and all ends.
func (inventory *Inventory) unread() (causes map[string]int, ends int) {
	causes = map[string]int{}
	for _, cable := range inventory.Cables {
		for _, end := range cable.Ends {
			ends++
			if end.Unread != "" {
				causes[end.Unread]++
			}
		}
	}
	return causes, ends
}

// IsWhole reports whether it has all that reading the fabric would give.
func (inventory *Inventory) IsWhole() bool {
	causes, _ := inventory.unread()
	return inventory.missingShares == 0 && causes[diagnose.NotYetRead] == 0
}

// Notes returns sentences about what it lacks.
func (inventory *Inventory) Notes() (notes []string) {
	causes, ends := inventory.unread()
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		notes = append(notes, safetext.Terminal(fmt.Sprintf("No values for %d of %d ends: %s.", causes[cause], ends, cause)))
	}
	if inventory.missingShares > 0 {
		notes = append(notes, "This lacks a part of the fabric. Name every collector with -h.")
	}
	return notes
}
