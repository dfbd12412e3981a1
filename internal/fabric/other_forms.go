package fabric

import (
	"errors"
	"regexp"

	"pmdaib/internal/text/textfile"
)

// otherForms are outputs that people take for a saved topology, each known by a
// typical line. None of them can be loaded truthfully.
var otherForms = []struct {
	line  func() *regexp.Regexp
	cause string
}{
	{
		pattern(`(?i)^[>\s]*(SW|CA|RT)\s+\d+\s+\d+\s+0x[0-9a-f]{16}\s`),
		"this list of ports was saved with -p, which leaves out the GUIDs of nodes and their numbers of ports; save the report without -p",
	},
	{
		pattern(`(?i)^[>\s]*(Switch|Ca|Router)\s*:\s*0x[0-9a-f]{16}\s+ports\s`),
		"this list of nodes was saved with -l, -H, -S or -R, which leave out the cables; save the report without that option",
	},
	{
		pattern(`(?i)^[>\s]*\{\s*(SW|CA|RT)\S*\s+Ports:`),
		"this is the .lst file of ibdiagnet or OpenSM; use ibdiagnet's .db_csv or .ibnetdiscover file",
	},
	{
		pattern(`(?i)^[>\s]*(Switch:|CA:)\s.*:\s*$`),
		"this is the output of iblinkinfo; save the report of ibnetdiscover or pmdaib discover",
	},
}

// otherFormLines is how far into a file its form is looked for.
const otherFormLines = 100

// explainOtherForm returns an error that says what a file is instead of a
// topology, or nil if it is nothing known.
func explainOtherForm(file *textfile.File) error {
	for number, line := range file.Lines() {
		for _, form := range otherForms {
			if form.line().MatchString(plainPunctuation(line)) {
				return &textfile.Error{File: file.Name, Line: number, Cause: errors.New(form.cause)}
			}
		}
		if number == otherFormLines {
			break
		}
	}
	return nil
}
