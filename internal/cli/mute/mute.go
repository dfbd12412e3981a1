// Package mute is `pmdaib mute`: it makes, lists and ends a collector's mutes.
package mute

import (
	"context"
	"io"
	"strings"
	"time"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/health"
)

// Request is what to ask. Without targets, it lists the mutes.
type Request = health.MuteRequest

// Run prints the mutes that the request has made, ended or listed.
func Run(ctx context.Context, collector *fe.Client, request Request, asJSON bool, out io.Writer) error {
	reply, err := health.AskToMute(ctx, collector, request)
	if err != nil {
		return err
	}
	var document rows.Document
	table := document.Table("mutes", "number", "targets", "since", "until", "reason")
	for _, m := range reply.Mutes {
		if request.End {
			m.Until = time.Now()
		}
		targets := rows.List(m.Targets, rows.Text)
		if !asJSON {
			targets = rows.Text(strings.Join(m.Targets, ", "))
		}
		table.Add(rows.Number(m.Number), targets, rows.Time(m.Since), rows.Time(m.Until), rows.Text(m.Reason))
	}
	if asJSON {
		return document.WriteJSON(out)
	}
	return document.WriteText(out)
}
