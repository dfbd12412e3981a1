package pcptest

import "strings"

// Metrics holds values as pminfo prints them, less the quotes of strings, by
// metric and instance name. A metric with a single value has the instance "".
// One without values has an empty map, and one that failed has only the
// instance Failed.
type Metrics map[string]map[string]string

// Failed is the instance under which Metrics holds a metric's error message.
const Failed = " error"

// ParseInfo parses the output of `pminfo -f`.
func ParseInfo(output string) Metrics {
	metrics := Metrics{}
	values := map[string]string{}
	for line := range strings.Lines(output) {
		line = strings.TrimSuffix(line, "\n")
		if value, ok := strings.CutPrefix(line, "    value "); ok {
			values[""] = unquote(value)
		} else if rest, ok := strings.CutPrefix(line, "    inst ["); ok {
			instance, value, _ := strings.Cut(rest, "] value ")
			if _, name, ok := strings.Cut(instance, ` or "`); ok {
				instance = strings.TrimSuffix(name, `"`)
			}
			values[instance] = unquote(value)
		} else if message, ok := strings.CutPrefix(line, "Error: "); ok {
			values[Failed] = message
		} else if name, message, failed := strings.Cut(line, ": "); name != "" && !strings.Contains(name, " ") {
			values = map[string]string{}
			metrics[name] = values
			if failed {
				values[Failed] = message
			}
		}
	}
	return metrics
}

func unquote(value string) string { return strings.TrimSuffix(strings.TrimPrefix(value, `"`), `"`) }
