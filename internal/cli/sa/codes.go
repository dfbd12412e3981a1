package sa

import (
	"strconv"
	"strings"

	"pmdaib/internal/serve/fe"
	"pmdaib/mad"
)

// Each function here names the codes of one kind of field, and returns "" for
// a code that it does not know.

func oneOf(names ...string) func(uint64) string {
	return func(code uint64) string {
		if code >= uint64(len(names)) {
			return ""
		}
		return names[code]
	}
}

// anyOf names the bits of a set, lowest first.
func anyOf(names ...string) func(uint64) string {
	return func(code uint64) string {
		if code>>len(names) != 0 {
			return ""
		}
		var members []string
		for bit, name := range names {
			if code>>bit&1 != 0 {
				members = append(members, name)
			}
		}
		return strings.Join(members, ",")
	}
}

// nameIn uses the names that package mad gives to a type's codes.
func nameIn[Code interface {
	~uint8
	String() string
}](code uint64) string {
	if name := Code(code).String(); name != Code(0).String() {
		return name
	}
	return ""
}

func widths(code uint64) string { return anyOf("1x", "4x", "8x", "12x", "2x")(code) }
func speeds(code uint64) string { return anyOf("SDR", "DDR", "QDR")(code) }

func extendedSpeeds(code uint64) string {
	const switchedOff = 30
	if code == switchedOff {
		return "none"
	}
	return anyOf("FDR", "EDR", "HDR", "NDR")(code)
}

func virtualLanes(code uint64) string {
	return oneOf("", "VL0", "VL0-1", "VL0-3", "VL0-7", "VL0-14")(code)
}

func managerState(code uint64) string {
	return oneOf("Inactive", "Discovering", "Standby", "Master")(code)
}

func selector(code uint64) string { return oneOf("above", "below", "exactly", "best")(code) }

func (d dialect) mtu(code uint64) string {
	if larger := oneOf([]string{6: "8192", 7: "10240"}...)(code); larger != "" && d != infiniBand {
		return larger
	}
	if bytes := mad.MTUBytes(code); bytes != 0 {
		return strconv.Itoa(bytes)
	}
	return ""
}

// rate names the rate of a path or a multicast group, in Gb/s.
func (d dialect) rate(code uint64) string {
	gbps := mad.RateCode(code).Gbps()
	if d != infiniBand {
		gbps = fe.OmniPathGbps(mad.RateCode(code))
	}
	if gbps > 0 {
		return strconv.FormatFloat(gbps, 'f', -1, 64)
	}
	return ""
}
