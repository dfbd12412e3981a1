package sa_test

import "strings"

const (
	lidFilters  = "|l=0x12345"
	nodeFilters = "|t=fi|t=sw|s=0x1175010100aa01|n=0x1175010100bb02|p=0x1175010100cc03|d=gpu12 hfi1_0"
	aGID        = "0xfe80000000000001:0x00117501a0000777"
	aGroup      = "0xff12401b80010000:0x00000000ffffffff"
	endFilters  = "p=0x1175010100cc03|u=" + aGID + "|P=0x1175010100aa01 0x1175010100bb02|G=" + aGID + " 0xfe80000000000001:0x9"

	nodeType = `{{as .Type "HFI" "FI" "CA" "FI" "Switch" "SW"}}`
	nodeText = `LID {{.LID}} Type ` + nodeType + ` Name {{.Description}} Ports {{.Ports}} PortNum {{.Port}} PartitionCap {{.PartitionCap}}
		NodeGuid {{.NodeGUID}} PortGuid {{.PortGUID}} SystemImageGuid {{.SystemGUID}} BaseVersion {{.BaseVersion}}
		SmaVersion {{.ClassVersion}} VendorID {{.VendorID}} DeviceId {{.DeviceID}} Revision {{.Revision}}`
	classText = `BaseVersion {{.BaseVersion}} ClassVersion {{.ClassVersion}} RespTime {{.ResponseTime}}
		Capability {{.CapabilityMask}} Capability2 {{.CapabilityMask2}}
		Redirect LID {{.RedirectLID}} GID {{gid .RedirectGID}} QP {{.RedirectQP}} QKey {{.RedirectQKey}} PKey {{.RedirectPKey}}
		SL {{.RedirectSL}} FlowLabel {{.RedirectFlowLabel}} TClass {{.RedirectTrafficClass}}
		Trap LID {{.TrapLID}} GID {{gid .TrapGID}} QP {{.TrapQP}} QKey {{.TrapQKey}} PKey {{.TrapPKey}}
		SL {{.TrapSL}} FlowLabel {{.TrapFlowLabel}} HopLimit {{.TrapHopLimit}} TClass {{.TrapTrafficClass}}`
	informText = ` Enum {{.Enum}} {{pick .Subscribe "Un" ""}}Subscribe Type {{pick .Type "Fatal" "Urgent" "Security" "SM" "Info"}}
		{{if n .Generic}} Generic Trap {{.Trap}} QPN {{.QP}} RespTime {{.ResponseTime}} Producer {{pick .ProducerType "" "FI" "SW"}}
		{{else}} VendorId {{.VendorID}} DeviceId {{.DeviceID}} QPN {{.QP}} RespTime {{.ResponseTime}} {{end}}
		GID {{gid .GID}} LIDs {{.FirstLID}} {{.LastLID}}`
	capabilities = `((?:Capability[23]?|PortErrorActions):? +0x\w+):.*`
	// In a few types opasaquery calls Omni-Path's rates by InfiniBand's names.
	misnamedRate = `{{as .RateGbps "12.5" "14" "37.5" "40" "50" "56" "75" "80"}}g`
)

func channelMap(heading, from, to, name string) string {
	return heading + " " + from + " {{range 32}}{{.}} {{end}} " + to + " {{range entries ." + name + "}}{{.Value}} {{end}}"
}

func tameNode(r sample) {
	r.among(80, 8, 1, 2)
	r.name(52)
}

func (r sample) mtu(offset, width uint16)  { r.set(offset, width, 1+uint64(r.n%7)) }
func (r sample) rate(offset, width uint16) { r.set(offset, width, 2+uint64(r.n%17)) }

func tameInform(generic, producer uint16) func(sample) {
	return func(r sample) {
		r.below(generic, 8, 2)
		r.below(generic+8, 8, 2)
		r.below(generic+16, 16, 5)
		if r.data[generic/8] == 1 {
			r.among(producer, 24, 1, 2)
		}
	}
}

func tameFabric(r sample) {
	r.name(8)
	r.mtu(778, 6)
	r.rate(786, 6)
}

