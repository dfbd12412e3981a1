
// The panel for the subject that is open.

// ticketText returns the open subject as plain text. It is null if that has no ticket.
let ticketText = null;
// copied says how the last copying of it went.
let copied = null;

// detailHeading may take a function that returns the paragraphs of a ticket.
function detailHeading(title, paragraphs) {
  const origin = () => `Seen ${fullTime(snapshot.swept ?? snapshot.taken)} by ${snapshot.host} via ${snapshot.via}${snapshot.simulated ? ', on a simulated fabric' : ''}.`;
  ticketText = paragraphs && (() => `${[...paragraphs(), isLive ? `${origin()}\n${location.href}` : origin()].join('\n\n')}\n`);
  return [
    heading(title, ticketText && button('more', copyTicket, copied === 'done' ? 'copied' : 'copy ticket'), button('more', closeSubject, 'close')),
    ticketText && copied === 'refused' && [remark('The browser kept the page from the clipboard. Here is the text.'), element('pre', '', ticketText())],
  ];
}

async function copyTicket() {
  try {
    await navigator.clipboard.writeText(ticketText());
    copied = 'done';
  } catch {
    copied = 'refused';
  }
  render();
}

// copyAsText leaves the page's colours behind. A selection across a link's table would lose which end is which, and becomes its ticket.
function copyAsText(event) {
  const selection = getSelection();
  if (selection.isCollapsed || event.target === byID('search')) return;
  const cells = [...byID('detail').querySelectorAll('.ends td')].filter(cell => selection.containsNode(cell, true));
  event.clipboardData.setData('text/plain', cells.length > 1 ? ticketText() : selection.toString());
  event.preventDefault();
}

function showDetail(subject, scene) {
  ticketText = null;
  const missing = () => remark(isAsking() || !hasMap() ? 'Asking the collector…'
    : subject.job ? `Job ${subject.job} is not running. pmdaib health --job tells of one that has ended.` : `This fabric has no ${Object.entries(subject).flat().join(' ')}.`);
  fill('detail', subject && (scene?.panel() ?? [detailHeading('Not found'), missing()]));
}

const section = (title, items, content) => items.length > 0 && [subheading(title), content(items)];
const lackRemark = () => countOf(snapshot.health?.leftOut) > 0 && remark('The page lacks some of the open findings. pmdaib health --nodes has all that are about this.');
const findingList = (title, findings) => section(title, findings, some => list(`detail ${title}`, some, 4, findingRow));

function pastList(keys) {
  const past = pastOf(keys), title = isLive ? 'Past findings' : 'Findings that ended in the last day';
  if (!past) return null;
  // A saved page picks from a list of the whole fabric's, which may have been cut.
  const none = countOf(past.leftOut) > 0 ? 'None is among those that the page holds.' : 'None is on record.';
  return findingList(title, newestFirst(past.findings)) || [subheading(title), remark(past.trouble ? `They cannot be read: ${past.trouble}.` : none)];
}

const wholeNode = node => `${nodes.guid[node]}:0`;

function nodeTable(node) {
  const lid = nodes.kind[node] === SWITCH && portsOf(node).map(port => ports.lid[port]).find(Boolean);
  return element('table', '',
    tableLine('Name', [figure(nodes.name[node]), element('small', '', nodeKind(node))]),
    tableLine('GUID', element('span', 'guid', nodes.guid[node])), lid > 0 && tableLine('LID', `${lid}`),
    tableLine('Ports', `${usedPortsOf(node).length} of ${nodes.ports[node]} in use`));
}

function nodePanel(node) {
  const used = usedPortsOf(node);
  return [
    detailHeading('Node'), nodeTable(node), findingList('Findings', findingsAbout(portsOf(node), [node])), lackRemark(),
    section(`Ports: faults, then by ${view.mode.name}`, used, some => portList('detail', some)), pastList([wholeNode(node)]),
  ];
}

// adapterRows shows every figure of an adapter's ports, so that the odd one stands out.
function adapterRows(node) {
  const used = usedPortsOf(node);
  if (used.length === 0) return nodeRow(node);
  return used.map(port => link('row adapter', portSubject(port), null,
    element('span', 'gist', linkLabel(port), healthOf([port], [node])),
    element('span', 'figures', quiet(rateOf(port) || 'no link'), modes().filter(mode => mode !== CONGESTION || !ports.stall).map(mode => {
      // Errors are counted where they are received, which for what the host sends is the switch.
      const value = mode === ERRORS ? Math.max(...endsOf(port).map(end => ports.errors[end])) : ports[mode.key][port];
      return set(element('span', '', valueIcon(mode, value), ` ${{ utilisation: 'sent', errors: 'error' }[mode.key] ?? mode.key} ${value === NONE ? 'unknown' : mode.format(value)}`), { title: mode.name });
    }))));
}

function hostPanel(adapters) {
  const name = hostOf(adapters[0]), guids = new Set(adapters.map(node => nodes.guid[node]));
  const own = new Set(findingsAbout(adapters.flatMap(portsOf), adapters));
  const jobs = (snapshot.jobs?.first ?? []).filter(job => expandHosts(job.nodes.toLowerCase()).includes(name.toLowerCase()));
  return [
    detailHeading(`Host ${name}`),
    findingList('Findings', openFindings().filter(finding => own.has(finding) || finding.behind?.some(guid => guids.has(guid)))), lackRemark(),
    subheading(plural(adapters.length, 'adapter')), list('detail', adapters.toSorted(byName), 32, adapterRows),
    button('more', () => startSearch(`${name} to `), 'paths to another host…'),
    section('Jobs', jobs, some => list('detail jobs', some, 4, jobRow)), pastList(adapters.slice(0, MOST_PLACES).map(wholeNode)),
  ];
}

