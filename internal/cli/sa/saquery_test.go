package sa_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/sa"
)

// This file translates between the real saquery's output and our JSON.

// object is one record of our JSON.
type object map[string]any

func ask(t *testing.T, source sa.Source, outputType string, options ...string) *sa.Result {
	t.Helper()
	result, err := try(t, source, outputType, options...)
	require.NoError(t, err)
	return result
}

// try runs a query with no local port, whose options are names and values in turn.
func try(t *testing.T, source sa.Source, outputType string, options ...string) (*sa.Result, error) {
	byName := map[string]string{}
	for pair := range slices.Chunk(options, 2) {
		byName[pair[0]] = pair[1]
	}
	query, err := sa.Prepare(outputType, byName)
	if err != nil {
		return nil, err
	}
	return query.Run(t.Context(), source, sa.GID{})
}

func objects(t *testing.T, result *sa.Result) (all []object) {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, result.WriteJSON(&out))
	decoder := json.NewDecoder(&out)
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&all))
	return all
}

func printed(t *testing.T, result *sa.Result) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, result.WriteText(&out))
	return out.String()
}

// column returns one field of each record.
func column(t *testing.T, result *sa.Result, name string) (values []string) {
	t.Helper()
	for _, record := range objects(t, result) {
		values = append(values, fmt.Sprint(record[name]))
	}
	return values
}

