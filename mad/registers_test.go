package mad_test

import (
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// These are the bytes that NVIDIA's mstreg sends, from where the key ends.
func TestRegisterRequestsAreThoseOfMstreg(t *testing.T) {
	for want, request := range map[string]mad.Request{
		"5008 000000000005401600000000": mad.RegBitErrors.GetByIBPort(1, 5),
		"5031 000000000005400000000006": mad.RegLinkDown.GetByIBPort(1, 5),
		"5031 000000000001000020000003": mad.RegModule.Get(1, 1),
		"9003 000000000100000000000000": mad.RegFan.Get(1, 1),
	} {
		assert.Equal(t, want, fmt.Sprintf("%x %s", request.Modifier, hex.EncodeToString(request.Data)))
	}
}

func TestNoRegisterRequestChangesTheDevice(t *testing.T) {
	for _, register := range mad.Registers {
		for index := range 256 {
			request := register.Get(1, uint8(index))
			data := slices.Concat(request.Data[mad.RegisterOffset:], make([]byte, 8))
			require.Equal(t, mad.MethodGet, request.Method)
			require.Zero(t, mad.CounterGroupClear.Get(data)+mad.SensorPeakReset.Get(data), register.Name)
			require.Same(t, register, mad.FindRegister(request.Modifier, data))
		}
	}
}

// adb is NVIDIA's own description of its registers, from the mstflint package.
type adb struct {
	Nodes []struct {
		Name   string `xml:"name,attr"`
		Fields []struct {
			Name    string `xml:"name,attr"`
			Offset  string `xml:"offset,attr"`
			Size    string `xml:"size,attr"`
			Subnode string `xml:"subnode,attr"`
			Enum    string `xml:"enum,attr"`
		} `xml:"field"`
	} `xml:"node"`
}

// adbBits reads BYTES.BITS.
func adbBits(t *testing.T, text string) int {
	bytesText, bitsText, _ := strings.Cut(text, ".")
	bytes, err := strconv.ParseInt("0"+strings.TrimPrefix(bytesText, "0"), 0, 32)
	require.NoError(t, err)
	bits, _ := strconv.Atoi(bitsText)
	return 8*int(bytes) + bits
}

// span finds a path such as node/field/field, where each field but the last has a
// node of its own. Fields joined by + lie side by side, the most significant first.
func (a *adb) span(t *testing.T, path string) (offset, width int) {
	steps := strings.Split(path, "/")
	node := steps[0]
	for i, step := range steps[1:] {
		base, next := offset, 0
		width = 0
		for name := range strings.SplitSeq(step, "+") {
			at, size, subnode := a.field(t, node, name)
			if width == 0 {
				offset = base + at
			} else {
				require.Equal(t, next, at, path)
			}
			next, width = at+size, width+size
			if i < len(steps)-2 {
				node = subnode
			}
		}
	}
	return offset, width
}

// field counts from the most significant bit, where the file counts from the least within each word.
func (a *adb) field(t *testing.T, node, name string) (offset, width int, subnode string) {
	for _, n := range a.Nodes {
		for _, f := range n.Fields {
			if n.Name == node && f.Name == name {
				offset, width = adbBits(t, f.Offset), adbBits(t, f.Size)
				if width < 32 {
					offset = offset&^31 + 32 - offset&31 - width
				}
				return offset, width, f.Subnode
			}
		}
	}
	return 0, 0, ""
}

func readADB(t *testing.T, kind string) *adb {
	text, err := os.ReadFile("/usr/share/mstflint/prm_dbs/" + kind + "/ext/register_access_table.adb")
	if err != nil {
		testenv.Missing(t, "mstflint")
	}
	var file adb
	require.NoError(t, xml.Unmarshal(text, &file))
	return &file
}

// adbPaths says where each field is. In a node that is a page, they count from byte 8 of the register.
func adbPaths() map[string]map[string]mad.Field {
	text := func(t mad.Text) mad.Field {
		return mad.Field{Offset: uint16(8 * t.Offset), Width: uint16(8 * t.Length)}
	}
	digit := func(ratio mad.Field) mad.Field { return mad.Field{Offset: ratio.Offset + 12, Width: 4} }
	power := func(ratio mad.Field) mad.Field { return mad.Field{Offset: ratio.Offset, Width: 8} }
	wide := func(name string) string { return name + "_high+" + name + "_low" }
	paths := map[string]map[string]mad.Field{
		"pddr_reg_ext":  {"local_port": mad.RegisterPort, "pnat": mad.RegisterNumbering, "page_select": mad.DiagnosticPage, "module_info_ext": mad.ModuleInMicrowatts},
		"ppcnt_reg_ext": {"local_port": mad.RegisterPort, "pnat": mad.RegisterNumbering, "grp": mad.CounterGroup, "clr": mad.CounterGroupClear},
		"plib_reg_ext":  {"local_port": mad.RegisterPort, "ib_port": mad.IBPortNumber},
		"msgi_ext":      {"serial_number": text(mad.ProductSerial), "part_number": text(mad.ProductPart), "product_name": text(mad.ProductName)},
		"mtcap_ext":     {"sensor_map": mad.SensorsPresent},
		"mfcr_ext":      {"tacho_active_msb+tacho_active": mad.FansPresent},
		"mfsm_ext":      {"rpm": mad.FanRPM, "tacho": {Offset: mad.FanNumber.Offset + 4, Width: 4}},
		"fore_ext":      {"fan_under_limit_msb+fan_under_limit": mad.FansTooSlow},
		"pphcr_ext": {
			"local_port": mad.RegisterPort, "pnat": mad.RegisterNumbering, "num_of_bins": mad.BinCount, "bin_range/low_val": mad.BinLow, "bin_range/high_val": mad.BinHigh,
		},
		"pmlp_reg_ext": {
			"local_port": mad.RegisterPort, "width": mad.LanesWidth, "rxtx": mad.LanesSeparate,
			"lane_module_mapping/module": mad.LanesModule, "lane_module_mapping/tx_lane": mad.LanesTx, "lane_module_mapping/rx_lane": mad.LanesRx,
		},
		"mtmp_ext": {
			"sensor_index": mad.SensorNumber, "temperature": mad.SensorTemperature, "max_temperature": mad.SensorPeak,
			"mte": mad.SensorKeepsPeak, "mtr": mad.SensorPeakReset, "temperature_threshold_hi": mad.SensorLimit,
		},
		"page pddr_operation_info_page_ext": {"fec_mode_active": mad.LinkFEC},
		"page pddr_link_down_info_page_ext": {"down_blame": mad.DownBlame, "local_reason_opcode": mad.DownLocalReason, "remote_reason_opcode": mad.DownRemoteReason},
		"page pddr_module_info_ext": {
			"cable_technology": mad.ModuleTechnology, "cable_type": mad.ModuleType, "cable_length": mad.ModuleLength, "cable_identifier": mad.ModuleForm,
			"vendor_name": text(mad.ModuleVendor), "vendor_pn": text(mad.ModulePart), "vendor_rev": text(mad.ModuleRevision), "vendor_sn": text(mad.ModuleSerial),
			"wavelength": mad.ModuleWavelength, "temperature": mad.ModuleTemperature.Value, "voltage": mad.ModuleVoltage.Value,
			"tx_bias_scaling_factor": mad.ModuleBiasScale, "monitor_cap_mask": mad.ModuleMonitors,
		},
		"page phys_layer_stat_cntrs_ext": {
			wide("time_since_last_clear"): mad.PhyMilliseconds, wide("phy_received_bits"): mad.PhyReceivedBits,
			wide("phy_symbol_errors"): mad.PhySymbolErrors, wide("phy_effective_errors"): mad.PhyEffectiveErrors,
			"raw_ber_coef": digit(mad.PhyRawRatio), "effective_ber_coef": digit(mad.PhyEffectiveRatio), "symbol_ber_coef": digit(mad.PhySymbolRatio),
			"raw_ber_magnitude": power(mad.PhyRawRatio), "effective_ber_magnitude": power(mad.PhyEffectiveRatio), "symbol_ber_magnitude": power(mad.PhySymbolRatio),
		},
		"page ppcnt_plr_counters_ext": {
			wide("plr_rcv_codes"): mad.PLRReceived, wide("plr_rcv_code_err"): mad.PLRRejected, wide("plr_rcv_uncorrectable_code"): mad.PLRUncorrectable,
			wide("plr_xmit_codes"): mad.PLRSent, wide("plr_xmit_retry_codes"): mad.PLRResent, wide("plr_xmit_retry_events"): mad.PLREvents,
		},
		"page ppcnt_rs_fec_histograms_counters_ext": {"hist": mad.HistogramBin},
	}
	module := paths["page pddr_module_info_ext"]
	for name, monitor := range map[string]mad.Monitor{
		"temperature": mad.ModuleTemperature, "voltage": mad.ModuleVoltage, "rx_power": mad.ModuleRxPower, "tx_power": mad.ModuleTxPower, "tx_bias": mad.ModuleBias,
	} {
		module[name+"_high_th"], module[name+"_low_th"] = monitor.High, monitor.Low
		for lane := 0; lane < mad.ModuleLanes && strings.Contains(name, "x_"); lane++ {
			module[fmt.Sprint(name, "_lane", lane)] = monitor.Lane(lane)
			paths["page phys_layer_stat_cntrs_ext"][wide(fmt.Sprint("phy_raw_errors_lane", lane))] = mad.PhyRawErrors.Nth(lane, 64)
		}
	}
	return paths
}

func TestRegistersAgreeWithNVIDIAsDescription(t *testing.T) {
	testenv.Slow(t)
	for _, kind := range []string{"switch", "hca"} {
		file := readADB(t, kind)
		onlyInSwitches := func(name string) bool {
			return kind == "hca" && slices.Contains([]string{"plib", "mfcr", "mfsm", "fore"}, strings.ToLower(name[:4]))
		}
		for node, fields := range adbPaths() {
			node, isPage := strings.CutPrefix(node, "page ")
			for path, field := range fields {
				if onlyInSwitches(node) {
					continue
				}
				offset, width := file.span(t, node+"/"+path)
				if isPage {
					offset += 64
				}
				// Debian 12's files are from before some fields came, and others grew.
				if width == 0 && (path == "tx_bias_scaling_factor" || path == "symbol_ber_coef") {
					continue
				}
				if strings.HasPrefix(path, "bin_range/") && width == 4 {
					offset, width = offset-2, 6
				} else if path == "hist" {
					width = 64
				}
				assert.Equal(t, mad.Field{Offset: uint16(offset), Width: uint16(width)}, field, "%s: %s/%s", kind, node, path)
			}
		}
		var enums strings.Builder
		for _, node := range file.Nodes {
			for _, field := range node.Fields {
				enums.WriteString(strings.ToUpper(field.Enum) + ",")
			}
		}
		for _, register := range mad.Registers {
			name, _, _ := strings.Cut(register.Name, " ")
			assert.True(t, onlyInSwitches(name) || strings.Contains(enums.String(), fmt.Sprintf("%s=0X%X,", name, register.ID)), "%s: %s", kind, name)
		}
	}
}
