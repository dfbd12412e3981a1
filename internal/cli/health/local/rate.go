package local

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// ParseRate returns the Gb/s in text such as 200, 4xHDR or, for four lanes, HDR.
func ParseRate(text string) (float64, error) {
	if gbps, err := strconv.ParseFloat(text, 64); err == nil && gbps > 0 && !math.IsInf(gbps, 0) {
		return gbps, nil
	}
	link := mad.Link{Width: mad.Width4x, Speed: mad.ParseSpeed(text)}
	if width, speed, found := strings.Cut(strings.ToLower(text), "x"); found && width != "" {
		lanes, _ := strconv.Atoi(width) // No width has 0 lanes.
		link = mad.Link{Width: mad.WidthOf(lanes), Speed: mad.ParseSpeed(speed)}
	}
	if !link.Known() {
		return 0, fmt.Errorf("%.32q: want Gb/s, such as 200, or a width and speed, such as 4xHDR", text)
	}
	return link.Gbps(), nil
}