// labels pairs each of saquery's labels with our field. Where it prints several
// fields as one number, they are joined by + and followed by their widths, with
// _ for reserved bits. A ~ marks a field that it prints in words, and - one that
// we leave out. Our fields with no label are those that saquery 44 lacks.
var labels = map[string]string{
	"saclassPortInfo": `Base_version=BaseVersion Class_version=ClassVersion Capability_mask=CapabilityMask
		Capability_mask_2=CapabilityMask2 Response_time_value=ResponseTime Redirect_GID=RedirectGID
		Redirect_TC/SL/FL=RedirectTrafficClass:8+RedirectSL:4+RedirectFlowLabel:20 Redirect_LID=RedirectLID
		Redirect_PKey=RedirectPKey Redirect_QP=_:8+RedirectQP:24 Redirect_QKey=RedirectQKey Trap_GID=TrapGID
		Trap_TC/SL/FL=TrapTrafficClass:8+TrapSL:4+TrapFlowLabel:20 Trap_LID=TrapLID Trap_PKey=TrapPKey
		Trap_HL/QP=TrapHopLimit:8+TrapQP:24 Trap_QKey=TrapQKey`,
	"node": `lid=LID reserved=- base_version=BaseVersion class_version=ClassVersion node_type=~Type num_ports=Ports
		sys_guid=SystemGUID node_guid=NodeGUID port_guid=PortGUID partition_cap=PartitionCap device_id=DeviceID
		revision=Revision port_num=Port vendor_id=VendorID NodeDescription=~Description`,
	"portinfo": `EndPortLid=LID PortNum=Port Options=- Mkey=- GidPrefix=GIDPrefix Lid=BaseLID SMLid=SMLID
		CapMask=CapabilityMask DiagCode=DiagCode MkeyLeasePeriod=MKeyLeasePeriod LocalPort=LocalPort
		LinkWidthEnabled=~WidthEnabled LinkWidthSupported=~WidthSupported LinkWidthActive=~WidthActive
		LinkSpeedSupported=~SpeedSupported LinkState=~State PhysLinkState=~PhysicalState LinkDownDefState=~DownDefaultState
		ProtectBits=MKeyProtection LMC=LMC LinkSpeedActive=~SpeedActive LinkSpeedEnabled=~SpeedEnabled
		NeighborMTU=~NeighborMTU SMSL=SMSL VLCap=~VLCap InitType=InitType VLHighLimit=VLHighLimit
		VLArbHighCap=VLArbHighCap VLArbLowCap=VLArbLowCap InitReply=InitTypeReply MtuCap=~MTUCap VLStallCount=VLStallCount
		HoqLife=HOQLife OperVLs=~OperationalVLs PartEnforceInb=PartitionEnforcementIn PartEnforceOutb=PartitionEnforcementOut
		FilterRawInb=FilterRawIn FilterRawOutb=FilterRawOut MkeyViolations=MKeyViolations PkeyViolations=PKeyViolations
		QkeyViolations=QKeyViolations GuidCap=GUIDCap ClientReregister=ClientReregister
		McastPkeyTrapSuppressionEnabled=MulticastPKeyTrapSuppression SubnetTimeout=SubnetTimeout RespTimeVal=ResponseTime
		LocalPhysErr=LocalPhysicalErrorLimit OverrunErr=OverrunErrorLimit MaxCreditHint=MaxCreditHint RoundTrip=RoundTripLatency
		CapabilityMask2=CapabilityMask2 LinkSpeedExtActive=~SpeedExtActive LinkSpeedExtSupported=~SpeedExtSupported
		LinkSpeedExtEnabled=~SpeedExtEnabled LinkSpeedExtActive2=- LinkSpeedExtSupported2=- LinkSpeedExtEnabled2=-
		=SpeedExt2Active =SpeedExt2Supported =SpeedExt2Enabled`,
	"sminfo": `LID=LID GUID=PortGUID SM_Key=- ActCount=Activity Priority=Priority SMState=State:4`,
	"swinfo": `LID=LID LinearFDBCap=LinearFDBCap RandomFDBCap=RandomFDBCap MulticastFDBCap=MulticastFDBCap
		LinearFDBTop=LinearFDBTop DefaultPort=DefaultPort DefaultMulticastPrimaryPort=DefaultMulticastPrimaryPort
		DefaultMulticastNotPrimaryPort=DefaultMulticastNotPrimaryPort LIDsPerPort=LIDsPerPort
		LifeTimeValue/PortStateChange/OpSL2VL=LifeTime:5+PortStateChange:1+OptimizedSLToVL:2
		PartitionEnforcementCap=PartitionEnforcementCap MulticastFDBTop=MulticastFDBTop
		flags=EnforcementInCap:1+EnforcementOutCap:1+FilterRawInCap:1+FilterRawOutCap:1+EnhancedPort0:1+_:3`,
	"link": `FromLID=FromLID FromPort=FromPort ToPort=ToPort ToLID=ToLID`,
	"path": `service_id=ServiceID dgid=DestinationGID sgid=SourceGID dlid=DestinationLID slid=SourceLID
		hop_flow_raw=RawTraffic:1+_:3+FlowLabel:20+HopLimit:8 tclass=TrafficClass num_path_revers=Reversible:1+_:7
		pkey=PKey qos_class=QoSClass sl=SL mtu=MTUSelector:2+MTU:6 rate=RateSelector:2+RateGbps:6
		pkt_life=PacketLifeSelector:2+PacketLife:6 preference=Preference resv2=-`,
	"mcmember": `MGID=MGID PortGid=PortGID qkey=QKey mlid=MLID mtu=MTUSelector:2+MTU:6 TClass=TrafficClass pkey=PKey
		rate=RateSelector:2+RateGbps:6 pkt_life=PacketLifeSelector:2+PacketLife:6 SL=SL FlowLabel=FlowLabel
		HopLimit=HopLimit Scope=Scope JoinState=JoinState ProxyJoin=ProxyJoin`,
	"inform": `SubscriberGID=SubscriberGID SubscriberEnum=Enum gid=GID lid_range_begin=FirstLID lid_range_end=LastLID
		is_generic=Generic subscribe=Subscribe trap_type=Type trap_num=Trap dev_id=DeviceID qpn=-
		resp_time_val=ResponseTime node_type=ProducerType vendor_id=VendorID`,
	"service": `ServiceID=ServiceID ServiceGID=PortGID ServiceP_Key=PKey ServiceLease=Lease ServiceKey=- ServiceName=~Name
		=Data8 =Data16 =Data32 =Data64`,
	"pkey":   `LID=LID Port=Port Block=Block =PKeyByIndex`,
	"vlarb":  `LID=LID Port=Port Block=Block =Priority =VLByEntry =WeightByEntry`,
	"linfdb": `LID=LID Block=Block =PortByLID`,
	"mcfdb":  `LID=LID Position=Position Block=Block =PortsByMLID`,
}

