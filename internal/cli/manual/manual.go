// Package manual writes the manual page, taking the commands from their
// definitions and the settings from their table so that it cannot fall behind.
package manual

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pmdaib/internal/config"
)

//go:embed pmdaib.1.in
var skeleton string

// Page returns the manual page of a root command, in roff.
func Page(root *cobra.Command) string {
	var options, commands, settings strings.Builder
	writeFlags(&options, root)
	writeCommands(&commands, root)
	for _, setting := range config.Settings() {
		writeEntry(&settings, setting.Form(), setting.Description(), setting.Default)
	}
	return strings.NewReplacer(
		"@VERSION@", root.Version,
		"@OPTIONS@\n", options.String(),
		"@COMMANDS@\n", commands.String(),
		"@SETTINGS@\n", settings.String(),
	).Replace(skeleton)
}

func writeCommands(out *strings.Builder, parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if !command.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(out, ".SS\n%s\n", escape(command.UseLine()))
		if command.Name() == "completion" {
			out.WriteString("Print a completion script for the shell given: bash, fish, powershell or zsh.\n")
			continue
		}
		text := command.Long
		if text == "" {
			text = command.Short + "."
		}
		writeParagraphs(out, text+"\n\n"+command.Example)
		writeFlags(out, command)
		writeCommands(out, command)
	}
}

// writeParagraphs fills prose, and keeps the layout of anything indented.
func writeParagraphs(out *strings.Builder, text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		paragraph = strings.Trim(paragraph, "\n")
		switch {
		case paragraph == "":
		case strings.Contains("\n"+paragraph, "\n "), strings.Contains(paragraph, "\t"):
			fmt.Fprintf(out, ".PP\n.EX\n%s\n.EE\n", escape(paragraph))
		default:
			fmt.Fprintf(out, ".PP\n%s\n", escape(paragraph))
		}
	}
}

func writeFlags(out *strings.Builder, command *cobra.Command) {
	command.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		term := strings.TrimSpace("--" + flag.Name + " " + value)
		if flag.Shorthand != "" {
			term = "-" + flag.Shorthand + ", " + term
		}
		switch flag.DefValue {
		case "false", "0", "0s", "[]":
			writeEntry(out, term, usage, "")
		default:
			writeEntry(out, term, usage, flag.DefValue)
		}
	})
}

func writeEntry(out *strings.Builder, term, text, defaultValue string) {
	if defaultValue != "" {
		text = fmt.Sprintf("%s (default %s)", text, defaultValue)
	}
	fmt.Fprintf(out, ".TP\n\\fB%s\\fR\n%s\n", escape(term), escape(text))
}

// escape makes roff print text as it is.
func escape(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n.", "\n\\&.").Replace(text)
}