func forms() []form {
	const fabricFilters = "|k=0x8012|i=3|S=0x1100d03c34845555|L=27|m=" + aGroup + "|d=Storage"
	nodeColumn := func(outputType, text string) form {
		return form{types: outputType, attribute: 0x11, size: 116, tame: tameNode, text: text, filters: lidFilters + nodeFilters}
	}
	return append(tableForms(), []form{
		{types: "saclassPortInfo", attribute: 0x01, size: 80, text: classText, restated: capabilities},
		{types: "saclassPortInfo-I", attribute: 0x01, size: 72, text: classText, restated: capabilities},
		nodeColumn("node", nodeText), nodeColumn("systemguid", "{{.SystemGUID}}"), nodeColumn("nodeguid", "{{.NodeGUID}}"),
		nodeColumn("portguid", "{{.PortGUID}}"), nodeColumn("lid", "{{.LID}}"), nodeColumn("desc", "{{.Description}}"),
		{types: "node-I", attribute: 0x11, size: 108, text: nodeText, filters: "|l=0x1234" + nodeFilters, tame: func(r sample) {
			r.among(48, 8, 1, 2)
			r.name(44)
		}},
		portInfoForm(), compatiblePortInfoForm(), cableForm(),
		{
			types: "path path-I", attribute: 0x35, size: 64, filters: "|l=0x1234|k=0x8012|S=0x1100d03c34845555|L=13|" + endFilters,
			tame: func(r sample) {
				r.mtu(434, 6)
				r.rate(442, 6)
				r.below(450, 6, 32)
				r.among(376, 8, 0, 2, 255)
			},
			text: `SGID {{gid .SourceGID}} DGID {{gid .DestinationGID}} SLID {{.SourceLID}} DLID {{.DestinationLID}}
				Reversible {{pick .Reversible "N" "Y"}} PKey {{.PKey}}
				{{if n .HopLimit}} Raw {{pick .RawTraffic "N" "Y"}} FlowLabel {{.FlowLabel}} HopLimit {{.HopLimit}} TClass {{.TrafficClass}} {{end}}
				SL {{.SL}} Mtu {{.MTU}} Rate {{.RateGbps}}g PktLifeTime {{.PacketLife}} Pref {{.Preference}}`,
		},
		{
			types: "trace", attribute: 0x39, size: 40, filters: endFilters, tame: func(r sample) { r.among(24, 8, 1, 2) },
			text: `IDGeneration {{.IDGeneration}} NodeType ` + nodeType + ` NodeID {{.NodeID}} ChassisID {{printf "%016x" (n .ChassisID)}}
				EntryPortID {{.EntryPortID}} ExitPortID {{printf "%016x" (n .ExitPortID)}} EntryPort {{.EntryPort}} ExitPort {{.ExitPort}}`,
		},
		{
			types: "sminfo", attribute: 0x18, size: 34,
			tame: func(r sample) {
				r.below(268, 4, 4)
				r.set(224, 1, 0) // opasaquery would print a negative time.
			},
			text: `LID {{.LID}} PortGuid {{.PortGUID}} State {{.State}} Priority {{.Priority}} Initial Priority {{.InitialPriority}}
				Elevated Priority {{.ElevatedPriority}} ActCount {{.Activity}} Elapsed Time {{.ElapsedSeconds}} seconds`,
		},
		{
			types: "swinfo", attribute: 0x14, size: 92, filters: lidFilters,
			tame: func(r sample) {
				r.below(656, 8, 2)
				r.below(664, 8, 2)
				r.among(672, 8, 0, 8)
			},
			text: `LID {{.LID}} {{if is .RoutingEnabled "linear"}} LinearFDBCap {{.LinearFDBCap}} {{end}} LinearFDBTop {{.LinearFDBTop}}
				MCFDBCap {{.MulticastFDBCap}} MCFDBTop {{.MulticastFDBTop}} Capability {{pick .EnhancedPort0 "0" "8 E0"}}
				PartEnfCap {{.PartitionEnforcementCap}} PortStateChange {{.PortStateChange}} SwitchLifeTime {{.LifeTime}}
				PortGroupFDBCap {{.PortGroupFDBCap}} PortGroupCap {{.PortGroupCap}} PortGroupTop {{.PortGroupTop}}
				IPAddrIPV6 {{.IPv6}} IPAddrIPV4 {{.IPv4}} CollectiveCap {{.CollectiveCap}} CollectiveTop {{.CollectiveTop}}
				CollectiveMask {{.CollectiveMask}} MulticastMask {{.MulticastMask}}
				RoutingMode Supported {{as .RoutingSupported "none" "unknown"}} Enabled {{as .RoutingEnabled "none" "unknown"}}
				AdaptiveRouting Enable {{.AdaptiveRouting}} Pause {{.AdaptivePaused}} Alg {{.AdaptiveAlgorithm}} Freq {{.AdaptiveFrequency}}
				LostRoutesOnly {{.AdaptiveLostRoutesOnly}} Thresh {{.AdaptiveThreshold}}
				CapabilityMask IsAddrRangeConfigSupported {{.AddressRangeCap}} IsAdaptiveRoutingSupported {{.AdaptiveRoutingCap}}
				CapabilityMask IsExtendedSCSCSupported {{.ExtendedSCToSCCap}} MulticastMask {{.MulticastMask}} CollectiveMask {{.CollectiveMask}}`,
		},
		{types: "link", attribute: 0x20, size: 12, filters: lidFilters, text: `LID {{.FromLID}} {{.ToLID}} Port {{.FromPort}} {{.ToPort}}`},
		{
			types: "service service-I", attribute: 0x31, size: 176, filters: "|S=0x1100d03c34845555|u=" + aGID,
			tame: func(r sample) {
				r.name(48)
				r.set(224, 1, 0)
			},
			restated: `(Data\d+: +(?:[0-9a-f]+ )+?) *.{16}\n`,
			text: `SID {{.ServiceID}} GID {{gid .PortGID}} PKey {{.PKey}} Lease {{.Lease}} s Name {{.Name}}
				Data8 {{range 16}}{{printf "%02x " (at $.Data8 .)}}{{end}} Data16 {{range 8}}{{printf "%04x " (at $.Data16 .)}}{{end}}
				Data32 {{range 4}}{{printf "%08x " (at $.Data32 .)}}{{end}} Data64 {{range 2}}{{printf "%016x " (at $.Data64 .)}}{{end}}`,
		},
		{
			types: "mcmember mcmember-I", attribute: 0x38, size: 52, filters: "|l=0xc012|l=0xf0000012|k=0x8012|L=13|u=" + aGID + "|m=" + aGroup,
			tame: func(r sample) {
				r.set(288, 2, 3)
				r.mtu(306, 6)
				r.rate(338, 6)
				r.below(346, 6, 32)
			},
			text: `GID {{gid .MGID}} PortGid {{gid .PortGID}}
				Membership {{if bit .JoinState 0}}Full{{end}} {{if bit .JoinState 1}}Non{{end}} {{if bit .JoinState 2}}Sendonly{{end}}
				MLID {{.MLID}} PKey {{.PKey}} Mtu {{.MTU}} Rate ` + misnamedRate + ` PktLifeTime {{.PacketLife}}
				QKey {{.QKey}} SL {{.SL}} FlowLabel {{.FlowLabel}} HopLimit {{.HopLimit}} TClass {{.TrafficClass}}`,
		},
		{types: "inform", attribute: 0xF3, size: 48, filters: lidFilters, tame: tameInform(256, 360), text: `SubLID {{.SubscriberLID}}` + informText},
		{types: "inform-I", attribute: 0xF3, size: 60, filters: "|u=" + aGID, tame: tameInform(368, 456), text: `SubGID {{gid .SubscriberGID}}` + informText},
		{
			types: "vfinfo", attribute: 0x89, size: 128, filters: fabricFilters, tame: tameFabric,
			text: `vFabric Index {{.Index}} Name {{.Name}} ServiceId {{.ServiceID}} MGID {{gid .MGID}} PKey {{.PKey}} SL {{.SL}}
				{{with .MulticastSL}} McastSL {{.}} {{end}} Select {{as .SelectedBy "none" "0" "PKey,SL" "3 PKEY SL" "PKey" "1 PKEY" "SL" "2 SL"}}
				PktLifeTimeMult {{or .PacketLifeFactor "unspecified"}} MaxMtu {{or .MTU "unlimited"}}
				MaxRate {{if .RateGbps}}` + misnamedRate + `{{else}}unlimited{{end}}
				Options {{.OptionMask}} {{pick .Security "" "Security"}} {{pick .QoS "" "QoS"}} {{pick .FlowControlOff "" "FlowCtrlDisable"}}
				QOS {{if not (n .QoS)}} Disabled {{else if not (n .HighPriority)}} Bandwidth {{.BandwidthPercent}}
				{{else if n .BandwidthPercent}} Bandwidth {{.BandwidthPercent}} Priority high {{else}} HighPriority {{end}}
				PreemptionRank {{.PreemptionRank}} HoQLife {{.HOQLife}}`,
		},
		{
			types: "vfinfocsv", attribute: 0x89, size: 128, filters: fabricFilters, tame: tameFabric,
			text: `{{.Name}} {{.Index}} {{.PKey}} {{.SL}} {{or .MTU "unlimited"}} {{if .RateGbps}}` + misnamedRate + `{{else}}unlimited{{end}}
				{{.OptionMask}} {{or .MulticastSL ""}}`,
		},
		{
			types: "vfinfocsv2", attribute: 0x89, size: 128, filters: fabricFilters, tame: tameFabric,
			text: `{{.Name}} {{.Index}} {{.PKey}} {{.SL}} {{n .MTUCode}} {{n .RateCode}} {{.OptionMask}} {{or .MulticastSL ""}}`,
		},
		{
			types: "fabricinfo", attribute: 0x8D, size: 408,
			tame: func(r sample) {
				for count := range uint16(10) {
					r.set(32*count, 2, 0) // Its sums have only 32 bits.
				}
			},
			text: `Number of HFIs {{.Adapters}} Number of Switches {{.Switches}} Number of Links {{.Links}}
				Number of HFI Links {{.AdapterLinks}} Internal {{.InternalAdapterLinks}} External {{.ExternalAdapterLinks}}
				Number of ISLs {{.SwitchLinks}} Internal {{.InternalSwitchLinks}} External {{.ExternalSwitchLinks}}
				Number of Degraded Links {{.DegradedLinks}} HFI Links {{.DegradedAdapterLinks}} ISLs {{.DegradedSwitchLinks}}
				Number of Omitted Links {{.OmittedLinks}} HFI Links {{.OmittedAdapterLinks}} ISLs {{.OmittedSwitchLinks}}`,
		},
		{
			types: "quarantine", attribute: 0x90, size: 216,
			tame: func(r sample) {
				r.name(24)
				r.name(136)
				r.among(720, 8, 1, 2)
				// opasaquery lists the spoofers first, so they get the low LIDs.
				r.set(1056, 32, 2+2*r.random.Uint64N(255))
				r.set(0, 1, uint64(r.n%2))
				r.set(1087, 1, uint64(1-r.n%2))
			},
			restated: `Nodes Quarantined.*`,
			text: `Connected to Port {{.TrustedPort}} of LID {{.TrustedLID}} NodeGUID {{.TrustedNodeGUID}}
				Offending Node Actual NodeGUID {{.ActualNodeGUID}} Violation s
				{{if has .Reasons "spoofing"}} NodeGUID NodeType Spoofing {{end}} {{if has .Reasons "description"}} NodeDesc Mismatch {{end}}
				{{if has .Reasons "node GUID"}} NodeGUID Mismatch {{end}} {{if has .Reasons "port GUID"}} PortGUID Mismatch {{end}}
				{{if has .Reasons "undefined link"}} Undefined Link {{end}} {{if has .Reasons "small MTU"}} Small MTU Size {{end}}
				{{if has .Reasons "VL count"}} Incorrect VL Count {{end}} {{if has .Reasons "maximum LID"}} MaximumLID unsupportable {{end}}
				{{with .ExpectedDescription}} Expected Node Description {{.}} {{end}} {{with .ExpectedNodeGUID}} Expected NodeGUID {{.}} {{end}}
				{{with .ExpectedPortGUID}} Expected PortGUID {{.}} {{end}}
				{{if has .Reasons "spoofing"}} SPOOFED NODE REPORTED INFORMATION May be falsified {{else}} Received node Information {{end}}
				Node Description {{.Description}} Type ` + nodeType + ` Ports {{.Ports}} PortNum {{.Port}} PartitionCap {{.PartitionCap}}
				NodeGUID {{.NodeGUID}} PortGUID {{.PortGUID}} SystemImageGuid {{.SystemGUID}} BaseVersion {{.BaseVersion}}
				SmaVersion {{.ClassVersion}} VendorID {{.VendorID}} DeviceId {{.DeviceID}} Revision {{.Revision}}`,
		},
	}...)
}

