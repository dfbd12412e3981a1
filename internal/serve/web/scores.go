package web

import (
	"math"
	"strconv"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// worstLinks is the length of each list of them.
const worstLinks = 25

func value(score *analysis.Score, measure analysis.Measure) int32 {
	if value, known := score.Value(measure); known {
		return int32(min(value, math.MaxInt32))
	}
	return None
}

func tenthsOfPercent(share float64) int32 { return int32(math.Round(1000 * share)) }

func (c *capture) addScores() error {
	scores, err := c.image.Scores()
	if err != nil {
		return err
	}
	for node, guid := range c.Nodes.GUID {
		for number := range c.Nodes.Ports[node] {
			if index := c.firstPort[node] + number; c.Ports.Marks[index] != 0 {
				place := fabric.Place{Node: guid, Port: uint8(number + 1)}
				c.addScore(index, place, new(scores.Of(guid, place.Port)))
			}
		}
	}
	return nil
}

func (c *capture) addScore(index int32, place fabric.Place, score *analysis.Score) {
	ports, marks := &c.Ports, &c.Ports.Marks[index]
	if *marks&Up != 0 && (score.Status == analysis.Skipped || score.Status == analysis.Undescribed) {
		*marks |= NotRead
	}
	ports.Errors[index] = value(score, analysis.Integrity)
	if *marks&Down == 0 { // a dead link is not an idle one
		ports.Utilisation[index], ports.Sent[index] = value(score, analysis.Utilisation), value(score, analysis.DataRate)
		ports.Congestion[index] = value(score, analysis.Congestion)
		if score.Untimed(analysis.Congestion) {
			*marks |= Untimed
		}
		if stall, known := score.Stall(); known {
			ports.Stall[index] = tenthsOfPercent(float64(stall))
		}
	}
	if *marks&(Down|Saturated) != 0 || troubled(score) {
		c.troubled = append(c.troubled, place)
	}
}

// troubled leaves out slight congestion, which most ports of a busy fabric have.
func troubled(score *analysis.Score) bool {
	for category := range analysis.NumCategories {
		if value, _ := score.Value(category); value >= category.Threshold() || value > 0 && category != analysis.Congestion {
			return true
		}
	}
	return false
}

func (c *capture) addCounters() {
	for _, place := range c.troubled {
		index := c.port(place)
		if rows := countersAt(c.image, c.Ports.LID[index], place); rows != nil {
			c.Counters[index] = rows
		}
	}
}

// countersAt returns the error counters of a port that are not zero.
func countersAt(image *analysis.Image, lid mad.LID, place fabric.Place) (rows []Counter) {
	totals, err := image.Counters(lid, place.Port, analysis.Totals)
	if err != nil || totals.Port.Node.GUID != place.Node {
		return nil // it did not answer, or its LID has passed to another
	}
	rises, err := image.Counters(lid, place.Port, analysis.Deltas)
	for counter := range (totals.Valid&^mad.TrafficCounters | totals.Saturated).All() {
		row := Counter{
			Name: counter.String(), Total: strconv.FormatUint(totals.Values[counter], 10), Saturated: totals.Saturated.Has(counter),
		}
		if err == nil && rises.Valid.Has(counter) {
			row.Rise = strconv.FormatUint(rises.Values[counter], 10)
		}
		if totals.Values[counter] != 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

func (c *capture) addWorst() error {
	all, err := c.image.Group(analysis.AllGroup)
	if err != nil {
		return err
	}
	for measure, list := range map[analysis.Measure]*[]int32{
		analysis.Utilisation: &c.Worst.Utilisation, analysis.Integrity: &c.Worst.Errors, analysis.Congestion: &c.Worst.Congestion,
	} {
		rows, err := c.image.Focus(all, analysis.Focus{Measure: measure}, 0, worstLinks)
		if err != nil {
			return err
		}
		*list = []int32{}
		for _, row := range rows {
			index := c.port(row.Port.Port.Place())
			if index != None && value(&row.Port.Score, measure) > 0 {
				*list = append(*list, index)
			}
		}
	}
	return nil
}
