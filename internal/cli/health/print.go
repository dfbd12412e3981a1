// Package health is `pmdaib health`: it gets a report of findings and prints it.
package health

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
)

const (
	// mostShown is how many findings of one kind the text gives in full, unless all are asked for.
	mostShown = 20
	// mostNamed is how many of the nodes behind a fault it names.
	mostNamed  = 40
	timeLayout = "2006-01-02 15:04:05 MST"
)

// WriteJSON prints a report as one object.
func WriteJSON(w io.Writer, report *finding.Report) error {
	if report.Findings == nil {
		report.Findings = []*finding.Finding{}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// WriteText prints the verdict and then the findings, as plain lines that can be pasted in a ticket.
func WriteText(w io.Writer, report *finding.Report, all bool) error {
	out := bufio.NewWriter(w)
	line(out, "%s: %s in %s, at %s", strings.ToUpper(report.Verdict.String()), tally(report.Findings), report.Scope, report.At.Local().Format(timeLayout))
	WriteDetails(out, report, all)
	return out.Flush()
}

// WriteDetails prints all that follows the verdict.
func WriteDetails(out *bufio.Writer, report *finding.Report, all bool) {
	counts := map[finding.Kind]int{}
	for _, f := range report.Findings {
		counts[f.Kind]++
		if all || counts[f.Kind] <= mostShown {
			writeFinding(out, f, report)
		}
	}
	notes := report.Notes
	for _, kind := range finding.Kinds {
		if more := counts[kind] - mostShown; more > 0 && !all {
			notes = append(notes, fmt.Sprintf("%d more of kind %s are left out; --all shows them.", more, kind))
		}
	}
	if len(notes) > 0 {
		line(out, "")
	}
	for _, note := range notes {
		line(out, "Note: %s", note)
	}
}

// line disarms the whole of a line, since a report may come from another host.
func line(out *bufio.Writer, format string, args ...any) {
	_, _ = out.WriteString(safetext.Terminal(fmt.Sprintf(format, args...)) + "\n") // Flush returns any error.
}

func tally(findings []*finding.Finding) string {
	counts := map[string]int{}
	for _, f := range findings {
		counts[standing(f)]++
	}
	var parts []string
	for _, word := range []string{finding.Critical.String(), finding.Warning.String(), "muted"} {
		if counts[word] > 0 {
			parts = append(parts, fmt.Sprint(counts[word], " ", word))
		}
	}
	switch len(findings) {
	case 0:
		return "no findings"
	case 1:
		return parts[0] + " finding"
	}
	return fmt.Sprintf("%d findings (%s)", len(findings), strings.Join(parts, ", "))
}

func standing(f *finding.Finding) string {
	if f.Muted {
		return "muted"
	}
	return f.Severity.String()
}

func writeFinding(out *bufio.Writer, f *finding.Finding, report *finding.Report) {
	line(out, "")
	line(out, "%s %s: %s", strings.ToUpper(standing(f)), f.Kind, f.Text)
	field := func(name, format string, args ...any) { line(out, "  %-9s "+format, append([]any{name}, args...)...) }
	since := f.Since.Local().Format(timeLayout)
	switch {
	case !f.Open():
		field("when", "%s to %s (%s)", since, f.Until.Local().Format(timeLayout), finding.Span(f.Until.Sub(f.Since)))
	case report.At.After(f.Since):
		field("since", "%s (%s ago)", since, finding.Span(report.At.Sub(f.Since)))
	}
	for _, end := range f.Ends {
		field("at", "%v (%v)", end, end.Place())
	}
	for _, figure := range f.Evidence {
		field("evidence", "%s", figure.Text)
	}
	if len(f.Behind) > 0 {
		field("cut off", "%s", names(f.Behind))
	}
	field("advice", "%s", f.Advice)
}

func names(nodes []finding.End) string {
	var listed []string
	for _, node := range nodes[:min(len(nodes), mostNamed)] {
		listed = append(listed, node.String())
	}
	if len(nodes) > mostNamed {
		listed = append(listed, "and more")
	}
	return strings.Join(listed, ", ")
}
