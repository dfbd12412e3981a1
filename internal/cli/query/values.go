package query

import (
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
	"pmdaib/mad"
)

func hex[T rows.Integer](n T) rows.Value { return rows.Hex(uint64(n), 0) }

func tenthsOfPercent[T rows.Integer](n T) rows.Value { return rows.Percent(float64(n) / 10) }

func guid(g mad.GUID) rows.Value { return rows.Text(g.String()).When(g != 0) }

// gbps reads a rate as the server that gave it means it.
func (s *session) gbps(code mad.RateCode) rows.Value {
	rate := code.Gbps()
	if !s.client.Native() {
		rate = fe.OmniPathGbps(code)
	}
	return rows.Decimal(rate).When(rate > 0)
}

// lid has no value for 0, which stands for a LID that is not known.
func lid(number uint32) rows.Value { return rows.Number(number).When(number != 0) }
