
// The entries of lists. Each is a link to its subject's address.

const link = (className, subject, mode, ...children) => set(element('a', className, children), { href: addressOf(subject, mode ?? view.mode) });
const row = (subject, mode, ...children) => link('row', subject, mode, children);
const quiet = text => element('span', 'quiet', text);
const figure = text => element('b', '', text);
const valueText = (mode, value) => value === NONE ? 'no value' : mode.format(value);

function portText(mode, port) {
  const value = ports[mode.key][port], isBound = mode === CONGESTION && value !== NONE && ports.marks[port] & UNTIMED;
  return `${valueText(mode, value)}${isBound ? ' or more' : ''}`;
}

const portLabel = port => element('span', 'end', element('span', '', shortNames[nodeOf[port]]), quiet(`:${numberAndLabel(port)}`));

function linkLabel(port, arrow = '–') {
  const peer = ports.peer[port];
  return element('span', 'what link', portLabel(port), peer !== NONE && [quiet(arrow), portLabel(peer)]);
}

const linkMarks = port => endsOf(port).reduce((bits, end) => bits | marksAt(end), 0);
const hasErrors = port => endsOf(port).some(end => ports.errors[end] > 0);
const isStalled = port => ports.stall?.[port] >= STALL.alarm;

// troubleAt ranks a port by what is wrong at either end of its link. It is 0 if nothing is.
function troubleAt(port) {
  const bits = linkMarks(port);
  return bits & ANY_MARK ? 1 + MARKS.length - MARKS.indexOf(marksIn(bits)[0]) : Number(hasErrors(port));
}

// healthOf sums up some ports, and the nodes that they are all of.
function healthOf(some, whole = []) {
  const links = oncePerLink(some), bits = links.reduce((bits, port) => bits | linkMarks(port), 0);
  const words = [
    ...marksIn(bits).map(mark => [markIcon(mark), count(links.filter(port => linkMarks(port) & mark.bit).length)]),
    !(bits & FINDING) && whole.some(node => findingsOn.get(node)?.some(isLoud)) && markIcon(MARKS.at(-1)),
    !(bits & ANY_MARK) && (links.some(hasErrors) ? 'errors' : some.some(isStalled) && 'stalled'),
  ].filter(Boolean);
  if (words.length > 0) return element('span', 'health', words);
  // One of the findings that the page lacks may be about these.
  if (countOf(snapshot.health?.leftOut) > 0) return null;
  const isRead = links.some(port => ports.errors[port] !== NONE) && snapshot.inTouch;
  return element('span', `health ${isRead ? 'healthy' : 'quiet'}`, isRead ? 'ok' : bits ? 'no value' : 'unused');
}

function valueRow(mode, port) {
  const value = ports[mode.key][port], bits = linkMarks(port);
  return row(portSubject(port), mode, valueIcon(mode, value), linkLabel(port, mode === ERRORS ? '←' : '→'),
    marksIn(bits).map(markIcon), mode !== ERRORS && !(bits & ANY_MARK) && hasErrors(port) && element('span', 'health', 'errors'), figure(portText(mode, port)));
}

// portList puts every port in trouble first, and shows them all.
function portList(name, some, mode = view.mode) {
  const MOST_AT_ONCE = 40, values = ports[mode.key], trouble = new Map(some.map(port => [port, troubleAt(port)]));
  const sorted = some.toSorted((a, b) => trouble.get(b) - trouble.get(a) || values[b] - values[a] || a - b);
  const troubled = sorted.filter(port => trouble.get(port) > 0).length;
  return list(name, sorted, Math.max(6, Math.min(troubled, MOST_AT_ONCE)), port => valueRow(mode, port));
}

function faultRow(port) {
  const bits = linkMarks(port), marks = marksIn(bits);
  return row(portSubject(port), null, marks.map(markIcon), linkLabel(port), figure(bits & DEGRADED && rateOf(port) || marks[0].name));
}

const nodeRow = node => resultRow(nodeResult(node));

function resultRow({ subject, name, about, ports: some, nodes: whole }) {
  return row(subject, null, element('span', 'what end', element('span', '', name)), about && element('span', 'guid quiet', about), healthOf(some, whole));
}

const severityOf = finding => finding.muted ? 'muted' : finding.severity;
const badge = finding => element('span', `badge ${severityOf(finding)}`, severityOf(finding));

function periodOf({ since, until }) {
  return until ? `${dayAndTime(since)}, for ${duration(secondsBetween(since, until))}` : `for ${duration(secondsBetween(since, snapshot.taken))}`;
}

const modeFor = ({ kind }) => kind === 'congestion' ? STALL : null;

function findingRow(finding) {
  return link(`row finding ${severityOf(finding)}`, findingSubject(finding), modeFor(finding),
    element('span', 'gist', badge(finding), figure(spaced(finding.kind)), quiet(periodOf(finding))), element('span', 'note', abridgeWithin(finding.text)));
}

const newestFirst = findings => (findings ?? []).toSorted((a, b) => secondsBetween(a.until, b.until));
const countOf = leftOut => (leftOut ?? []).reduce((sum, { count }) => sum + count, 0);
const leftOutRemark = leftOut => countOf(leftOut) > 0 && remark(`${count(countOf(leftOut))} more are left out. pmdaib health lists them.`);

const jobTraffic = job => job.sent === NONE ? 'no value' : `${job.partial ? '≥ ' : ''}${throughput(job.sent)}`;

function jobRow(job) {
  return row({ job: job.id }, null, figure(job.id), element('span', 'what end', element('span', '', job.name, ' ', quiet(job.user))),
    job.findings > 0 && element('span', 'health', plural(job.findings, 'finding')), figure(jobTraffic(job)));
}
