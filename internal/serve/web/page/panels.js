
// Everything around the map. Text from the fabric only ever becomes a text node.

const byID = id => document.getElementById(id);
const noun = (number, one, many = `${one}s`) => number === 1 ? one : many;
const plural = (number, one, many) => `${count(number)} ${noun(number, one, many)}`;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const button = (className, onclick, ...children) => Object.assign(element('button', className, ...children), { onclick });
const heading = (title, aside = '') => element('h2', '', title, element('small', '', aside));

function fill(id, ...children) {
  byID(id).replaceChildren(...children);
  byID(id).hidden = children.length === 0;
}

function duration(seconds) {
  const [unit, length] = [['days', 86400], ['h', 3600], ['min', 60]].find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.max(0, Math.round(seconds / length))} ${unit}`;
}

function throughput(megabytes) {
  const [unit, size] = [['TB/s', 1e6], ['GB/s', 1e3]].find(([, size]) => megabytes >= size) ?? [];
  return unit ? `${(megabytes / size).toFixed(1)} ${unit}` : `${megabytes} MB/s`;
}

const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

function showAge() {
  const when = new Date(snapshot.swept).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });
  // A reader's clock that runs behind the collector's must not make the data look fresh.
  const age = Math.max(secondsBetween(snapshot.swept, Date.now()), secondsBetween(snapshot.swept, snapshot.taken));
  byID('age').textContent = `Swept ${when}, ${duration(age)} ago`;
  byID('age').title = `Cabling discovered ${duration(secondsBetween(snapshot.discovered, snapshot.taken))} before this page was made. The page does not update.`;
}

function showHeader() {
  document.title = `${snapshot.simulated ? 'Simulated ' : ''}InfiniBand fabric at ${snapshot.host}`;
  byID('simulated').hidden = !snapshot.simulated;
  byID('origin').textContent = `${snapshot.host} via ${snapshot.via}${snapshot.manager && `, SM on ${snapshot.manager}`}`;
  const age = secondsBetween(snapshot.swept, snapshot.taken), unread = portsWith(NOT_READ).length;
  fill('notices', ...[
    !snapshot.inTouch && 'The collector is out of touch with the fabric. This is what it last knew.',
    age > 3 * Math.max(snapshot.sweepEvery, snapshot.interval) && `The newest sweep was already ${duration(age)} old when this page was made.`,
    snapshot.gaps.count > 0 && `Discovery could not see past ${plural(snapshot.gaps.count, 'place')}, so a part of the fabric may be missing.`,
    unread > 0 && `The sweep left out ${plural(unread, 'port')}: excluded, in another collector's share, or new.`,
  ].filter(Boolean).map(text => element('p', 'notice', text)));
}

function showTotals(marked) {
  const total = (className, value, ...label) => element('div', `card total ${className}`, element('b', '', value), element('small', '', ...label));
  const counted = (number, one, many) => total('', count(number), noun(number, one, many));
  const trouble = (number, ...label) => total(number ? 'trouble' : 'clear', count(number), ...label);
  const present = kind => nodes.kind.filter((own, node) => own === kind && !absent.has(node)).length;
  const sent = portsWith(UP | SILENT).filter(port => kindAt(port) === HOST).map(port => ports.sent[port]);
  const known = sent.filter(megabytes => megabytes !== NONE);
  const traffic = `${known.length < sent.length ? '≥ ' : ''}${throughput(known.reduce((sum, megabytes) => sum + megabytes, 0))}`;
  const { changes } = snapshot;
  fill('totals',
    counted(present(SWITCH), 'switch', 'switches'),
    ...[HOST, ROUTER, AGGREGATION].filter(present).map(kind => counted(present(kind), KIND_NAMES[kind])),
    counted(linksWith(UP).length, 'link up', 'links up'),
    total('', known.length ? traffic : 'no value', 'sent by hosts'),
    ...marked.filter(({ mark, found }) => found.length > 0 || mark.bit !== INACTIVE).map(({ mark, found, unit }) =>
      trouble(found.length, markIcon(mark), ` ${noun(found.length, unit)} ${mark.bit === SATURATED ? 'with a ' : ''}${mark.name}`)),
    changes ? trouble(changes.count, noun(changes.count, 'change')) : total('clear', 'no baseline', 'changes'));
}

