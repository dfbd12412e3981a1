package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// These are widths, in Grafana's 24 columns.
const whole, half, sixth = 24, 12, 4

const tag = "infiniband"

var source = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

type panel = cog.Builder[dashboard.Panel]

// board is a dashboard about the one thing that its variable chooses.
type board struct {
	subject, description string
	variable             *dashboard.QueryVariableBuilder
	panels               []panel
}

func uidOf(subject string) string { return "infiniband-" + subject }

//nolint:staticcheck // The schema that replaces this one does not load in Grafana before 12.
func (b board) build() (dashboard.Dashboard, error) {
	builder := dashboard.NewDashboardBuilder("InfiniBand "+b.subject).Uid(uidOf(b.subject)).Description(b.description).Tags([]string{tag}).
		Time("now-3h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("InfiniBand").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Prometheus").Type("prometheus")).
		WithVariable(b.variable)
	for _, p := range b.panels {
		builder.WithPanel(p)
	}
	built, err := builder.Build()
	for i := range built.Panels {
		built.Panels[i].Panel.Id = new(uint32(i + 1))
	}
	return built, err
}

// choice is a variable that has the name and the values of a label.
func choice(title, series, label string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(label).Label(title).Datasource(source).
		Query(dashboard.StringOrMap{String: new("label_values(" + series + ", " + label + ")")}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// query sets the step to the shipped scrape interval, from which Grafana works out $__rate_interval.
func query(expression string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().Datasource(source).Expr(expression).Interval("1m").RefId("A")
}

// level is the word and the colour for one value of a scale.
type level struct{ word, colour string }

var (
	verdicts   = []level{{"Healthy", "green"}, {"Warning", "orange"}, {"Critical", "red"}, {"Cannot tell", "purple"}}
	severities = verdicts[:3]
)

func mappings(levels []level) []dashboard.ValueMapping {
	words := dashboard.NewValueMap()
	for value, l := range levels {
		words.Options[strconv.Itoa(value)] = dashboard.ValueMappingResult{Text: &l.word, Color: &l.colour}
	}
	return []dashboard.ValueMapping{{ValueMap: words}}
}

func colours(steps ...dashboard.Threshold) *dashboard.ThresholdsConfigBuilder {
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)
}

// figure shows the value of this moment, so that it has none once the collector has stopped.
func figure(title, unit, expression string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Datasource(source).Span(sixth).Height(4).Unit(unit).
		GraphMode(common.BigValueGraphModeNone).ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(colours(dashboard.Threshold{Color: "text"})).WithTarget(query(expression).Instant())
}

// troubles is a figure that should be 0.
func troubles(title, expression string) *stat.PanelBuilder {
	return figure(title, units.NoUnit, expression).
		Thresholds(colours(dashboard.Threshold{Color: "green"}, dashboard.Threshold{Color: "orange", Value: new(1.0)}))
}

// line is a query for a plot, and what to call each of its series.
type line struct{ legend, expression string }

func plot(title, unit string, lines ...line) *timeseries.PanelBuilder {
	var targets []cog.Builder[variants.Dataquery]
	for i, l := range lines {
		targets = append(targets, query(l.expression).LegendFormat(l.legend).RefId(string(rune('A'+i))).Range())
	}
	return timeseries.NewPanelBuilder().Title(title).Datasource(source).Span(half).Height(8).Unit(unit).AxisSoftMin(0).Targets(targets).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
}

// arrangement is the options of Grafana's transformation "organize".
type arrangement struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Index   map[string]int    `json:"indexByName"`
	Rename  map[string]string `json:"renameByName"`
}

// subjects holds the dashboard that a label's values lead to.
var subjects = map[string]string{"link": "link", "host": "host", "job_id": "job"}

// list has a column for each label, and one for the value unless that has no name.
func list(title, valueName, expression string, labels ...string) *table.PanelBuilder {
	const value = "Value"
	columns := arrangement{Exclude: map[string]bool{"Time": true, value: valueName == ""}, Index: map[string]int{}, Rename: map[string]string{value: valueName}}
	for i, label := range slices.Concat(labels, []string{value}) {
		columns.Index[label] = i
	}
	builder := table.NewPanelBuilder().Title(title).Datasource(source).Span(half).Height(8).
		WithTarget(query("max by (" + strings.Join(labels, ", ") + ") (" + expression + ")").Instant().Format(prometheus.PromQueryFormatTable)).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: columns})
	if valueName != "" {
		builder.SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(valueName).Desc(true)})
	}
	for _, label := range labels {
		if subject := subjects[label]; subject != "" {
			address := "/d/" + uidOf(subject) + "?${datasource:queryparam}&${__url_time_range}&var-" + label + "=${__value.raw:percentencode}"
			builder.OverrideByName(label, []dashboard.DynamicConfigValue{{Id: "links", Value: []map[string]string{{"title": "Open the " + subject, "url": address}}}})
		}
	}
	return builder
}

// measured is a list whose values have a unit, which must not reach labels that look like numbers.
func measured(title, valueName, unit, expression string, labels ...string) *table.PanelBuilder {
	return list(title, valueName, expression, labels...).OverrideByName(valueName, []dashboard.DynamicConfigValue{{Id: "unit", Value: unit}})
}

// ports is a list of capacities.
func ports(title, expression string, labels ...string) *table.PanelBuilder {
	const valueName = "capacity"
	return measured(title, valueName, byteRate, expression, labels...).
		OverrideByName(valueName, []dashboard.DynamicConfigValue{{Id: "mappings", Value: mappings([]level{{"Down or unknown", "red"}})}})
}

// findings lists the severities that an expression gives, unless they are muted.
func findings(title, severity string) *table.PanelBuilder {
	const valueName = "severity"
	expression := "infiniband_finding_info * on (instance, fabric, id) group_left () (" + severity + ") unless on (instance, fabric, id) infiniband_finding_muted == 1"
	return list(title, valueName, expression, "kind", "link", "text", "advice").Span(whole).Inspect(true).
		Description("Muted findings are left out.").
		OverrideByName(valueName, []dashboard.DynamicConfigValue{
			{Id: "mappings", Value: mappings(severities)},
			{Id: "custom.cellOptions", Value: common.NewTableColorTextCellOptions()},
		})
}