// signedLID suits the types in which opasaquery prints a LID with a sign.
func signedLID(r sample) { r.set(0, 1, 0) }

func tableForms() []form {
	forms := []form{
		{types: "scsc", attribute: 0x13, size: 40, text: channelMap(
			`LID {{.LID}} InputPort {{.InputPort}} OutputPort {{.OutputPort}} {{pick .Secondary "" "secondary"}}`, "SC", "SC", "OutputSCBySC")},
		{types: "slsc", attribute: 0x80, size: 40, text: channelMap("LID {{.LID}}", "SL", "SC", "SCBySL")},
		{types: "scsl", attribute: 0x81, size: 40, text: channelMap("LID {{.LID}}", "SC", "SL", "SLBySC")},
		{types: "scvlt", attribute: 0x83, size: 40, text: channelMap("LID {{.LID}} Port {{.Port}}", "SC", "VLT", "VLBySC")},
		{types: "scvlnt", attribute: 0x82, size: 40, text: channelMap("LID {{.LID}} Port {{.Port}}", "SC", "VLNT", "VLBySC")},
		{
			types: "vlarb", attribute: 0x36, size: 264, tame: func(r sample) { r.below(40, 8, 4) },
			text: `LID {{.LID}} Port {{.Port}} Table Type {{.Table}} {{if is .Table "preemption"}} Table {{end}}
				{{with .PreemptedByVL}} VL Preemptable VL s {{range entries .}} VL {{.Key}} {{range split .Value}} VL {{.}} {{end}}{{end}}
				{{else}} Indx VL Weight {{range entries .VLByEntry}} {{.Key}} {{.Value}} {{at $.WeightByEntry .Key}} {{end}}{{end}}`,
		},
		{
			types: "pkey", attribute: 0x33, size: 72, tame: func(r sample) { r.below(32, 16, 2048) },
			text: `LID {{.LID}} PortNum {{.Port}} BlockNum {{.Block}} {{range 32}}{{$index := add (mul $.Block 32) .}}
				{{if not (mod . 8)}} {{$index}} {{add $index 7}} {{end}} {{at $.PKeyByIndex $index}} {{end}}`,
		},
		{types: "linfdb", attribute: 0x15, size: 72, text: `LID {{.LID}} BlockNum {{.Block}} {{range entries .PortByLID}} LID {{.Key}} Port {{.Value}} {{end}}`},
		{
			types: "mcfdb", attribute: 0x17, size: 72,
			text: `LID {{.LID}} Position {{.Position}} BlockNum {{.Block}} {{range entries .PortsByMLID}} LID {{.Key}} PortMask {{mask .Value $.Position}} {{end}}`,
		},
		{
			types: "portgroup", attribute: 0x8B, size: 72, tame: signedLID,
			text: `LID {{.LID}} Block {{.Block}} {{range entries .PortsByGroup}} PG {{.Key}} Egress {{.Value}} {{end}}`,
		},
		{
			types: "portgroupfdb", attribute: 0x85, size: 72,
			text: `Switch LID {{.LID}} BlockNum {{.Block}} {{range entries .GroupByLID}} LID {{.Key}} PortGroup {{.Value}} {{end}}`,
		},
		{
			types: "bfrctrl", attribute: 0x8C, size: 140, tame: signedLID,
			text: `LID {{.LID}} Port {{.Port}} Global Shared AU {{.SharedLimit}}
				{{range entries .DedicatedLimitByVL}} VL {{.Key}} D {{.Value}} S {{at $.SharedLimitByVL .Key}} {{end}}`,
		},
		{
			types: "conginfo", attribute: 0x91, size: 12,
			tame: func(r sample) {
				signedLID(r)
				r.below(64, 16, 2)
			},
			text: `LID {{.LID}} Congestion Info {{pick .CreditStarvation "No CS" "CS"}} Control Table Capacity {{.ControlTableBlocks}}
				Congestion Log Size {{.LogEntries}}`,
		},
		{
			types: "swcongset", attribute: 0x92, size: 84, tame: signedLID, restated: `(Control Map: 0x\w+).*`,
			text: `LID {{.LID}} Control Map {{.ControlMap}} Per Port Mask Values Mask Type Flagged Ports Victim Mask {{.VictimPorts}}
				Credit Mask {{.CreditStarvationPorts}} Threshold {{.Threshold}} Packet Size {{.PacketSize}}
				CS Threshold {{.CreditStarvationThreshold}} CS ReturnDelay {{.CreditStarvationReturnDelay}} Marking Rate {{.MarkingRate}}`,
		},
		{
			types: "hficongset", attribute: 0x94, size: 206,
			tame: func(r sample) {
				signedLID(r)
				r.below(96, 16, 2)
			},
			text: `LID {{.LID}} Congestion Control Type {{.ControlledBy}} Based Entries {{range entries .TimerBySL}} SL {{.Key}}
				CCT Increase {{at $.IncreaseBySL .Key}} CCT Timer {{.Value}} CCT Trigger Threshold {{at $.TriggerThresholdBySL .Key}}
				CCT Min {{at $.MinimumBySL .Key}} {{end}}`,
		},
		{
			types: "hficongcon", attribute: 0x95, size: 138, tame: signedLID,
			// opasaquery numbers the entries of every block from 0.
			text: `LID {{.LID}} BlockNum {{.Block}} Max CCTI {{.LastIndex}} CCT Entries Block 0 {{range entries .ShiftByIndex}}
				Entry {{sub .Key (mul $.Block 64)}} Shift {{.Value}} Multiplier {{at $.MultiplierByIndex .Key}} {{end}}`,
		},
	}
	for i := range forms {
		forms[i].filters = lidFilters
	}
	return forms
}

