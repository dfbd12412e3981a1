package metrics

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
)

const (
	// maxListedFindings bounds the instances of one fabric, apart from the summaries.
	maxListedFindings = 1000
	// keptForNewest is how many of those go to the newest, so that a storm of
	// critical findings cannot keep a later warning from being named.
	keptForNewest = 250
)

// listedFinding is a finding as an instance.
type listedFinding struct {
	*finding.Finding
	instance int32
	fabric   string
	// word is the first word of the instance's name, and link names the ends.
	word, link string
}

func listingOf(f *finding.Finding, fabric string) listedFinding {
	word, link := fabric+"/"+f.ID, linkName(f.Ends)
	if f.Joined != nil {
		// Prometheus raises an alert for each new set of labels, and pmie and pmproxy read a name only once
		// for each instance. So a list becomes another instance when a port joins, and at no other time.
		word = fmt.Sprint(word, "@", f.Joined.At.UnixMilli())
		link = fmt.Sprint(linkName(f.Joined.Ends), ", listed at ", f.Joined.At.UTC().Format(time.RFC3339))
	}
	return listedFinding{Finding: f, fabric: fabric, word: strings.ReplaceAll(safetext.Mail(word), " ", "_"), link: link}
}

func (l *listedFinding) name() string {
	return l.word + " " + safetext.Mail(cmp.Or(l.link, l.Text))
}

// findingList is the instances for some boards. It is kept until one of them is replaced.
type findingList struct {
	boards        []namedBoard
	listed, brief []listedFinding
}

type namedBoard struct {
	*diagnose.Board
	fabric string
}

// findings returns the instances, each fabric's summaries first and then its worst.
func (v *View) findings() []listedFinding { return v.listOfFindings().listed }

func (v *View) briefFindings() []listedFinding { return v.listOfFindings().brief }

func (v *View) listOfFindings() findingList {
	var boards []namedBoard
	for _, swept := range v.fabrics() {
		boards = append(boards, namedBoard{v.board(swept), swept.name})
	}
	if !slices.Equal(boards, v.findingList.boards) {
		v.findingList = findingList{boards, listFindings(boards, v.findingList.listed), listBrief(boards, v.findingList.brief)}
	}
	return v.findingList
}

// board returns the same one throughout a request.
func (v *View) board(swept *fabricView) *diagnose.Board {
	if swept.board == nil {
		swept.board = v.source.Findings(swept.Via)
	}
	return swept.board
}

func listFindings(boards []namedBoard, before []listedFinding) []listedFinding {
	var listed []listedFinding
	for _, board := range boards {
		named, rest := chooseFindings(board.Open)
		for _, f := range slices.Concat(summarise(rest), named) {
			listed = append(listed, listingOf(f, board.fabric))
		}
	}
	numberFindings(listed, before)
	return listed
}

func listBrief(boards []namedBoard, before []listedFinding) []listedFinding {
	var listed []listedFinding
	for _, board := range boards {
		for _, f := range board.Brief[:min(len(board.Brief), maxListedFindings)] {
			listed = append(listed, listingOf(f, board.fabric))
		}
	}
	numberFindings(listed, before)
	return listed
}

// chooseFindings splits findings, which come worst first, into those to list and the rest.
func chooseFindings(open []*finding.Finding) (named, rest []*finding.Finding) {
	if len(open) <= maxListedFindings {
		return open, nil
	}
	const worst = maxListedFindings - keptForNewest
	others := slices.Clone(open[worst:])
	slices.SortStableFunc(others, func(a, b *finding.Finding) int { return b.BecameNews().Compare(a.BecameNews()) })
	named = slices.Concat(open[:worst], others[:keptForNewest])
	slices.SortFunc(named, finding.WorstFirst)
	return named, others[keptForNewest:]
}

// summarise returns a finding for each kind, which is as bad as the worst that it stands for.
func summarise(rest []*finding.Finding) []*finding.Finding {
	byKind := map[finding.Kind][]*finding.Finding{}
	for _, f := range rest {
		byKind[f.Kind] = append(byKind[f.Kind], f)
	}
	var summaries []*finding.Finding
	for kind, group := range byKind {
		worst := slices.MinFunc(group, finding.WorstFirst)
		oldest := slices.MinFunc(group, func(a, b *finding.Finding) int { return a.Since.Compare(b.Since) })
		summaries = append(summaries, &finding.Finding{
			ID: string(kind) + "/unlisted", Kind: kind, Severity: worst.Severity, Muted: worst.Muted, Since: oldest.Since,
			Text:     fmt.Sprintf("More findings of kind %s are open than are listed.", kind),
			Evidence: []finding.Figure{{Name: "unlisted", Value: float64(len(group)), Text: fmt.Sprintf("%d are not listed", len(group))}},
			Advice:   "Run `pmdaib health` to see them.",
		})
	}
	slices.SortFunc(summaries, finding.WorstFirst)
	return summaries
}

// linkName names the first few ends, since rival subnet managers can be many.
func linkName(ends []finding.End) string {
	var names []string
	for _, end := range ends[:min(len(ends), finding.MostNamed)] {
		names = append(names, end.String())
	}
	return safetext.Label(strings.Join(names, " - "))
}

// numberFindings gives each a hash of its name, so that nothing is stored and
// nothing piles up. Where two hashes collide, the one that was listed first keeps
// its number, and the other keeps the next for as long as it is listed.
func numberFindings(listed, before []listedFinding) {
	numbers, taken := map[string]int32{}, map[int32]bool{}
	for _, old := range before {
		numbers[old.word], taken[old.instance] = old.instance, true
	}
	for i := range listed {
		instance, known := numbers[listed[i].word]
		if !known {
			instance = takeHash(listed[i].word, taken)
		}
		listed[i].instance = instance
	}
}

// takeHash takes the instance number that is a name's hash, or else the next that is free.
func takeHash(name string, taken map[int32]bool) int32 {
	instance := int32(crc32.ChecksumIEEE([]byte(name)) & math.MaxInt32)
	for taken[instance] {
		instance = (instance + 1) & math.MaxInt32
	}
	taken[instance] = true
	return instance
}
