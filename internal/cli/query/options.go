package query

import (
	"fmt"
	"strconv"
	"strings"

	"pmdaib/internal/analysis"
	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
)

// parameters holds the options of all types. Each type reads only its own.
type parameters struct {
	Group, VF     string
	Node          string // the name whose LID belongs in Port, if any
	Port          fe.PortAddress
	Delta, User   bool
	Select        uint32
	Focus         fe.Selector
	Start, Range  uint32
	Image, MoveTo fe.ImageID
}

// Option is a command-line option of performance queries.
type Option struct {
	Name, Shorthand, Default, Usage string

	parse func(p *parameters, text string) error
}

// Names of options that the command line treats specially.
const (
	UserCounters = "userCntrs" // the one that takes no value
	ImageNumber  = "imgNum"
)

// Options returns the options, under opafequery's names and letters.
func Options() []Option {
	return []Option{
		{"groupName", "g", analysis.AllGroup, "the `group` of ports",
			func(p *parameters, text string) error { return parseName(text, &p.Group) }},
		{"vfName", "V", "", "the `partition`: Default, or a P_Key",
			func(p *parameters, text string) error { return parseName(text, &p.VF) }},
		{"lid", "l", "", "the node's `LID` or name", parseNode},
		{"portNumber", "N", "", "the port's `number`; 255 clears a whole switch",
			func(p *parameters, text string) error { return parseNumber(text, &p.Port.Port) }},
		{"delta", "f", "", "`1` for what was counted during one sweep, 0 for totals",
			func(p *parameters, text string) error { return parseSwitch(text, &p.Delta) }},
		{UserCounters, "U", "", "show what was counted since clrPortCounters",
			func(p *parameters, text string) error { return parseSwitch(text, &p.User) }},
		{"select", "e", "0xffffffff", "`mask` of the counters to clear, which for one port must be given",
			func(p *parameters, text string) error { return parseNumber(text, &p.Select) }},
		{"focus", "c", "utilhigh", "`order` of the links: " + focusNames(),
			func(p *parameters, text string) error { return parseFocus(text, &p.Focus) }},
		{"start", "w", "", "skip so many `links`",
			func(p *parameters, text string) error { return parseNumber(text, &p.Start) }},
		{"range", "r", "20", "list so many `links`",
			func(p *parameters, text string) error { return parseNumber(text, &p.Range) }},
		{ImageNumber, "b", "", "the image's `number` (default: the newest)",
			func(p *parameters, text string) error { return parseNumber(text, &p.Image.Number) }},
		{"imgOff", "O", "", "so many `sweeps` after that image, or before it if negative",
			func(p *parameters, text string) error { return parseNumber(text, &p.Image.Offset) }},
		{"moveImgNum", "F", "", "`number` of the image to move a freeze to; 0 is the newest",
			func(p *parameters, text string) error { return parseNumber(text, &p.MoveTo.Number) }},
		{"moveImgOff", "M", "", "so many `sweeps` after that image",
			func(p *parameters, text string) error { return parseNumber(text, &p.MoveTo.Offset) }},
	}
}

func parseNode(p *parameters, text string) error {
	if lookup.IsName(text) {
		p.Node = text
		return nil
	}
	return parseNumber(text, &p.Port.LID)
}

func parseName(text string, name *string) error {
	*name = text
	if text == "" || len(text) >= len(fe.Name{}) {
		return fmt.Errorf("a name has 1 to %d bytes", len(fe.Name{})-1)
	}
	return nil
}

func parseSwitch(text string, on *bool) (err error) {
	*on, err = strconv.ParseBool(text)
	if err != nil {
		return fmt.Errorf("%q is neither 0 nor 1", text)
	}
	return nil
}

// parseNumber reads decimal, or hexadecimal after 0x. A leading zero is not octal.
func parseNumber[T rows.Integer](text string, number *T) error {
	digits, negative := strings.CutPrefix(strings.ToLower(text), "-")
	base := 10
	if hexadecimal, found := strings.CutPrefix(digits, "0x"); found {
		digits, base = hexadecimal, 16
	}
	magnitude, err := strconv.ParseUint(digits, base, 64)
	*number = T(magnitude)
	fits := *number >= 0 && uint64(*number) == magnitude
	if negative {
		*number = -*number
	}
	if err != nil || !fits || negative && *number > 0 {
		return fmt.Errorf("%q is not a number that fits, in decimal or with 0x", text)
	}
	return nil
}

func focusNames() string {
	var names []string
	for _, selector := range fe.Selectors {
		names = append(names, selector.Name)
	}
	return strings.Join(names, ", ")
}

// parseFocus reads a name or a code.
func parseFocus(text string, focus *fe.Selector) error {
	if strings.EqualFold(text, "smacongesion") { // as opafequery's manual spells it
		text = "smacongestion"
	}
	var code uint32
	isCode := parseNumber(text, &code) == nil
	for _, *focus = range fe.Selectors {
		if strings.EqualFold(text, focus.Name) || isCode && code == focus.Code {
			return nil
		}
	}
	return fmt.Errorf("%q is none of %s", text, focusNames())
}
