package console

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// Limits that keep the simulator's arithmetic from overflowing.
const (
	maxRate  = 1e11
	maxDelay = time.Hour
)

// arguments reads a command's words in order, and remembers its first error.
type arguments struct {
	fabric *sim.Fabric
	out    io.Writer
	words  []string
	err    error
}

func (a *arguments) fail(err error) { a.err = cmp.Or(a.err, err) }

// check fails with a message unless ok.
func (a *arguments) check(ok bool, message string) {
	if !ok {
		a.fail(errors.New(message))
	}
}

func (a *arguments) more() bool { return len(a.words) > 0 }

func (a *arguments) word() (word string) {
	a.check(a.more(), "an argument is missing")
	if a.more() {
		word, a.words = a.words[0], a.words[1:]
	}
	return word
}

func next[T any](a *arguments, parse func(string) (T, error)) T {
	value, err := parse(a.word())
	a.fail(err)
	return value
}

func (a *arguments) node() *sim.Node { return next(a, a.fabric.FindNode) }
func (a *arguments) port() *sim.Port { return next(a, a.fabric.FindPort) }

// nodes reads one node, or "all".
func (a *arguments) nodes() []*sim.Node {
	if a.more() && strings.EqualFold(a.words[0], "all") {
		a.word()
		return a.fabric.Nodes()
	}
	return []*sim.Node{a.node()}
}

// socket reads a port that takes a cable.
func (a *arguments) socket() *sim.Port {
	port := a.port()
	a.check(port == nil || port.Number != 0, "name one of the switch's ports, as NODE:NUMBER")
	return port
}

// choice returns the position of the word among the choices.
func (a *arguments) choice(choices ...string) int {
	word := a.word()
	index := slices.Index(choices, strings.ToLower(word))
	a.check(index >= 0, fmt.Sprintf("%q is none of %s", word, strings.Join(choices, ", ")))
	return max(index, 0)
}

func (a *arguments) integer(bits int) uint64 {
	word := a.word()
	digits, hexadecimal := strings.CutPrefix(strings.ToLower(word), "0x")
	base := 10
	if hexadecimal {
		base = 16
	}
	value, err := strconv.ParseUint(digits, base, bits)
	a.check(err == nil, fmt.Sprintf("%q is not a whole number of at most %d bits", word, bits))
	return value
}

func (a *arguments) between(least, most float64) float64 {
	word := a.word()
	value, err := strconv.ParseFloat(word, 64)
	a.check(err == nil && value >= least && value <= most, fmt.Sprintf("%q is not a number from %g to %g", word, least, most))
	return value
}

// counter reads a counter's name as perfquery prints it.
func (a *arguments) counter() (*mad.Layout, int) {
	word := a.word()
	for _, layout := range slices.Backward(sim.Layouts()) {
		if index := slices.IndexFunc(layout.Fields, func(f mad.CounterField) bool { return strings.EqualFold(f.Name, word) }); index >= 0 {
			return layout, index
		}
	}
	a.fail(fmt.Errorf("no counter is called %q; use perfquery's names, such as SymbolErrorCounter", word))
	return nil, 0
}

func parseLink(text string) (mad.Link, error) {
	width, speed, _ := strings.Cut(strings.ToLower(text), "x")
	lanes, _ := strconv.Atoi(width)
	link := mad.Link{Width: mad.WidthOf(lanes), Speed: mad.ParseSpeed(speed)}
	if !link.Known() {
		return link, fmt.Errorf("%q is not a width and speed, such as 4xHDR", text)
	}
	return link, nil
}

// ParsePercent returns a percentage as a fraction. It insists on the sign,
// without which 0.5 might mean either.
func ParsePercent(text string) (float64, error) {
	digits, signed := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(digits, 64)
	if inRange := value >= 0 && value <= 100; err != nil || !inRange || !signed && value != 0 {
		return 0, fmt.Errorf("%q is not a percentage from 0%% to 100%%, with its sign", text)
	}
	return value / 100, nil
}

// ParseDelay reads a time such as 200us.
func ParseDelay(text string) (time.Duration, error) {
	delay, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || delay < 0 || delay > maxDelay {
		return 0, fmt.Errorf("%q is not a time of up to an hour, such as 200us or 5ms", text)
	}
	return delay, nil
}

// ModelNames lists what ParseModel takes.
func ModelNames() string {
	var names []string
	for _, model := range sim.Models() {
		names = append(names, model.Name)
	}
	return strings.Join(names, ", ")
}

// ParseModel returns the model with that name.
func ParseModel(name string) (sim.Model, error) {
	for _, model := range sim.Models() {
		if strings.EqualFold(name, model.Name) {
			return model, nil
		}
	}
	return sim.Model{}, fmt.Errorf("no model is called %q; there are %s", name, ModelNames())
}
