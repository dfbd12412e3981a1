// Package period reads the times that --since and --until give.
package period

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/config"
)

var (
	dateLayouts  = []string{time.RFC3339, "2006-01-02 15:04:05", "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", "2006-01-02"}
	clockLayouts = []string{"15:04:05", "15:04"}
)

// Parse reads --since and --until, of which either may be "". Without
// both, since is zero. A time of day is its last occurrence, but for --until it
// is the first after --since.
func Parse(sinceText, untilText string, now time.Time) (since, until time.Time, err error) {
	if sinceText != "" {
		since, err = parseTime(sinceText, now, now)
	}
	if err != nil || untilText == "" {
		return since, until, checkOrder(since, now, err)
	}
	latest := now
	if since.IsZero() {
		since = time.Unix(0, 0)
	} else {
		latest = since.AddDate(0, 0, 1).Add(-time.Nanosecond)
	}
	until, err = parseTime(untilText, now, latest)
	if err == nil && until.Before(since) {
		err = errors.New("--until is before --since")
	}
	return since, until, checkOrder(since, now, err)
}

func checkOrder(since, now time.Time, err error) error {
	if err == nil && since.After(now) {
		return errors.New("--since is in the future")
	}
	return err
}

// parseTime gives a time of day the last date on which it is not after latest.
func parseTime(text string, now, latest time.Time) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if text == "NOW" {
		return now, nil
	}
	if back, err := config.ParseDuration(strings.ToLower(strings.TrimPrefix(text, "-"))); err == nil && back >= 0 {
		return now.Add(-back), nil
	}
	if seconds, err := strconv.ParseUint(strings.TrimPrefix(text, "@"), 10, 34); err == nil && len(text) >= len("1000000000") {
		return time.Unix(int64(seconds), 0), nil
	}
	if at, err := time.ParseInLocation(rows.TimeLayout, text, now.Location()); err == nil {
		// Package time takes the clock of any zone that it does not know for that of UTC.
		if zone, _ := at.Zone(); at.Location() != now.Location() && zone != "UTC" && zone != "GMT" {
			return time.Time{}, fmt.Errorf("%.64q: %s is not this host's time zone; give its offset, as in 2027-01-02T02:10:00+01:00", text, zone)
		}
		return at, nil
	}
	for _, layout := range dateLayouts {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range clockLayouts {
		if clock, err := time.Parse(layout, text); err == nil {
			year, month, day := latest.In(now.Location()).Date()
			at := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if at.After(latest) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.64q: want a time back such as 10m or 7d, a time of day such as 02:10, or a date such as \"2027-01-02 02:10\"", text)
}
