package local

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"pmdaib/internal/cli/health"
	"pmdaib/internal/finding"
)

const (
	// reasonMark is how packaging/slurm-health knows a node that it drained, so it must never change.
	reasonMark = "pmdaib: "
	maxReason  = 120
)

// WriteText prints a line that is fit to be a drain reason, and then the details.
func WriteText(w io.Writer, report *finding.Report) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, reason(report))
	health.WriteDetails(out, report, true)
	return out.Flush()
}

// reason holds no counts or times, so that it stays the same for as long as the fault does.
func reason(report *finding.Report) string {
	if len(report.Findings) == 0 {
		return reasonMark + "healthy, " + report.Scope + " up"
	}
	more := ""
	if n := len(report.Findings) - 1; n > 0 {
		more = fmt.Sprintf(", and %d more", n)
	}
	text := reasonMark + strings.Map(harmless, strings.TrimSuffix(report.Findings[0].Text, "."))
	return strings.TrimSpace(text[:min(len(text), maxReason-len(more))]) + more
}

// harmless keeps only what means nothing to a shell or to scontrol, since anybody can name a node.
func harmless(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(" .,:/-", r) {
		return r
	}
	return '_'
}