func tamePortInfo(r sample) {
	r.among(220, 4, 1, 2, 3, 4)
	r.among(216, 4, 2, 3, 4, 5, 6, 9, 11)
	r.below(228, 4, 6)
	r.below(240, 2, 3)
	r.set(424, 8, uint64(r.n))
	r.below(432, 8, 64)
	for offset := uint16(448); offset < 496; offset += 16 {
		r.below(offset, 16, 4)
	}
	for offset := uint16(496); offset < 576; offset += 16 {
		r.below(offset, 16, 16)
	}
	r.among(576, 16, 1, 2, 4, 8)
	r.among(592, 16, 1, 2, 4, 8)
	for offset := uint16(609); offset < 624; offset += 5 {
		r.among(offset, 5, 0, 4)
	}
	r.below(656, 16, 16)
	r.below(672, 16, 16)
	for vl := range uint16(32) {
		r.below(1088+4*vl, 4, 8)
	}
	r.below(1958, 2, 2)
	r.mtu(1964, 4)
	// The log is in order and not full, as opasaquery prints any other out of order.
	for entry := range uint16(8) {
		start := 2000 + 128*entry
		r.below(start+48, 8, 64)
		r.below(start+56, 8, 64)
		r.set(start+64, 64, 0)
		if int(entry) < r.n%8 {
			r.set(start+64, 64, 1_700_000_000+uint64(entry)<<20+r.random.Uint64N(1<<20))
		}
	}
}

