package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/text/safetext"
	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

const (
	maxProblems = 100
	maxPortName = 127 // what the stock agent can hold
	maxFabrics  = 64
	maxPort     = 254
)

var errFabricForm = errors.New("want fabric via DEV:PORT")

type parser struct {
	file     *textfile.File
	config   *Config
	problems []error
	unlisted int // problems past maxProblems

	line      int
	portLines map[string]int        // by port name
	assigned  map[string]assignment // by key
	broken    []*Setting            // those whose fail-safe applies
}

type assignment struct {
	line   int
	values []string
}

func newParser(file *textfile.File) *parser {
	p := &parser{file: file, config: &Config{}, portLines: map[string]int{}, assigned: map[string]assignment{}}
	for _, setting := range settings() {
		if setting.Default == "" {
			continue
		}
		if err := setting.set(p, []string{setting.Default}); err != nil {
			panic(fmt.Sprintf("default of %s: %v", setting.Key, err))
		}
	}
	return p
}

func (p *parser) parse() {
	for number, text := range p.file.Lines() {
		p.line = number
		p.report(number, p.parseLine(text))
	}
	// Fail-safes come last so that no later line undoes them.
	for _, setting := range p.broken {
		setting.failSafe(p.config)
	}
	p.checkListener()
	if p.unlisted > 0 {
		p.problems = append(p.problems, p.file.Errorf(0, "%d more problems", p.unlisted))
	}
}

func (p *parser) report(line int, cause error) {
	switch {
	case cause == nil:
	case len(p.problems) == maxProblems:
		p.unlisted++
	default:
		p.problems = append(p.problems, &textfile.Error{File: p.file.Name, Line: line, Cause: cause})
	}
}

func (p *parser) parseLine(text string) error {
	words, err := splitWords(text, false)
	is := func(i int, keyword string) bool { return i < len(words) && strings.EqualFold(words[i], keyword) }
	equals := strings.IndexAny(text, "=#")
	switch {
	case err == nil && is(3, "via") && !slices.Contains(words[:3], "="):
		return p.parsePort(words) // a port's name may be a keyword, or hold "="
	case equals >= 0 && text[equals] == '=':
		return p.parseSetting(text[:equals], text[equals+1:])
	case len(words) == 0:
		return err
	case is(0, "fabric"):
		return p.parseFabric(words)
	}
	// A short line that starts with a setting's name has probably lost its "=". A longer one is prose.
	if setting, exact := findSetting(strings.TrimSuffix(words[0], ":")); exact || setting != nil && len(words) <= 2 {
		return p.failed(setting, fmt.Errorf("want %s", setting.Form()))
	}
	if err != nil {
		return err
	}
	return errors.New("want NAME GUID PORT via DEV:PORT, fabric via DEV:PORT, or KEY = VALUE")
}

func (p *parser) parsePort(words []string) error {
	if len(words) != 5 {
		return errors.New("want NAME GUID PORT via DEV:PORT, with nothing after it")
	}
	name := words[0]
	if !isPlainName(name, maxPortName) || strings.Contains(name, " ") {
		return fmt.Errorf("port name %.64q: want 1 to %d bytes of printable text without spaces", name, maxPortName)
	}
	if line, taken := p.portLines[name]; taken {
		return fmt.Errorf("port name %q is already used on line %d", name, line)
	}
	guid, err := parseGUID(words[1])
	if err != nil {
		return err
	}
	number, err := parsePortNumber(words[2])
	if err != nil {
		return err
	}
	via, err := parseVia(words[4])
	if err != nil {
		return err
	}
	p.portLines[name] = p.line
	p.config.Ports = append(p.config.Ports, Port{Name: name, GUID: guid, Number: number, Via: via, Line: p.line})
	return nil
}

func (p *parser) parseFabric(words []string) error {
	if len(words) != 3 || !strings.EqualFold(words[1], "via") {
		return errFabricForm
	}
	via, err := parseVia(words[2])
	switch {
	case err != nil:
		return err
	case slices.Contains(p.config.Fabrics, via):
		return fmt.Errorf("fabric via %s is listed twice", via)
	case len(p.config.Fabrics) == maxFabrics:
		return fmt.Errorf("too many fabrics: the limit is %d", maxFabrics)
	}
	p.config.Fabrics = append(p.config.Fabrics, via)
	return nil
}

func (p *parser) parseSetting(left, right string) error {
	names, err := splitWords(left, false)
	if err != nil || len(names) == 0 {
		return errors.New("want KEY = VALUE")
	}
	setting, exact := findSetting(names[0])
	switch {
	case strings.EqualFold(names[0], "fabric"):
		return errFabricForm
	case setting == nil:
		return fmt.Errorf("unknown setting %.64q", names[0])
	case !exact:
		return p.failed(setting, fmt.Errorf("unknown setting %q: did you mean %s?", names[0], setting.Key))
	}
	if err := p.assign(setting, names[1:], right); err != nil {
		return p.failed(setting, fmt.Errorf("%s: %w", setting.Key, err))
	}
	return nil
}

func (p *parser) assign(setting *Setting, names []string, right string) error {
	values, err := splitWords(right, setting.list)
	if err != nil {
		return err
	}
	if len(values) == 0 || len(names) != len(strings.Fields(setting.named)) {
		return fmt.Errorf("want %s", setting.Form())
	}
	if first, again := p.assigned[setting.Key]; again && !setting.repeats {
		if !slices.Equal(first.values, values) {
			return fmt.Errorf("already set to another value on line %d", first.line)
		}
		return nil
	}
	if err := setting.set(p, append(names, values...)); err != nil {
		return err
	}
	p.assigned[setting.Key] = assignment{p.line, values}
	return nil
}

// failed records a bad line that was meant for a setting. The line may have been
// there to turn off a risky default, so such a setting gets its fail-safe value.
func (p *parser) failed(setting *Setting, cause error) error {
	if setting.failSafe == nil {
		return cause
	}
	if !slices.Contains(p.broken, setting) {
		p.broken = append(p.broken, setting)
	}
	return fmt.Errorf("%w (%s until this is fixed)", cause, setting.failSafeEffect)
}

func parseVia(text string) (Via, error) {
	device, port, found := strings.Cut(text, ":")
	if !found || !isPlainName(device, 63) || strings.ContainsAny(device, "/ ") {
		return Via{}, fmt.Errorf("via %.64q: want DEV:PORT, such as mlx5_0:1", text)
	}
	number, err := parsePortNumber(port)
	return Via{Device: deviceName(device), Port: number}, err
}

// deviceName lowers the case of a name that a driver gives, such as MLX5_0. Other
// names are left alone, since udev gives some that hold capitals.
func deviceName(typed string) string {
	for _, driver := range []string{"MLX4_", "MLX5_", "MTHCA", "QIB", "IBSIM"} {
		if strings.HasPrefix(typed, driver) {
			return strings.ToLower(typed)
		}
	}
	return typed
}

func parsePortNumber(text string) (uint8, error) {
	number, err := strconv.ParseUint(text, 10, 8)
	if err != nil || number > maxPort {
		return 0, fmt.Errorf("port %.64q: want a number from 0 to %d", text, maxPort)
	}
	return uint8(number), nil
}

func parseGUID(text string) (mad.GUID, error) {
	guid, err := mad.ParseGUID(text)
	if err != nil || guid == 0 {
		return 0, fmt.Errorf("GUID %.64q: want up to 16 hexadecimal digits, not all zero", text)
	}
	return guid, nil
}

func isPlainName(name string, maxLength int) bool {
	return name != "" && len(name) <= maxLength && safetext.Terminal(name) == name
}
