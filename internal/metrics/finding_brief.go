package metrics

import "github.com/performancecopilot/speed/v4"

// A brief finding has an instance domain of its own, so that the others still hold only what is open.

func briefDomain() instanceDomain {
	return domainOfFindings(briefInDom, (*View).briefFindings,
		"Findings that have ended within 5 minutes of opening, and so may have fallen between two samples\n"+
			"Each is named as it was while open, and is listed for the rest of those 5 minutes. Muted ones are left out. At most 1000 are listed for a fabric.")
}

func briefMetrics() []metric {
	row := func(leaf string, item uint32, help string, get func(*fetch, listedFinding) value) metric {
		return metricOfFindings(briefInDom, (*View).briefFindings, "brief."+leaf, item, instant(speed.Uint32Type, nil), help, get)
	}
	news := row("news", 31, "The severity if this client has not been told of the finding, and else 0\n"+
		"What finding.news has told a client while the finding was open is not told again.",
		func(f *fetch, l listedFinding) value { return number(f.briefNews[l.instance]) })
	news.arm = func(f *fetch) {
		if f.briefNews == nil {
			f.briefNews = f.tellOf(briefInDom, f.briefFindings())
		}
	}
	return []metric{
		row("severity", 30, "How bad a brief finding was: 1 for a warning, and 2 if it was critical",
			func(_ *fetch, l listedFinding) value { return number(l.Severity) }),
		news,
	}
}
