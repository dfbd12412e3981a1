package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/finding"
)

func thresholdSettings() (rows []*Setting) {
	for symptom, row := range finding.Symptoms {
		rows = append(rows, &Setting{
			Key: "max_" + row.Name, Value: "COUNT/DURATION", Default: row.Default,
			help: fmt.Sprintf("The most %s at one port that make no %s finding.", row.Noun, row.Kind),
			set: func(p *parser, values []string) error {
				rate, err := parseRate(scalar(values))
				if err == nil {
					p.config.Thresholds[symptom] = rate
				}
				return err
			},
		})
	}
	return append(rows, &Setting{
		Key: "max_stall", Value: "PERCENT", Default: "20%",
		help: "The most of its time for which a port is stalled that makes no congestion finding, from 1% to 100%.",
		set:  setMaxStall,
	})
}

// setMaxStall wants the sign, since 1 could mean either end of the range.
func setMaxStall(p *parser, values []string) error {
	text := scalar(values)
	number, signed := strings.CutSuffix(strings.ReplaceAll(text, " ", ""), "%")
	percent, err := strconv.ParseFloat(number, 64)
	if inRange := percent >= 1 && percent <= 100; err != nil || !signed || !inRange {
		return fmt.Errorf("%.64q: want a percentage from 1%% to 100%%, such as 20%%", text)
	}
	p.config.MaxStall = percent / 100
	return nil
}

// parseRate takes 10/1m, and 10/m for the same.
func parseRate(text string) (finding.Rate, error) {
	number, span, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	if len(span) == 1 {
		span = "1" + span
	}
	count, countErr := strconv.ParseUint(number, 10, 48)
	period, periodErr := ParseDuration(span)
	if countErr != nil || periodErr != nil || period < time.Second || period > day {
		return finding.Rate{}, fmt.Errorf("%.64q: want a whole number and a time from 1s to 1d, such as 10/1m", text)
	}
	return finding.Rate{Count: count, Period: period}, nil
}