// codes lists the names of a field's codes, from code 0 up.
var codes = map[string]string{
	"MTU":      "? 256 512 1024 2048 4096",
	"RateGbps": "? ? 2.5 10 30 5 20 40 60 80 120 14 56 112 168 25 100 200 300 28 50 400 600 800 1200",
	"State":    "Inactive Discovering Standby Master", "MTUSelector": "above below exactly best",
	"RateSelector": "above below exactly best", "PacketLifeSelector": "above below exactly best",
}

var saqueryWords = strings.NewReplacer(
	"Channel Adapter", "CA", " or ", ",", "X", "x", "2.5 Gbps", "SDR", "5.0 Gbps", "DDR", "10.0 Gbps", "QDR",
	"14.0625 Gbps", "FDR", "25.78125 Gbps", "EDR", "53.125 Gbps", "HDR", "No Extended Speed", "none",
	"Extended link speeds disabled", "none", "LinkUp", "Link Up", " (IBA extension)", "",
	"NoChange", "none", "No change", "none", "?(0)", "none", "undefined (0)", "none", "Extended speed", "none",
)

// dumped is one record as saquery prints it.
type dumped struct {
	fields map[string]string
	rows   []string // the lines that are no field
}

func parseDump(output string) (records []dumped) {
	for line := range strings.Lines(output) {
		text := strings.TrimSpace(line)
		if text == "" {
			continue
		}
		if line[0] != '\t' {
			records = append(records, dumped{fields: map[string]string{}})
			continue
		}
		record := &records[len(records)-1]
		separator := ".."
		if strings.Contains(text, ":.") {
			separator = ":."
		}
		if label, value, found := strings.Cut(text, separator); found {
			record.fields[strings.ReplaceAll(label, " ", "_")] = strings.TrimLeft(value, ".")
		} else {
			record.rows = append(record.rows, text)
		}
	}
	return records
}

// canonical writes every number in decimal.
func canonical(text string) string {
	if number, err := strconv.ParseUint(text, 0, 64); err == nil {
		return strconv.FormatUint(number, 10)
	}
	return text
}

func integer(text string) uint64 {
	number, _ := strconv.ParseUint(strings.TrimSpace(text), 0, 64)
	return number
}

// translate returns saquery's record under our names.
func translate(t *testing.T, outputType string, record dumped, withWords bool) map[string]string {
	t.Helper()
	fields, unknown := tableEntries(outputType, record), maps.Clone(record.fields)
	maps.DeleteFunc(unknown, func(label, _ string) bool { return strings.HasPrefix(label, "ServiceData") })
	for pair := range strings.FieldsSeq(labels[outputType]) {
		label, name, _ := strings.Cut(pair, "=")
		value, found := record.fields[label]
		delete(unknown, label)
		switch {
		case !found || name == "-" || name[0] == '~' && !withWords:
		case name[0] == '~' && value == "0":
			fields[name[1:]] = "none"
		case name[0] == '~':
			fields[name[1:]] = saqueryWords.Replace(value)
		case strings.Contains(name, ":"):
			unpack(fields, name, integer(value))
		default:
			fields[name] = canonical(value)
		}
	}
	require.Empty(t, unknown, "saquery prints fields that nothing compares")
	return fields
}

