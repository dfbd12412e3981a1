package period

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPeriods(t *testing.T) {
	zone := time.FixedZone("CET", 3600)
	now := time.Date(2027, 1, 2, 2, 30, 0, 0, zone)
	for given, want := range map[[2]string][2]string{
		{"", ""}:                           {"", ""},
		{"10m", ""}:                        {"01-02 02:20:00", ""},
		{"-7D", "now"}:                     {"12-26 02:30:00", "01-02 02:30:00"},
		{"02:10", "03:00"}:                 {"01-02 02:10:00", "01-02 03:00:00"},
		{"03:00", "03:10:30"}:              {"01-01 03:00:00", "01-01 03:10:30"},
		{"23:50", "0:10"}:                  {"01-01 23:50:00", "01-02 00:10:00"},
		{"2026-12-29 02:10", "03:00"}:      {"12-29 02:10:00", "12-29 03:00:00"},
		{"2026-12-29t02:10", "2026-12-30"}: {"12-29 02:10:00", "12-30 00:00:00"},
		{"2026-12-29T01:10:00Z", "1h"}:     {"12-29 02:10:00", "01-02 01:30:00"},
		{"2026-12-29 02:10:00 CET", ""}:    {"12-29 02:10:00", ""},
		{"2026-12-29 01:10:00 UTC", ""}:    {"12-29 02:10:00", ""},
		{"@1798761600", ""}:                {"01-01 01:00:00", ""},
		{"", "02:00"}:                      {"01-01 01:00:00", "01-02 02:00:00"},
	} {
		since, until, err := Parse(given[0], given[1], now)
		require.NoError(t, err, given)
		var got [2]string
		for i, at := range []time.Time{since, until} {
			if !at.IsZero() {
				got[i] = at.In(zone).Format("01-02 15:04:05")
			}
		}
		assert.Equal(t, want, got, given)
	}
	for given, cause := range map[[2]string]string{
		{"10", ""}: "want a time back", {"1h", "soon"}: "want a time back", {"1h", "2h"}: "before --since", {"2028-01-01", ""}: "in the future",
		{"2026-12-29 02:10:00 PST", ""}: "not this host's time zone", {"2026-12-29 02:10:00 +03", ""}: "not this host's time zone",
	} {
		_, _, err := Parse(given[0], given[1], now)
		assert.ErrorContains(t, err, cause, given)
	}
}
