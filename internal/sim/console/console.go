// Package console drives a simulated fabric with typed commands.
package console

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"pmdaib/internal/sim"
	"pmdaib/internal/text/safetext"
)

// ErrQuit is what Run and Do return for the quit command.
var ErrQuit = errors.New("quit")

// Run obeys one command a line until the input ends. It answers each with its
// output and then a line that is "ok" or starts with "error:".
func Run(fabric *sim.Fabric, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if line == "" || line[0] == '#' {
			continue
		}
		switch err := Do(fabric, line, out); {
		case errors.Is(err, ErrQuit):
			return err
		case err != nil:
			fmt.Fprintln(out, "error:", safetext.Terminal(err.Error()))
		default:
			fmt.Fprintln(out, "ok")
		}
	}
	return lines.Err()
}

// Do obeys one command. One that is refused changes nothing.
func Do(fabric *sim.Fabric, line string, out io.Writer) error {
	words, err := split(line)
	if err != nil || len(words) == 0 {
		return err
	}
	for _, command := range commands() {
		if name, _, _ := strings.Cut(command.usage, " "); !strings.EqualFold(name, words[0]) {
			continue
		}
		args := &arguments{fabric: fabric, out: out, words: words[1:]}
		action := command.parse(args)
		if len(args.words) > 0 {
			args.fail(fmt.Errorf("unexpected %q", args.words[0]))
		}
		if args.err != nil {
			return fmt.Errorf("%w; usage: %s", args.err, command.usage)
		}
		action()
		return args.err
	}
	return fmt.Errorf("no command is called %q; try help", words[0])
}

// split breaks a line at blanks, except between double quotes.
func split(line string) ([]string, error) {
	quoted := false
	words := strings.FieldsFunc(line, func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && (r == ' ' || r == '\t')
	})
	if strings.Count(line, `"`)%2 != 0 {
		return nil, errors.New("a quote is not closed")
	}
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, `"`, "")
	}
	return words, nil
}

// Help lists the commands.
func Help(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, command := range commands() {
		fmt.Fprintf(table, "  %s\t%s\n", command.usage, command.summary)
	}
	_ = table.Flush()
}

func showNodes(fabric *sim.Fabric, out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, node := range fabric.Nodes() {
		fmt.Fprintf(table, "%v\t%v\t%s\t%s\n", node.GUID, node.Type, node.Model().Name, safetext.Terminal(node.Name()))
	}
	_ = table.Flush()
}

func showPorts(node *sim.Node, out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for number := 1; number <= node.PortCount(); number++ {
		port := node.Port(number)
		info := port.PortInfo()
		fmt.Fprintf(table, "%d\tLID %d\t%v", number, port.LID(), info.State())
		if link, peer := port.Link(), port.Peer(); link.Known() && peer != nil {
			fmt.Fprintf(table, "\t%v\tsends %.0f%%\tto %s", link, 100*port.Traffic()/link.BytesPerSecond(), safetext.Terminal(peer.String()))
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush()
}

func showStats(stats sim.Stats, out io.Writer) {
	fmt.Fprintf(out, "%d SMPs, at most %d in flight\n", stats.SMPs, stats.MostSMPs)
	fmt.Fprintf(out, "%d counter queries, at most %d in flight and %d to one node\n", stats.CounterQueries, stats.MostCounterQueries, stats.MostToOneNode)
	fmt.Fprintf(out, "%d SA queries\n%d Sets\n", stats.SAQueries, stats.Sets)
}