func portInfoForm() form {
	triple := func(label, field, words string) string {
		return strings.NewReplacer("F", field, "W", words).Replace("{{as .FActive W}} En {{as .FEnabled W}} Sup {{as .FSupported W}} ") + label
	}
	return form{
		types: "portinfo", attribute: 0x12, size: 378, filters: lidFilters, tame: tamePortInfo,
		restated: `((?:Capability3?|PortErrorActions): +0x\w+):.*|(?:Log: +)\d+|(?:Supported: )\(0x\w\)`,
		text: `PortLID {{.LID}} PortNum {{.Port}} {{.Port}} Subnet {{.GIDPrefix}} LocalPort {{.LocalPort}} PortState {{short .State}}
			{{if and (is .State "Initializing") (not (is .InitReason "none"))}} {{short (as .InitReason "link up" "linkup")}} {{end}}
			{{if is .State "Down"}}{{if not (is .LinkDownReason "none")}} {{short .LinkDownReason}}
			{{else if not (is .NeighborLinkDownReason "none")}} {{short .NeighborLinkDownReason}} {{end}}{{end}}
			PhysicalState {{as .PhysicalState "Port Configuration " "" "Error " "" " " ""}} OfflineDisabledReason {{short .OfflineReason}}
			IsSMConfigurationStarted {{pick .ConfigurationStarted "False" "True"}} NeighborNormal {{pick .NeighborNormal "False" "True"}}
			BaseLID {{.BaseLID}} SMLID {{.SMLID}} LMC {{.LMC}} SMSL {{.SMSL}} PortType {{.PortType}}
			LimtRsp Subnet {{.ResponseTime}} {{.SubnetTimeout}} BundleNextPort {{.BundleNextPort}} BundleLane {{.BundleLane}}
			Lease {{.MKeyLeasePeriod}} s Protect {{pick .MKeyProtection "Read-only" "Hide" "Secure"}}
			LinkWidth Act ` + triple("LinkWidthDnGrd", "Width", `"x" ""`) + ` ActTx {{as .DowngradeTxActive "x" ""}} Rx {{as .DowngradeRxActive "x" ""}}
			En {{as .DowngradeEnabled "x" ""}} Sup {{as .DowngradeSupported "x" ""}}
			LinkSpeed Act ` + triple("PortLinkMode Act ", "Speed", `"G" "Gb"`) + triple("PortLTPCRCMode Act ", "LinkMode", `"none" "Noop"`) +
			triple("NeighborMode", "CRC", `"" ""`) + ` MgmtAllowed {{pick .ManagementAllowed "No" "Yes"}} FWAuthBypass {{on .NeighborFirmwareBypass}}
			NeighborNodeType {{.NeighborType}} NeighborNodeGuid {{.NeighborNodeGUID}} NeighborPortNum {{.NeighborPort}}
			PortPacketFormats Sup {{as .PacketFormatsSupported "none" ""}} En {{as .PacketFormatsEnabled "none" ""}}
			Capability {{.CapabilityMask}} Capability3 {{.CapabilityMask3}} SM_TrapQP {{.TrapQP}} SA_QP {{.SAQP}}
			IPAddr IPV6 IPAddr IPv4 {{.IPv6}} {{.IPv4}} VLs Active {{.OperationalVLs}}+1
			VL {{with .VLPreemptCap}} PreemptCap {{.}} {{end}} Cap {{.VLCap}}+1
			{{with .VLHighLimit}} HighLimit {{.}} PreemptLimit {{$.VLPreemptLimit}} {{end}} VLFlowControlDisabledMask {{.FlowControlOffMask}}
			{{with .VLArbHighCap}} ArbHighCap {{.}} ArbLowCap {{$.VLArbLowCap}} {{end}}
			MulticastMask {{.MulticastMask}} CollectiveMask {{.CollectiveMask}}
			P_Key Enforcement In {{on .PartitionEnforcementIn}} Out {{on .PartitionEnforcementOut}} P_Keys P_Key_8B {{.PKey8B}} P_Key_10B {{.PKey10B}}
			MulticastPKeyTrapSuppressionEnabled {{.MulticastPKeyTrapSuppression}} ClientReregister {{.ClientReregister}}
			PortMode ActiveOptimize {{on .ActiveOptimize}} PassThru {{on .PassThrough}} VLMarker {{on .VLMarker}} 16BTrapQuery {{on .TrapQuery16B}}
			FlitCtrlInterleave Distance Max {{.FlitDistanceSupported}} Enabled {{.FlitDistanceEnabled}}
			MaxNestLevelTxEnabled {{.NestLevelTxEnabled}} MaxNestLevelRxSupported {{.NestLevelRxSupported}}
			FlitCtrlPreemption MinInitial {{.PreemptMinInitialBytes}} MinTail {{.PreemptMinTailBytes}} LargePktLim {{.LargePacketLimit}}
			SmallPktLimit {{.SmallPacketLimit}} MaxSmallPktLimit {{.MaxSmallPacketLimit}} PreemptionLimit {{.PreemptionLimit}}
			{{with .MaxLID}} MaxLID {{.}} {{end}} PortErrorActions {{.ErrorActionMask}}
			BufferUnits VL15Init {{.VL15Init}} VL15CreditRate {{.VL15CreditRate}} CreditAck {{.CreditAckUnit}} BufferAlloc {{.BufferAllocUnit}}
			MTU {{.MTUCap}} bytes MTU Active By VL {{range 32}} {{.}} {{at $.MTUByVL .}} {{end}}
			StallCnt VL {{range entries .StallCountByVL}} {{.Value}} {{end}}
			{{range 32}}{{if not (mod . 8)}} HOQLife VL {{.}} {{add . 7}} {{end}} {{at $.HOQLifeByVL .}} {{end}}
			ReplayDepth Buffer {{.ReplayBufferDepth}} Wire {{.ReplayWireDepth}} DiagCode {{.DiagCode}} LedEnabled {{on .LED}}
			LinkDownReason {{short .LinkDownReason}} NeighborLinkDownReason {{short .NeighborLinkDownReason}} OverallBufferSpace {{.BufferSpace}}
			Violations M_Key {{.MKeyViolations}} P_Key {{.PKeyViolations}} Q_Key {{.QKeyViolations}}
			{{range entries .LinkDownLog}}{{with .Value}} LinkDownError {{short .Reason}} Time {{when .Time}}
			NeighborLinkDownError {{short .NeighborReason}} Time {{when .Time}} {{end}}{{else}} LinkDownErrorLog None {{end}}`,
	}
}

