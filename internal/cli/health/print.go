// Package health is `pmdaib health`: it gets a report of findings and prints it.
package health

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
)

const (
	// MostShown is how many findings of one kind the text gives in full, unless all are asked for.
	MostShown = 20
	// mostNamed is how many it names of the nodes behind a fault, or of the ports in a list.
	mostNamed = 40
)

// WriteJSON prints a report as one object.
func WriteJSON(w io.Writer, report *finding.Report) error {
	if report.Findings == nil {
		report.Findings = []*finding.Finding{}
	}
	return rows.WriteObject(w, report)
}

// WriteText prints the verdict and then the findings, as plain lines that can be pasted in a ticket.
func WriteText(w io.Writer, report *finding.Report, all bool) error {
	out := bufio.NewWriter(w)
	line(out, "%s: %s in %s, at %s", strings.ToUpper(report.Verdict.String()), tally(report), report.Scope, rows.Time(report.At))
	WriteDetails(out, report, all)
	return out.Flush()
}

// WriteDetails prints all that follows the verdict.
func WriteDetails(out *bufio.Writer, report *finding.Report, all bool) {
	shown, leftOut := map[finding.Kind]int{}, map[finding.Kind]int{}
	for _, count := range report.LeftOut {
		leftOut[count.Kind] += count.Count
	}
	for _, f := range report.Findings {
		if all || shown[f.Kind] < MostShown {
			shown[f.Kind]++
			writeFinding(out, f, report, all)
		} else {
			leftOut[f.Kind]++
		}
	}
	notes, remedy := report.Notes, "--all shows them"
	if all {
		remedy = "ask for a shorter time"
	}
	for _, kind := range finding.Kinds {
		if leftOut[kind] > 0 {
			notes = append(notes, fmt.Sprintf("%d more of kind %s are left out; %s.", leftOut[kind], kind, remedy))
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

func tally(report *finding.Report) string {
	counts, total := map[string]int{}, len(report.Findings)
	for _, f := range report.Findings {
		counts[standing(f.Class())]++
	}
	for _, count := range report.LeftOut {
		counts[standing(count.Class)] += count.Count
		total += count.Count
	}
	var parts []string
	for _, word := range []string{finding.Critical.String(), finding.Warning.String(), "muted"} {
		if counts[word] > 0 {
			parts = append(parts, fmt.Sprint(counts[word], " ", word))
		}
	}
	switch {
	case total == 0:
		return "no findings"
	case total == 1:
		return parts[0] + " finding"
	case len(parts) == 1:
		return parts[0] + " findings"
	}
	return fmt.Sprintf("%d findings (%s)", total, strings.Join(parts, ", "))
}

func standing(class finding.Class) string {
	if class.Muted {
		return "muted"
	}
	return class.Severity.String()
}

func writeFinding(out *bufio.Writer, f *finding.Finding, report *finding.Report, all bool) {
	line(out, "")
	line(out, "%s %s: %s", strings.ToUpper(standing(f.Class())), f.Kind, f.Text)
	field := func(name, format string, args ...any) { line(out, "  %-9s "+format, append([]any{name}, args...)...) }
	since := rows.Time(f.Since)
	switch {
	case !f.Open():
		field("when", "%s to %s (%s)", since, rows.Time(*f.Until), finding.Span(f.Until.Sub(f.Since)))
	case report.At.After(f.Since):
		field("since", "%s (%s ago)", since, finding.Span(report.At.Sub(f.Since)))
	}
	for i, end := range f.Ends {
		if i == mostNamed && f.ListsPorts() && !all {
			field("at", "%d more, which --all shows", len(f.Ends)-i)
			break
		}
		field("at", "%v (%v)%s", end, end.Place(), standingInList(end))
	}
	for _, figure := range f.Evidence {
		field("evidence", "%s", figure.Text)
	}
	switch {
	case len(f.Behind) == 0:
	case f.Kind == finding.Congestion:
		field("held up", "%s", names(f.Behind))
	default:
		field("cut off", "%s", names(f.Behind))
	}
	field("advice", "%s", f.Advice)
}

func standingInList(end finding.End) (text string) {
	if !end.Since.IsZero() {
		text = fmt.Sprint(", since ", rows.Time(end.Since))
	}
	if end.Muted {
		text += ", muted"
	}
	return text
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
