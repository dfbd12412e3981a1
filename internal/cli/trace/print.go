package trace

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"time"

	"pmdaib/internal/cli/health"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/finding"
)

// WriteJSON prints the route as one object.
func (r *Route) WriteJSON(w io.Writer) error { return rows.WriteObject(w, r) }

// WriteText prints a line for each link, then how the route ends, and then each finding once.
func (r *Route) WriteText(w io.Writer) error {
	report := &finding.Report{At: time.Now(), Notes: r.Notes, Findings: slices.Clone(r.Findings)}
	columns := []string{"hop", "from", "to", "rate", "load", "stall", "findings"}
	if !slices.ContainsFunc(r.Hops, func(hop Hop) bool { return hop.Findings != nil }) {
		columns = columns[:slices.Index(columns, "load")]
	}
	var document rows.Document
	table := document.Table("hops", columns...)
	for i, hop := range r.Hops {
		kinds := rows.List(hop.Findings, func(f *finding.Finding) rows.Value { return rows.Text(string(f.Kind)) })
		if len(hop.Findings) == 0 {
			kinds = rows.Text("none").When(hop.Findings != nil)
		}
		table.Add(
			rows.Number(i+1), rows.Text(hop.Ends[0].String()), rows.Text(hop.Ends[1].String()),
			rows.Text(fmt.Sprintf("%s %g Gb/s", hop.Rate, hop.Gbps)).When(hop.Rate != ""), share(hop.Load), share(hop.Stall), kinds,
		)
		report.Findings = append(report.Findings, hop.Findings...)
	}
	document.Note("%s", r.Text)
	slices.SortFunc(report.Findings, finding.WorstFirst)
	report.Findings = slices.CompactFunc(report.Findings, func(a, b *finding.Finding) bool { return a.ID == b.ID })

	out := bufio.NewWriter(w)
	if err := document.WriteText(out); err != nil {
		return err
	}
	health.WriteDetails(out, report, true)
	return out.Flush()
}

func share(percent *float64) rows.Value {
	if percent == nil {
		return rows.None
	}
	return rows.Percent(*percent)
}