func compatiblePortInfoForm() form {
	const speeds = `"SDR" "2.5Gb" "DDR" "5.0Gb" "QDR" "10.0Gb"`
	return form{
		types: "portinfo-I", attribute: 0x12, size: 68, filters: "|l=0x1234", restated: capabilities,
		tame: func(r sample) {
			const start = 32
			r.set(start+177, 1, 0) // no extended speeds
			for offset := uint16(232); offset < 256; offset += 8 {
				r.among(start+offset, 8, 1, 2, 4, 8)
			}
			for _, offset := range []uint16{256, 280, 284} {
				r.among(start+offset, 4, 1, 2, 4)
			}
			r.among(start+260, 4, 1, 2, 3, 4)
			r.among(start+264, 4, 2, 3, 4, 5, 6)
			r.among(start+268, 4, 1, 2)
			r.below(start+272, 2, 3)
			r.mtu(start+288, 4)
			r.among(start+296, 4, 1, 2, 3, 4, 5)
			r.among(start+332, 4, 1, 4, 5)
			r.below(start+339, 5, 20)
			r.among(start+344, 4, 1, 2, 3, 4, 5)
			r.set(start+496, 16, 0)
		},
		text: `{{define "VLs"}}{{as . "VL0-14" "5" "VL0-7" "4" "VL0-3" "3" "VL0-1" "2" "VL0" "1"}}{{end}}
			LID {{.LID}} PortNum {{.Port}} LocalPortNum {{.LocalPort}} PortState {{short .State}}
			PhysState {{as .PhysicalState "Port Configuration " "" "Error " "" " " ""}} DownDefault {{short .DownDefaultState}}
			LID {{.BaseLID}} LMC {{.LMC}} Subnet {{.GIDPrefix}} SMLID {{.SMLID}} SMSL {{.SMSL}}
			RespTimeout {{.ResponseTime}} SubnetTimeout {{.SubnetTimeout}}
			Lease {{.MKeyLeasePeriod}} s Protect {{pick .MKeyProtection "Read-only" "Hide" "Secure"}}
			MTU Active {{.NeighborMTU}} Supported {{.MTUCap}} VL Stall {{.VLStallCount}}
			LinkWidth Active {{.WidthActive}} Supported {{.WidthSupported}} Enabled {{.WidthEnabled}}
			LinkSpeed Active {{as .SpeedActive ` + speeds + `}} Supported {{as .SpeedSupported ` + speeds + `}} Enabled {{as .SpeedEnabled ` + speeds + `}}
			VLs Active {{template "VLs" .OperationalVLs}} Supported {{template "VLs" .VLCap}} HOQLife {{.HOQLife}}
			VL Arb Cap High {{.VLArbHighCap}} Low {{.VLArbLowCap}} HiLimit {{.VLHighLimit}} GUID Cap {{.GUIDCap}} Capability {{.CapabilityMask}}
			Violations M_Key {{.MKeyViolations}} P_Key {{.PKeyViolations}} Q_Key {{.QKeyViolations}}
			ErrorLimits Overrun {{.OverrunErrorLimit}} LocalPhys {{.LocalPhysicalErrorLimit}} DiagCode {{.DiagCode}}
			P_Key Enforcement In {{on .PartitionEnforcementIn}} Out {{on .PartitionEnforcementOut}}
			FilterRaw In {{on .FilterRawIn}} Out {{on .FilterRawOut}}`,
	}
}

