package diagnose

import (
	"slices"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// verdictTime is how long NVIDIA has a link run before its BER is judged.
	verdictTime = 125 * time.Minute
	// spansInVerdict bounds the memory of a cable, however often it is read.
	spansInVerdict = 5
)

// berLimits is a row of NVIDIA's table in its InfiniBand Cluster Bring-up Procedure.
type berLimits struct{ normal, warning, critical float64 }

var (
	// uncorrectedLimits is for errors that nothing mends, and resentLimits for those that the link sends again.
	uncorrectedLimits = berLimits{1e-15, 5e-15, 1e-14}
	resentLimits      = berLimits{1e-12, 5e-12, 1e-11}
)

// hasLimits is false for the codes of EDR and before, for which NVIDIA gives none.
func hasLimits(fec mad.FEC) bool { return fec.Corrects() > 0 && fec != mad.FECRS528 }

// rawRises says when a raw BER, which has no published limit, is getting worse: once it
// is so many times that of its best day. The nearer it is to what FEC can mend, the less it takes.
var rawRises = []struct{ above, times float64 }{{1e-6, 100}, {1e-5, 10}}

// rawMended is by how many times such a BER must fall again for the finding to end.
const rawMended = 2

func spanOf(length time.Duration, from, to *snapshot.BitCounts) finding.BitSpan {
	rise := func(from, to uint64) float32 { return float32(to - min(from, to)) }
	span := finding.BitSpan{
		Seconds: float32(length.Seconds()), Bits: rise(from.Received, to.Received), Raw: rise(from.Raw(), to.Raw()), Symbol: rise(from.Symbol, to.Symbol),
	}
	if from.Effective.Known && to.Effective.Known {
		span.Effective = rise(from.Effective.Value, to.Effective.Value)
	}
	return span
}

func spanBetween(before, now *snapshot.PortDiagnostics) finding.BitSpan {
	return spanOf(now.At.Sub(before.At), &before.Errors.Total, &now.Errors.Total)
}

func oldSpan(errors *snapshot.BitErrors) finding.BitSpan {
	span := spanOf(errors.Age, &snapshot.BitCounts{Effective: snapshot.Some[uint64](0)}, &errors.SinceClear)
	span.Old = true
	return span
}

func joinSpans(a, b finding.BitSpan) finding.BitSpan {
	return finding.BitSpan{
		Seconds: a.Seconds + b.Seconds, Bits: a.Bits + b.Bits,
		Raw: a.Raw + b.Raw, Effective: a.Effective + b.Effective, Symbol: a.Symbol + b.Symbol, Old: a.Old || b.Old,
	}
}

func (e *cableEnd) addErrors(span finding.BitSpan) {
	if span.Bits == 0 || span.Seconds <= 0 {
		return
	}
	e.Today.Bits, e.Today.RawErrors = e.Today.Bits+float64(span.Bits), e.Today.RawErrors+float64(span.Raw)
	if last := len(e.Spans) - 1; last >= 0 && !e.Spans[last].Old && float64(e.Spans[last].Seconds) < verdictTime.Seconds()/spansInVerdict {
		e.Spans[last] = joinSpans(e.Spans[last], span)
	} else {
		e.Spans = append(e.Spans, span)
	}
	covered := 0.0
	for i, span := range slices.Backward(e.Spans) {
		covered += float64(span.Seconds)
		if covered >= verdictTime.Seconds() {
			e.Spans = slices.Delete(e.Spans, 0, i)
			break
		}
	}
}

// ratio is a BER, and the span that shows it.
type ratio struct {
	finding.BitSpan
	errors float64
	// proven is the least that the ratio can be over a whole verdictTime. A few
	// errors in a few bits thus prove nothing, and very many need no waiting for.
	proven float64
}

// worstRatio tries each span that ends now, so that a long clean past does not
// hide what has just begun. It stops at the first that proves enough.
func (e *cableEnd) worstRatio(count func(finding.BitSpan) float32, enough float64) (worst ratio) {
	var sum finding.BitSpan
	for _, span := range slices.Backward(e.Spans) {
		if span.Old && worst.proven > enough {
			break
		}
		sum = joinSpans(sum, span)
		errors := float64(count(sum))
		if proven := errors / float64(sum.Bits) * min(1, float64(sum.Seconds)/verdictTime.Seconds()); proven > worst.proven {
			worst = ratio{sum, errors, proven}
		}
	}
	return worst
}

func (r ratio) figure(name, what, where, comparison string, args ...any) finding.Figure {
	period := "in " + finding.Span(time.Duration(r.Seconds*float32(time.Second)))
	if r.Old {
		period += ", which includes errors from before the counters were first read"
	}
	value := r.errors / float64(r.Bits)
	return figure(name, value, "the %s BER at %s is %.1e %s; "+comparison, append([]any{what, where, value, period}, args...)...)
}

// judgeErrors returns the faults that the last hours' bit errors show.
func (e *cableEnd) judgeErrors() (faults []fault) {
	effective := uncorrectedLimits
	if e.FEC.HasPLR() {
		effective = resentLimits
	}
	for _, row := range []struct {
		what   string
		limits berLimits
		count  func(finding.BitSpan) float32
	}{
		{"symbol", uncorrectedLimits, func(s finding.BitSpan) float32 { return s.Symbol }},
		{"effective", effective, func(s finding.BitSpan) float32 { return s.Effective }},
	} {
		least := row.limits.warning
		if e.had(finding.BER) {
			least = row.limits.normal
		}
		worst, trouble := e.worstRatio(row.count, least), &highBER
		switch {
		case !hasLimits(e.FEC) || worst.proven <= least:
			continue
		case worst.Old:
			trouble = &oldBER
		case worst.proven > row.limits.critical:
			trouble = &veryHighBER
		}
		faults = append(faults, fault{trouble: trouble, figure: worst.figure(row.what+"_ber", row.what, e.Where,
			"with FEC %v, NVIDIA takes %.0e as normal and warns at %.0e", e.FEC, row.limits.normal, row.limits.warning)})
	}
	return append(faults, e.judgeRawTrend()...)
}

// bestRawDay returns the last day with the lowest raw BER, or none.
func (e *cableEnd) bestRawDay() (best finding.CableDay) {
	for _, day := range e.Days {
		if day.RawBER > 0 && (best.RawBER == 0 || day.RawBER <= best.RawBER) {
			best = day
		}
	}
	return best
}

func (e *cableEnd) judgeRawTrend() []fault {
	best := e.bestRawDay()
	worst, ease := e.worstRatio(func(s finding.BitSpan) float32 { return s.Raw }, 0), 1.0
	if e.had(finding.BER) {
		ease = rawMended
	}
	for _, rise := range rawRises {
		if best.RawBER > 0 && worst.proven*ease >= max(rise.above, rise.times*float64(best.RawBER)) {
			return []fault{{trouble: &risingBER, figure: worst.figure("raw_ber", "raw", e.Where, "it was %.1e on %s", best.RawBER, dateOf(startOf(best)))}}
		}
	}
	return nil
}