function jobPanel(job, adapters) {
  const used = adapters.flatMap(usedPortsOf), answer = isLive && ask('job', { id: job.id }, snapshot.swept);
  const feeders = unique((answer?.findings ?? []).flatMap(finding => finding.evidence ?? []).filter(({ name }) => name.startsWith('fed_by')).map(({ text }) => text));
  return [
    detailHeading(`Job ${job.id}`),
    element('table', '', tableLine('Name', job.name), tableLine('User', job.user), tableLine('Partition', job.partition), tableLine('Hosts', job.nodes),
      tableLine('Started', fullTime(job.start)), tableLine('Sent', [jobTraffic(job), job.shared && element('small', '', 'with that of other jobs on its hosts')]),
      tableLine('Worst stall', valueText(STALL, job.stall)), job.findings !== NONE && tableLine('Findings', `${count(job.findings)} open that can touch it`)),
    remark('The map lights its hosts, and the shortest paths among them.'),
    answer ? [findingList('Findings since it started', answer.findings), leftOutRemark(answer.leftOut)] : findingList('Findings at its hosts', findingsAbout(used, adapters)),
    feeders.map(text => remark(`Congestion: ${text}.`)),
    section(`Its ports: faults, then by ${view.mode.name}`, used, some => portList('detail', some)),
  ];
}

function pathsPanel(from, to, { ports: some, fewest, most }) {
  const links = oncePerLink(some), values = ports[view.mode.key];
  const busier = port => endsOf(port).reduce((a, b) => values[b] > values[a] ? b : a);
  return [
    detailHeading(`Paths from ${from} to ${to}`),
    remark(fewest === Infinity ? 'No links that are up join the two.'
      : `These are all the shortest paths, of ${fewest < most ? `${fewest} to ` : ''}${plural(most, 'link')} each, and not the route itself. `
        + "The switches' tables choose that. To see it here, paste the table of pmdaib trace into the search box."),
    findingList('Findings on the way', findingsAbout(some)),
    section(`${plural(links.length, 'link')}: faults, then by ${view.mode.name}`, links, () => portList('detail', links.map(busier))),
  ];
}

function routePanel(senders) {
  return [
    detailHeading(`Route from ${portName(senders[0])}`), remark('These are the links that pmdaib trace named, as they are now. The route may since have changed.'),
    findingList('Findings on the way', findingsAbout(senders.flatMap(endsOf))),
    subheading(`${plural(senders.length, 'link')}, in order: ${view.mode.name}`), list('detail', senders, 16, port => valueRow(view.mode, port)),
  ];
}

const endName = end => `${end.name || end.guid}${end.port ? ` port ${end.label ?? end.port}` : ''}`;

function findingTicket(finding) {
  const cable = end => end.serial ? `, cable ${words(end.vendor, end.part)}, serial ${end.serial}` : '';
  return [
    `${finding.severity.toUpperCase()}${finding.muted ? ' (muted)' : ''} ${spaced(finding.kind)}: ${finding.text}`,
    `  Since ${fullTime(finding.since)}${finding.until ? `, until ${fullTime(finding.until)}` : ''}`,
    ...(finding.ends ?? []).map(end => `  At ${endName(end)}, GUID ${end.guid}${cable(end)}`),
    ...(finding.evidence ?? []).map(({ text }) => `  - ${text}`), `  Advice: ${finding.advice}`,
  ].join('\n');
}

function findingPanel(finding, links, behind, victims) {
  const isCongestion = finding.kind === 'congestion', now = finding.until ? ', as it is now' : '';
  const whole = (finding.ends ?? []).filter(end => end.port === 0).map(end => nodeWithGUID.get(end.guid)).filter(node => node !== undefined);
  return [
    detailHeading(finding.until ? 'Finding that has ended' : 'Finding', () => [findingTicket(finding)]),
    element('p', 'gist', badge(finding), figure(spaced(finding.kind)), quiet(periodOf(finding))),
    element('p', 'plain', abridgeWithin(finding.text)), element('ul', '', (finding.evidence ?? []).map(({ text }) => element('li', '', abridgeWithin(text)))),
    element('p', 'plain advice', finding.advice),
    remark(`Since ${fullTime(finding.since)}`, finding.until && `, until ${fullTime(finding.until)}`),
    section(`${isCongestion ? 'Root' : 'Where'}${now}`, [...links, ...whole], () => [list('detail', links, 6, port => valueRow(view.mode, port)), whole.map(nodeRow)]),
    section('Ports stalled behind it now', victims, some => list('detail victims', some.toSorted((a, b) => ports.stall[b] - ports.stall[a]), 5, port => valueRow(STALL, port))),
    section(isCongestion ? 'Hosts held up' : 'Cut off', behind, some => list('detail behind', some, 5, nodeRow)),
  ];
}

function showTip(scene, { clientX, clientY } = {}) {
  fill('tip', scene?.tip());
  if (!scene) return;
  const tip = byID('tip'), margin = 18;
  const beside = (at, length, room) => `${Math.max(0, at + margin + length <= room ? at + margin : at - margin - length)}px`;
  Object.assign(tip.style, { left: beside(clientX, tip.offsetWidth, innerWidth), top: beside(clientY, tip.offsetHeight, innerHeight) });
}
