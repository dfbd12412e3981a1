
// A link's panel, and its ticket. Both are made from the same lines.

function nodeKind(node) {
  const kind = nodes.kind[node] === SWITCH ? `switch (${snapshot.tiers[nodes.tier[node]]})` : KIND_NAMES[nodes.kind[node]];
  return absent.has(node) ? `${kind}, not found now` : kind;
}

function rateOf(port) {
  const rate = snapshot.rates[ports.rate[port]];
  return port in ports.best ? `${rate} of ${snapshot.rates[ports.best[port]]}` : rate;
}

function statesOf(port) {
  const bits = ports.marks[port], states = [...marksIn(bits), ...bits & NOT_READ ? [{ name: 'not read' }] : []];
  return states.length ? states : [{ name: bits ? 'active' : 'unused' }];
}

function describeCounter({ name, total, rise, saturated }) {
  return [name.replace(/^Port|Counter$/g, ''), saturated ? 'stuck at its maximum' : `${rise && `+${count(BigInt(rise))}, `}total ${count(BigInt(total))}`];
}

// Darkness is -40 dBm, the least that a module can tell.
const light = lanes => lanes && `${lanes.map(milliwatts => Math.max(-40, 10 * Math.log10(milliwatts)).toFixed(1)).join(' ')} dBm`;
const ratio = ber => ber === undefined ? '' : ber ? ber.toExponential(1) : '0';
const words = (...some) => some.filter(Boolean).join(' ');

// A line has the text for one end, from its port and its details. It may also have a richer
// cell. One that is optional is left out unless an end has some text for it.
const LINK_LINES = [
  { name: 'Node', text: port => `${nodes.name[nodeOf[port]]}, ${nodeKind(nodeOf[port])}`, cell: port => [nodeLink(nodeOf[port]), element('small', '', nodeKind(nodeOf[port]))] },
  { name: 'GUID', text: port => nodes.guid[nodeOf[port]], cell: port => element('span', 'guid', nodes.guid[nodeOf[port]]) },
  { name: 'Port', text: port => `${numberAndLabel(port)}${ports.lid[port] ? `, LID ${ports.lid[port]}` : ''}` },
  { name: 'State', text: port => statesOf(port).map(state => state.name).join(', '), cell: port => statesOf(port).map(state => element('div', '', state.bit && [markIcon(state), ' '], state.name)) },
  { name: 'Rate', text: rateOf },
  { name: 'Sent', text: port => ports.sent[port] !== NONE && throughput(ports.sent[port]) },
  ...MODES.map(mode => ({
    name: mode.name, optional: mode === STALL,
    text: port => ports[mode.key] && portText(mode, port),
    cell: port => [valueIcon(mode, ports[mode.key][port]), ' ', portText(mode, port)],
  })),
  {
    name: 'Counters', optional: true,
    text: (_, { counters }) => counters.map(counter => describeCounter(counter).join(' ')).join('; '),
    cell: (_, { counters }) => counters.map(describeCounter).map(([name, figures]) => element('div', '', name, element('small', '', figures))),
  },
  ...Object.entries({
    'Cable': cable => words(cable.vendor, cable.part) || cable.unread,
    'Serial': cable => cable.serial,
    'Kind': cable => words(cable.length_m && `${cable.length_m} m`, cable.medium, cable.form),
    'Module': cable => cable.temperature_c !== undefined && `${cable.temperature_c.toFixed(0)} °C`,
    'Light in': cable => light(cable.rx_power_mw),
    'Light out': cable => light(cable.tx_power_mw),
    'Raw BER': cable => ratio(cable.raw_ber),
    'After FEC': cable => ratio(cable.effective_ber),
    'Last down': cable => cable.down_reason,
  }).map(([name, text]) => ({ name, optional: true, text: (_, { cable }) => cable && text(cable) })),
];

// linkLines returns each line with its text and its cell for each end.
function linkLines(port, details) {
  const ends = endsOf(port).map(port => [port, { ...details?.[keyOf(port)], counters: details?.[keyOf(port)]?.counters ?? snapshot.counters[port] ?? [] }]);
  return LINK_LINES.flatMap(({ name, text, cell, optional }) => {
    const texts = ends.map(end => text(...end));
    const cells = ends.map(([port, detail], end) => texts[end] ? cell?.(port, detail) ?? texts[end] : !optional && quiet('no value'));
    return optional && !texts.some(Boolean) ? [] : [{ name, optional, texts, cells }];
  });
}

const tableLine = (name, ...cells) => element('tr', '', element('th', '', name), cells.map(cell => element('td', '', cell)));
const linkTable = (port, details) => element('table', 'ends', linkLines(port, details).map(({ name, cells }) => tableLine(name, ...cells)));
const linkTitle = port => ports.peer[port] === NONE ? 'Port' : ports.marks[port] & UP ? 'Port and its peer' : 'Port and its last peer';

function nodeLink(node) {
  return link('name', nodes.kind[node] === HOST ? { host: hostOf(node) } : { node: nodes.guid[node] }, null, shortNames[node]);
}

function linkTicket(port, details) {
  const lines = linkLines(port, details);
  return [
    `InfiniBand ${ports.peer[port] === NONE ? 'port' : 'link'} ${endsOf(port).map(portName).join(' to ')}`,
    ...findingsAbout(endsOf(port)).map(findingTicket),
    ...endsOf(port).map((end, i) => [`At ${portName(end)}`,
      ...lines.filter(line => line.texts[i] || !line.optional).map(({ name, texts }) => `  ${name}: ${texts[i] || 'no value'}`)].join('\n')),
  ];
}

function linkPanel(port) {
  const ends = endsOf(port), keys = ends.map(keyOf), details = detailsOf(keys);
  // A live page draws them empty at first, so that their answer does not move what the reader is about to click.
  const drawn = isUsed(port) && (isLive || keys.some(key => details?.[key]?.readings)) && plots(ends.map(portName), keys.map(key => details?.[key]?.readings ?? []));
  return [
    detailHeading(linkTitle(port), () => linkTicket(port, details)),
    findingsAbout(ends).map(findingRow), lackRemark(), drawn, linkTable(port, details),
    !isLive && !drawn && snapshot.health && isUsed(port) && remark('A saved page has plots and cables only for the worst links, and for those with findings.'),
    pastList(keys),
  ];
}
