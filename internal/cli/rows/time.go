package rows

import "time"

// TimeLayout is how a person sees a time. --since and --until take it back.
const TimeLayout = "2006-01-02 15:04:05 MST"

// Time is a time in the local zone, to the second. It has [TimeLayout] in text, and RFC 3339 in JSON and CSV.
func Time(at time.Time) Value { return Value{kind: timeKind, text: at.Local().Format(time.RFC3339)} }

func (v Value) timeText() string {
	at, err := time.Parse(time.RFC3339, v.text)
	if err != nil { // The year has over four digits.
		return v.text
	}
	return at.Local().Format(TimeLayout)
}