func tameCable(r sample) {
	signedLID(r)
	r.among(60, 4, 2, 4, 4, 4)
	r.among(64, 8, 0x0D, 0x11, 0x18)
	at := func(address int) int { return address - 120 }
	vendor, part, revision, serial, date, connector := 148, 168, 184, 196, 212, 130
	if r.data[at(128)] == 0x18 {
		vendor, part, revision, serial, date, connector = 129, 148, 164, 166, 182, 203
		r.data[at(212)] %= 16
	} else if r.n%2 == 0 {
		r.data[at(140)] = 0xFF
	}
	for _, address := range []int{vendor, part, serial} {
		r.word(at(address), 16, 16, ' ')
	}
	r.word(at(revision), 2, 2, ' ')
	for i := range 8 {
		r.data[at(date+i)] = '0' + r.data[at(date+i)]%10
	}
	r.among(8*uint16(at(connector)), 8, 0, 0x0C, 0x0D, 0x23, 0x24)
}

func cableForm() form {
	return form{
		types: "cableinfo", attribute: 0x88, size: 136, filters: lidFilters, tame: tameCable,
		text: `LID {{.LID}} Port {{.Port}} PortType {{.PortType}} CableInfo Dump of Received Address and Data
			{{range entries .BytesByAddress}} {{.Key}} {{.Value}} {{end}}
			{{if .Identifier}} QSFP Interpreted CableInfo Identifier {{.Identifier}}
			{{if .PowerClass}} PowerClass Power Class {{.PowerClass}} {{printf "%.1f" (f .MaxPowerW)}}
			{{else}} CableMaxPower {{printf "%.2f" (f .MaxPowerW)}} {{end}} W max
			Connector {{as .Connector "not separable" "No separable connector"}} {{if .PowerClass}} NominalBR {{div .LaneMbps 1000}} Gb {{end}}
			DeviceTech {{if has .Technology "nm"}}{{if is .Connector "not separable"}} AOC {{else}} Optical transceiver {{end}}{{end}}
			{{as .Technology "other" "Other Undefined" "copper" "copper cable" "at both ends" "TX and RX repeaters"
				"at the far end" "RX repeaters" "at the near end" "TX repeaters"}}
			VendorName {{.Vendor}} VendorOUI {{.VendorOUI}} VendorPN {{.Part}} VendorRev {{.Revision}} {{with .BaseChecksum}} CC_BASE {{.}} {{end}}
			VendorSN {{.Serial}} {{with .DateCode}} DateCode 20{{slice . 0 2}} {{slice . 2 4}} {{slice . 4 6}} {{slice . 6}} {{end}}
			{{with .ExtendedChecksum}} CC_EXT {{.}} {{end}}{{end}}`,
	}
}
