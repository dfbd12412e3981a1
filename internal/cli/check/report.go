package check

import (
	"fmt"
	"io"
	"strings"

	"pmdaib/internal/text/plural"
	"pmdaib/internal/text/safetext"
)

// report prints findings under headings. Each is one line, so that grep works.
type report struct {
	out      io.Writer
	started  bool
	problems int
}

func (r *report) heading(format string, args ...any) {
	if r.started {
		fmt.Fprintln(r.out)
	}
	r.started = true
	fmt.Fprintln(r.out, safetext.Terminal(fmt.Sprintf(format, args...)))
}

// line disarms all text, as node descriptions and bad config lines end up here.
func (r *report) line(mark, text string) {
	fmt.Fprintf(r.out, "  %-8s %s\n", mark, safetext.Terminal(text))
}

func (r *report) ok(format string, args ...any) { r.line("ok", fmt.Sprintf(format, args...)) }

// note is for what is worth knowing, and costs no value that the operator expects.
func (r *report) note(format string, args ...any) { r.line("note", fmt.Sprintf(format, args...)) }

// problem reports something that is in the way. The fix may be "" if a later problem shares it.
func (r *report) problem(text, fix string) {
	r.problems++
	r.line("PROBLEM", text)
	if fix != "" {
		r.line("", "Fix: "+fix)
	}
}

// problemIf reports a problem where it matters, and makes a note of it elsewhere.
func (r *report) problemIf(matters bool, text, fix string) {
	if matters {
		r.problem(text, fix)
	} else {
		r.note("%s", text)
	}
}

func (r *report) summary() {
	if r.problems == 0 {
		r.heading("No problems.")
	} else {
		r.heading("%s.", plural.Of(r.problems, "problem"))
	}
}

// some lists the first few names, and counts the rest.
func some(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
