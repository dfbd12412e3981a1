package guides

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// step is a comment of a page, or a command with the output that the page shows.
type step struct {
	line int // counted from 0
	// verb is a comment's first word, or "$" for a command, or notRun.
	verb string
	text string
	// lines is a command's output, or the block that follows a comment.
	lines []string
}

const (
	prompt = "$"
	notRun = "not run"
	fence  = "```"
	// elision stands for any number of lines.
	elision = "..."
)

var comment = regexp.MustCompile(`^<!-- ([a-z ]+): (.*) -->$`)

func parse(lines []string) (steps []step) {
	inBlock, verb := false, prompt
	for number, line := range lines {
		command, isCommand := strings.CutPrefix(line, prompt+" ")
		last := len(steps) - 1
		switch words := comment.FindStringSubmatch(line); {
		case strings.HasPrefix(line, fence):
			inBlock = !inBlock
			if !inBlock {
				verb = prompt
			}
		case words != nil && words[1] == notRun:
			verb = notRun
		case words != nil:
			steps = append(steps, step{line: number, verb: words[1], text: words[2]})
		case inBlock && isCommand:
			steps = append(steps, step{line: number, verb: verb, text: command})
		case inBlock && last >= 0 && steps[last].continuesAt(number):
			steps[last].lines = append(steps[last].lines, line)
		}
	}
	return steps
}

// continuesAt allows for the fence between a comment and its block.
func (s step) continuesAt(line int) bool {
	next := s.line + 1 + len(s.lines)
	if s.verb != prompt && s.verb != notRun {
		next++
	}
	return line == next
}

// live matches what differs from run to run: dates, times, durations, shares, amounts, rates and measured ratios.
var live = regexp.MustCompile(`\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\b(\d+(\.\d+)?(h|ms|m|s))+\b|[\d.]+%|[\d.]+ [kMGT]?B\b|\b\d{4,}\.\d\b|\b\d{7,}\b|\b\d\.\de-\d+`)

func steady(lines []string) []string {
	var masked []string
	for _, line := range lines {
		masked = append(masked, strings.Join(strings.Fields(live.ReplaceAllString(line, "#")), " "))
	}
	return masked
}

// shows reports whether a page's lines are what was printed, but for live figures and the widths of columns.
func shows(page, printed []string) bool { return matches(steady(page), steady(printed)) }

func matches(page, printed []string) bool {
	at := slices.Index(page, elision)
	if at < 0 {
		return slices.Equal(page, printed)
	}
	if at > len(printed) || !slices.Equal(page[:at], printed[:at]) {
		return false
	}
	for rest := at; rest <= len(printed); rest++ {
		if matches(page[at+1:], printed[rest:]) {
			return true
		}
	}
	return false
}

func TestOnlyLiveFiguresAndElidedLinesMayDiffer(t *testing.T) {
	page := []string{"since 2027-01-02 03:05:12 UTC (2m29s ago)", elision, "leaf1 port 2  4xHDR  25.0%  240 symbol errors"}
	for printed, want := range map[string]bool{
		"since 2031-11-12 13:15:02 UTC (1s ago)\nleaf1 port 2 4xHDR 3.1% 240 symbol errors":        true,
		"since 2031-11-12 13:15:02 UTC (1s ago)\na\nb\nleaf1 port 2 4xHDR 3.1% 240 symbol errors":  true,
		"since 2031-11-12 13:15:02 UTC (1s ago)\nleaf1 port 3 4xHDR 3.1% 240 symbol errors":        false,
		"since 2031-11-12 13:15:02 UTC (1s ago)\nleaf1 port 2 1xHDR 3.1% 240 symbol errors":        false,
		"since 2031-11-12 13:15:02 UTC (1s ago)\nleaf1 port 2 4xHDR - 240 symbol errors":           false,
		"since 2031-11-12 13:15:02 UTC (1s ago)\nleaf1 port 2 4xHDR 3.1% 239 symbol errors":        false,
		"since 2031-11-12 13:15:02 UTC (1s ago)\nleaf1 port 2 4xHDR 3.1% 240 symbol errors\nfatal": false,
		"": false,
	} {
		assert.Equal(t, want, shows(page, strings.Split(printed, "\n")), printed)
	}
}