func unpack(fields map[string]string, parts string, packed uint64) {
	for _, part := range slices.Backward(strings.Split(parts, "+")) {
		name, widthText, _ := strings.Cut(part, ":")
		width := integer(widthText)
		code := packed & (1<<width - 1)
		packed >>= width
		switch names := strings.Fields(codes[name]); {
		case name == "_":
		case len(names) == 0:
			fields[name] = fmt.Sprint(code)
		case code < uint64(len(names)) && names[code] != "?":
			fields[name] = names[code]
		case code == 0:
			fields[name] = "none"
		default:
			fields[name] = fmt.Sprint("code ", code)
		}
	}
}

// tableEntries returns the entries of a record's tables that are in use.
func tableEntries(outputType string, record dumped) map[string]string {
	entries := map[string]string{}
	add := func(table string, key, value uint64, inUse bool) {
		if inUse {
			entries[fmt.Sprint(table, "/", key)] = fmt.Sprint(value)
		}
	}
	for label, value := range record.fields {
		if size, index, found := strings.Cut(strings.TrimPrefix(label, "Service"), "."); found {
			add(size, integer(index)-1, integer(value), integer(value) != 0)
		}
	}
	var pkeys, lanes, weights []string
	for _, row := range record.rows {
		words := strings.FieldsFunc(row, func(r rune) bool { return strings.ContainsRune(" \t|:", r) })
		switch numeric := row[0] <= '9'; {
		case outputType == "pkey" && numeric:
			pkeys = append(pkeys, words...)
		case outputType == "vlarb" && words[0] == "VL":
			lanes = append(lanes, words[1:]...)
		case outputType == "vlarb":
			weights = append(weights, words[1:]...)
		case outputType == "linfdb" && numeric:
			add("PortByLID", integer(words[0]), integer(words[1]), words[1] != "255")
		case outputType == "mcfdb" && numeric && integer(words[1]) != 0:
			var ports []string
			for bit := range uint64(16) {
				if integer(words[1])>>bit&1 != 0 {
					ports = append(ports, fmt.Sprint(16*integer(record.fields["Position"])+bit))
				}
			}
			entries[fmt.Sprint("PortsByMLID/", integer(words[0]))] = strings.Join(ports, ",")
		}
	}
	for i, pkey := range pkeys {
		add("PKeyByIndex", 32*integer(record.fields["Block"])+uint64(i), integer(pkey), integer(pkey)&0x7FFF != 0)
	}
	for i, weight := range weights {
		add("VLByEntry", uint64(i), integer(lanes[i])&15, weight != "0")
		add("WeightByEntry", uint64(i), integer(weight), weight != "0")
	}
	return entries
}

// flatten returns those of our fields that translate yields too.
func flatten(outputType string, record object, withWords bool) map[string]string {
	fields, specs := map[string]string{}, strings.Fields(labels[outputType])
	for name, value := range record {
		inWords := slices.ContainsFunc(specs, func(spec string) bool { return strings.HasSuffix(spec, "=~"+name) })
		if table, isTable := value.(map[string]any); isTable {
			for key, entry := range table {
				fields[name+"/"+canonical(key)] = canonical(fmt.Sprint(entry))
			}
		} else if !slices.Contains(specs, "="+name) && (withWords || !inWords) {
			fields[name] = canonical(fmt.Sprint(value))
		}
	}
	return fields
}

// assertSame checks that both tools show the same records, field by field.
func assertSame(t *testing.T, outputType, saquery string, ours *sa.Result, withWords bool, changing ...string) {
	t.Helper()
	var want, got []map[string]string
	for _, record := range parseDump(saquery) {
		want = append(want, translate(t, outputType, record, withWords))
	}
	for _, record := range objects(t, ours) {
		got = append(got, flatten(outputType, record, withWords))
	}
	require.NotEmpty(t, want, "saquery shows no %s", outputType)
	for _, record := range slices.Concat(want, got) {
		maps.DeleteFunc(record, func(name, _ string) bool { return slices.Contains(changing, name) })
	}
	byText := func(a, b map[string]string) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
	slices.SortFunc(want, byText)
	slices.SortFunc(got, byText)
	assert.Equal(t, want, got)
}
