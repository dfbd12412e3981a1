package pmda_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/performancecopilot/speed/v4"
	"go.uber.org/goleak"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/pmda"
)

// toyVariable makes the test binary act as the toy agent, with that many
// instances in its wide instance domain.
const toyVariable = "PMDA_TEST_TOY"

func TestMain(m *testing.M) {
	var err error
	if width, notToy := strconv.Atoi(os.Getenv(toyVariable)); notToy == nil {
		err = pmda.Serve(os.Stdin, os.Stdout, newToy(width))
	} else if path := os.Getenv(growVariable); path != "" {
		err = growForever(path)
	} else {
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const toyDomain = 250

var (
	colours = pmda.NewInDom(toyDomain, 0)
	wide    = pmda.NewInDom(toyDomain, 1)

	colourNames = []string{"red", "green and pleasant", "blue"} // numbered 0, 10 and 20
)

// The toy's item numbers. The first seven are also their metrics' types.
const (
	itemI32 = iota
	itemU32
	itemI64
	itemU64
	itemFloat
	itemDouble
	itemString
	itemColour
	itemWide
	itemEmpty
	itemAgain
	itemMistyped
	itemFail // fails the whole request with the code last stored in it
	itemCaller
	itemDepartures
	itemCount
)

var toyNames = [itemCount]string{
	"i32", "u32", "i64", "u64", "float", "double", "string",
	"colour", "wide", "empty", "again", "mistyped", "fail", "caller", "departures",
}

func toyID(item uint32) pmda.PMID { return pmda.NewPMID(toyDomain, 3, item) }

func toyAgent(width int) pmcd.Agent {
	pmns := "toy {\n"
	for item, name := range toyNames {
		pmns += fmt.Sprintf("\t%s TOY:3:%d\n", name, item)
	}
	program, _ := os.Executable()
	return pmcd.Agent{
		Name: "toy", Domain: toyDomain, Symbol: "TOY", PMNS: pmns + "}\n",
		Command: []string{program}, Env: []string{fmt.Sprint(toyVariable, "=", width)},
	}
}

type toy struct {
	wideNames  []string
	stored     [itemCount]pmda.Value
	caller     pmda.Caller // of the last store
	departures uint32
}

func newToy(width int) *toy {
	t := &toy{stored: [itemCount]pmda.Value{
		itemI32: {Int: math.MinInt32}, itemU32: {Uint: math.MaxUint32},
		itemI64: {Int: math.MinInt64}, itemU64: {Uint: math.MaxUint64},
		itemFloat: {Float: 1.5}, itemDouble: {Float: -0.25}, itemString: {Text: "four"},
	}}
	for i := range width {
		t.wideNames = append(t.wideNames, fmt.Sprintf("0x%016x:%d node %d", i/40, i%40, i/40))
	}
	return t
}

func (*toy) Desc(id pmda.PMID) (pmda.Desc, error) {
	desc := pmda.Desc{Type: speed.Uint32Type, InDom: pmda.NoInDom, Semantics: speed.InstantSemantics}
	switch item := id.Item(); {
	case id != toyID(item) || item >= itemCount:
		return desc, pmda.ErrPMID
	case item <= itemString:
		desc.Type = speed.MetricType(item)
	case item == itemColour:
		desc.InDom = colours
	case item == itemWide:
		desc = pmda.Desc{Type: speed.Uint64Type, InDom: wide, Semantics: speed.CounterSemantics, Units: speed.ByteUnit}
	case item == itemCaller:
		desc.Type = speed.StringType
	}
	return desc, nil
}

func (t *toy) Fetch(request *pmda.FetchRequest, result *pmda.Result) error {
	for _, id := range request.PMIDs {
		if id == toyID(itemFail) {
			return t.failure()
		}
		result.Begin(id)
		t.addValues(id.Item(), &request.Profile, result)
	}
	return nil
}

func (t *toy) failure() error {
	switch code := t.stored[itemFail].Uint; {
	case code == 0:
		return nil
	case code == 1:
		return errors.New("not a code")
	case code < 200:
		return fmt.Errorf("wrapped: %w", syscall.Errno(code))
	default:
		return fmt.Errorf("wrapped: %w", -pmda.Error(code))
	}
}

func (t *toy) addValues(item uint32, profile *pmda.Profile, result *pmda.Result) {
	const one = pmda.NoInstance
	switch value := &t.stored[item%itemCount]; item {
	case itemI32:
		result.Int32(one, int32(value.Int))
	case itemU32:
		result.Uint32(one, uint32(value.Uint))
	case itemI64:
		result.Int64(one, value.Int)
	case itemU64:
		result.Uint64(one, value.Uint)
	case itemFloat:
		result.Float(one, float32(value.Float))
	case itemDouble:
		result.Double(one, value.Float)
	case itemString:
		result.String(one, value.Text)
	case itemColour:
		for i := range int32(len(colourNames)) {
			if profile.Select(colours).Has(10 * i) {
				result.Uint32(10*i, uint32(100+i))
			}
		}
	case itemWide:
		wanted := profile.Select(wide)
		for i := range int32(len(t.wideNames)) {
			if wanted.Has(i) {
				result.Uint64(i, uint64(i)<<32)
			}
		}
	case itemAgain:
		result.Uint32(one, 1)
		result.Fail(pmda.ErrAgain)
	case itemMistyped:
		result.Uint32(0, 1)
		result.Uint64(1, 1)
	case itemCaller:
		result.String(one, fmt.Sprintf("%v root=%v", t.caller, t.caller.IsRoot()))
	case itemDepartures:
		result.Uint32(one, t.departures)
	}
}

func (t *toy) Store(request *pmda.StoreRequest) error {
	t.caller = request.Caller
	for _, value := range request.Values {
		if value.PMID == toyID(itemColour) {
			return pmda.ErrPermission
		}
		t.stored[value.PMID.Item()] = value
	}
	return t.failure()
}

func (t *toy) Instances(indom pmda.InDom, list *pmda.InstanceList) error {
	switch indom {
	case colours:
		for i, name := range colourNames {
			list.Add(int32(10*i), name)
		}
	case wide:
		for i, name := range t.wideNames {
			list.Add(int32(i), name)
		}
	default:
		return pmda.ErrInDom
	}
	return t.failure()
}

func (t *toy) MetricHelp(id pmda.PMID) (pmda.Help, error) {
	if id == toyID(itemColour) {
		return pmda.Help{OneLine: "a number for each colour", Long: "First line.\nSecond line."}, t.failure()
	}
	_, err := t.Desc(id)
	return pmda.Help{}, err
}

func (*toy) InDomHelp(pmda.InDom) (pmda.Help, error) { return pmda.Help{OneLine: "some things"}, nil }

func (t *toy) Labels(request pmda.LabelRequest, labels *pmda.Labels) error {
	switch {
	case request.Level == pmda.LabelDomain:
		labels.Add("agent", "toy")
		labels.Add("level", "domain")
	case request.Level == pmda.LabelCluster:
		labels.AddInt("cluster", int64(request.PMID.Cluster()))
	case request.Level == pmda.LabelItem && request.PMID == toyID(itemColour):
		labels.Add("level", "item")
	case request.Level == pmda.LabelInDom:
		labels.AddInt("serial", int64(request.InDom.Serial()))
	case request.InDom == colours:
		labels.Begin(0)
		labels.Add("zone", "a\"b\\c\né <&>{,}")
		labels.Add("level", "replaced")
		labels.AddOptional("Z", "optional")
		labels.Add("level", "instance")
		labels.Begin(10)
		labels.AddInt("lev", -1)
		labels.Begin(20)
	case request.InDom == wide:
		for i, name := range t.wideNames {
			labels.Begin(int32(i))
			labels.AddOptional("node", name[21:])
			labels.Add("guid", name[:18])
			labels.AddInt("port", int64(i%40))
		}
	}
	return t.failure()
}

func (t *toy) Departed(int32) { t.departures++ }