function showLegend(mode) {
  const counts = mode.steps.map(() => 0);
  ports[mode.key].forEach(value => value !== NONE && counts[stepOf(mode, value)]++);
  const steps = mode.steps.map(([, colour, label], step) => {
    const swatch = element('i', '');
    swatch.style.background = colour;
    return Object.assign(element('div', 'step', swatch, label, element('small', '', count(counts[step]))), { title: `${plural(counts[step], 'port')} at ${label}` });
  });
  const key = (picture, name) => element('span', '', picture, ` ${name}`);
  const frame = icon((pen, size) => {
    paintValue(pen, mode, mode.alarm, 0, 0, size);
    paintSquare(pen, INK.tile, 2, 2, size - 4);
  });
  const caption = element('div', 'step quiet', element('i', ''), mode.unit, element('small', '', 'ports'));
  fill('legend', element('div', 'scale', caption, ...steps), element('div', 'keys',
    key(valueIcon(mode, NONE), 'no value'), key(icon((pen, size) => paintUnused(pen, 0, 0, size)), 'unused'),
    key(frame, `has a port at ${mode.steps[stepOf(mode, mode.alarm)][2]}`), ...MARKS.map(mark => key(markIcon(mark), mark.name))));
}

// list shows the first few items, and more on request.
function list(items, first, render) {
  const holder = element('div', '');
  const extend = (from, to) => {
    holder.append(...items.slice(from, to).map(render));
    if (to >= items.length) return;
    holder.append(button('more', event => {
      event.currentTarget.remove();
      extend(to, to + 100);
    }, `${count(items.length - to)} more`));
  };
  extend(0, first);
  return holder;
}

// row is a list's entry, which leads to its subject.
function row(subject, mode, ...children) {
  return Object.assign(button('row', () => select(subject, mode), ...children), {
    onpointerenter: () => map.trace(selected, subject), onpointerleave: () => map.trace(selected),
  });
}

const portLabel = port => element('span', 'end', element('span', '', shortNames[nodeOf[port]]), element('span', 'quiet', `:${numberAndLabel(port)}`));

function linkLabel(port, arrow = '–') {
  const peer = ports.peer[port];
  return element('span', 'what link', portLabel(port), ...peer === NONE ? [] : [element('span', 'quiet', arrow), portLabel(peer)]);
}

function valueRow(mode, port) {
  const value = ports[mode.key][port];
  return row({ port }, mode, valueIcon(mode, value), linkLabel(port, mode.key === 'errors' ? '←' : '→'),
    ...marksIn(ports.marks[port]).map(markIcon), element('b', '', value === NONE ? 'no value' : mode.format(value)));
}

function showWorst() {
  fill('worst', heading('Worst links', `over ${duration(snapshot.interval)}`), ...MODES.flatMap(mode => [
    element('h3', '', mode.worst),
    snapshot.worst[mode.key].length ? list(snapshot.worst[mode.key], 4, port => valueRow(mode, port)) : element('p', '', mode.nothing),
  ]));
}

function showMarked(marked) {
  const parts = marked.filter(({ found }) => found.length > 0).flatMap(({ mark, found }) => [
    element('h3', '', mark.name),
    list(found, 3, port => row({ port }, null, markIcon(mark), linkLabel(port), element('b', '', mark.bit === DEGRADED ? rateOf(port) : ''))),
  ]);
  fill('marked', ...parts.length ? [heading('Faults'), ...parts] : []);
}

function noteList({ count: all, first }) {
  const notes = list(first, 5, ({ kind, text, node, port }) => {
    // GUIDs would double the length, and a click shows them.
    const brief = text.replace(/0x[0-9a-f]{16}(:\d+(?: \([^ ()]+\))?)? "([^"]+)"/g, (_, port, name) => abridge(name) + (port ?? ''));
    const body = Object.assign(element('span', 'note', kind && element('b', '', `${kind.replace('_', ' ')} `), brief), { title: text });
    return node === NONE ? element('div', 'row', body) : row(port === NONE ? { node } : { port }, null, body);
  });
  return [notes, ...all > first.length ? [element('p', '', `The page holds the first ${count(first.length)} of ${count(all)}.`)] : []];
}

function showNotes() {
  const { changes, gaps } = snapshot;
  const nothing = changes ? 'The fabric matches its baseline.' : 'There is no baseline to compare with.';
  fill('changes', heading('Topology changes', 'against the baseline'), ...changes?.count ? noteList(changes) : [element('p', '', nothing)]);
  fill('gaps', ...gaps.count ? [heading('Not seen by discovery'), ...noteList(gaps)] : []);
}

