package plan

import (
	"strings"

	"pmdaib/internal/text/textfile"
)

func topoFields(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	return strings.Fields(line)
}

// isTopoCable knows PORT -> TYPE NAME PORT, whose arrow may carry a rate, as in -4x-50G->.
func isTopoCable(fields []string) bool {
	return len(fields) == 5 && strings.HasPrefix(fields[1], "-") && strings.HasSuffix(fields[1], "->")
}

func isTopo(file *textfile.File) bool {
	for _, line := range file.Lines() {
		if strings.Contains(line, "->") && isTopoCable(topoFields(line)) {
			return true
		}
	}
	return false
}

// readTopo reads ibdm's form: a line TYPE NAME, and under it a line for each cable.
func (b *builder) readTopo(file *textfile.File) error {
	var device string
	for number, line := range file.Lines() {
		at := position{line: number}
		switch fields := topoFields(line); {
		case len(fields) == 0:
		case isTopoCable(fields) && device == "":
			return b.errorf(at, "this cable needs a line TYPE NAME above it")
		case isTopoCable(fields):
			if err := b.add(at, [4]string{device, fields[0], fields[3], fields[4]}); err != nil {
				return err
			}
		case strings.Contains(strings.Join(fields, " "), "->"):
			return b.errorf(at, "want PORT -> TYPE NAME PORT; got %.60q", line)
		case len(fields) == 2 || len(fields) > 2 && strings.HasPrefix(strings.ToUpper(fields[2]), "CFG"):
			device = fields[1]
		case device != "": // Anything may stand above the first device, as a title.
			return b.errorf(at, "want TYPE NAME, or PORT -> TYPE NAME PORT; got %.60q", line)
		}
	}
	return nil
}
