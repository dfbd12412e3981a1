package rows

import (
	"math"
	"strconv"
)

// Ratio is a very small number, with an exponent and three digits, or 0.
func Ratio(n float64) Value {
	if n == 0 {
		return Number(0)
	}
	return Value{kind: numberKind, text: strconv.FormatFloat(n, 'e', 2, 64)}.When(!math.IsNaN(n) && !math.IsInf(n, 0))
}