function nodeKind(node) {
  const kind = nodes.kind[node] === SWITCH ? `switch (${snapshot.tiers[nodes.tier[node]]})` : KIND_NAMES[nodes.kind[node]];
  return absent.has(node) ? `${kind}, not found now` : kind;
}

function showResults(found) {
  if (!found) return fill('results');
  fill('results', heading('Search', plural(found.length, 'node')), found.length === 0 ? element('p', '', 'No name or GUID matches.')
    : list(found, 6, node => row({ node }, null, element('span', 'what end', element('span', '', shortNames[node])), element('span', 'guid quiet', nodes.guid[node]))));
}

function rateOf(port) {
  const rate = snapshot.rates[ports.rate[port]];
  return port in ports.best ? `${rate} of ${snapshot.rates[ports.best[port]]}` : rate;
}

function stateOf(port) {
  const bits = ports.marks[port];
  const states = marksIn(bits).map(mark => element('div', '', markIcon(mark), ` ${mark.name}`));
  if (bits & NOT_READ) states.push('not read');
  return states.length ? states : [bits ? 'active' : 'unused'];
}

function countersOf(port) {
  return (snapshot.counters[port] ?? []).map(({ name, total, rise, saturated }) => element('div', '', name.replace(/^Port|Counter$/g, ''),
    element('small', '', saturated ? 'stuck at its maximum' : `${rise && `+${count(BigInt(rise))}, `}total ${count(BigInt(total))}`)));
}

// portTable sets a port beside its peer.
function portTable(port) {
  const ends = [port, ports.peer[port]].filter(end => end !== NONE);
  const line = (label, cell) => element('tr', '', element('th', '', label), ...ends.map(end => element('td', '', ...[cell(end)].flat())));
  const missing = () => element('span', 'quiet', 'no value');
  const measure = mode => line(mode.name, end => {
    const value = ports[mode.key][end];
    return [valueIcon(mode, value), ' ', value === NONE ? missing() : mode.format(value)];
  });
  return element('table', '',
    line('Node', end => [element('b', '', nodes.name[nodeOf[end]]), element('small', '', nodeKind(nodeOf[end]))]),
    line('GUID', end => element('span', 'guid', nodes.guid[nodeOf[end]])),
    line('Port', end => `${numberAndLabel(end)}${ports.lid[end] ? `, LID ${ports.lid[end]}` : ''}`),
    line('State', stateOf),
    line('Rate', end => rateOf(end) || missing()),
    line('Sent', end => ports.sent[end] === NONE ? missing() : throughput(ports.sent[end])),
    ...MODES.map(measure),
    ...ends.some(end => end in snapshot.counters) ? [line('Counters', countersOf)] : []);
}

function describe({ port, node }, aside) {
  if (port !== undefined) {
    const title = ports.peer[port] === NONE ? 'Port' : ports.marks[port] & UP ? 'Port and its peer' : 'Port and its last peer';
    return [heading(title, aside), portTable(port)];
  }
  const line = (label, ...value) => element('tr', '', element('th', '', label), element('td', '', ...value));
  return [heading('Node', aside), element('table', '',
    line('Name', element('b', '', nodes.name[node]), element('small', '', nodeKind(node))),
    line('GUID', element('span', 'guid', nodes.guid[node])),
    line('Ports', `${portsOf(node).filter(isUsed).length} of ${nodes.ports[node]} in use`))];
}

function showDetail(subject, mode) {
  if (!subject) return fill('detail');
  const parts = describe(subject, button('more', () => select(null), 'close'));
  if (subject.port === undefined) {
    const values = ports[mode.key];
    parts.push(element('h3', '', `Ports by ${mode.name}`),
      list(subjectPorts(subject).sort((a, b) => values[b] - values[a]), 6, port => valueRow(mode, port)));
  }
  fill('detail', ...parts);
}

function showTip(subject, { clientX, clientY }) {
  fill('tip', ...subject ? describe(subject, 'click to keep') : []);
  const tip = byID('tip'), margin = 18;
  const beside = (at, length, room) => `${Math.max(0, at + margin + length <= room ? at + margin : at - margin - length)}px`;
  Object.assign(tip.style, { left: beside(clientX, tip.offsetWidth, innerWidth), top: beside(clientY, tip.offsetHeight, innerHeight) });
}
