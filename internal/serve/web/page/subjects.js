
// A subject is what the reader has opened or points at. It is held as the fields of the
// page's address, such as {port: KEY}, and so outlasts a snapshot and can be sent to others.

const portSubject = port => ({ port: keyOf(port) });
const findingSubject = ({ id, since }) => ({ finding: id, since: new Date(since).toISOString() });

// An adapter with one port in use has nothing to show but that.
function nodeSubject(node) {
  const used = usedPortsOf(node);
  return used.length === 1 && nodes.kind[node] !== SWITCH ? portSubject(used[0]) : { node: nodes.guid[node] };
}

// addressOf keeps the punctuation of keys legible.
function addressOf(subject, mode = view.mode) {
  const fields = new URLSearchParams({ ...subject, ...mode !== MODES[0] && { colour: mode.key } });
  return `#${fields}`.replace(/%(?:3A|2F|2C)/g, decodeURIComponent);
}

function readAddress(address) {
  const { colour, ...fields } = Object.fromEntries(new URLSearchParams(address.slice(1)));
  return {
    subject: Object.keys(SUBJECTS).some(kind => kind in fields) ? fields : null,
    mode: modes().find(({ key }) => key === colour || key in fields) ?? MODES[0],
  };
}

// nodeCalled returns the node with a GUID, or the only one with a name, or undefined.
function nodeCalled(name) {
  const lower = name.toLowerCase();
  if (nodeWithGUID.has(lower)) return nodeWithGUID.get(lower);
  const named = [...nodes.name.keys()].filter(node => isCalled(node, lower));
  return named.length === 1 ? named[0] : undefined;
}

// portCalled takes NODE:NUMBER.
function portCalled(name) {
  const colon = name.lastIndexOf(':');
  return portAt({ guid: nodes.guid[nodeCalled(name.slice(0, colon))], port: Number(name.slice(colon + 1)) });
}

// nodesCalled returns a host's adapters, or else the node of that name.
const nodesCalled = name => hosts.get(name.toLowerCase()) ?? [nodeCalled(name)].filter(node => node !== undefined);

// MOST_DRAWN is how many cables can be drawn before they hide the map.
const MOST_DRAWN = 150;
const drawable = some => some.length <= MOST_DRAWN ? some : [];

// Each kind of subject has a function that returns its scene, or nothing if there is no such thing. A scene has
// the ports that are outlined (bold), those whose cables are drawn (faint), those left lit, if not all, and a panel.
const SUBJECTS = {
  port({ port: key }) {
    const port = portCalled(key);
    return port !== undefined && { bold: [port], panel: () => linkPanel(port), tip: () => [heading(linkTitle(port), 'click to keep'), linkTable(port)] };
  },
  node({ node: name }) {
    const node = nodeCalled(name);
    return node !== undefined && { faint: usedPortsOf(node), panel: () => nodePanel(node), tip: () => [heading('Node', 'click to keep'), nodeTable(node)] };
  },
  host({ host }) {
    const adapters = adaptersOf(host), used = adapters.flatMap(usedPortsOf);
    return adapters.length > 0 && { bold: drawable(used), lit: () => used.flatMap(endsOf), panel: () => hostPanel(adapters) };
  },
  job({ job: id }) {
    const job = snapshot.jobs?.first.find(job => job.id === id), adapters = job && expandHosts(job.nodes).flatMap(adaptersOf);
    // A job on one host sends nothing across the fabric.
    const lit = () => unique(adapters.map(hostOf)).length > 1 ? pathsBetween(adapters, adapters).ports : adapters.flatMap(usedPortsOf).flatMap(endsOf);
    return job && { lit, panel: () => jobPanel(job, adapters) };
  },
  from({ from, to = '' }) {
    const ends = [from, to].map(nodesCalled);
    if (ends.some(some => some.length === 0)) return null;
    const paths = pathsBetween(...ends);
    return { faint: drawable(oncePerLink(paths.ports)), everyCable: true, lit: () => paths.ports, panel: () => pathsPanel(from, to, paths) };
  },
  route({ route }) {
    const senders = route.split(',').map(portCalled);
    return !senders.includes(undefined) && { bold: drawable(senders), lit: () => senders.flatMap(endsOf), panel: () => routePanel(senders) };
  },
  finding({ finding: id, since }) {
    const finding = findFinding(id, since);
    return finding && findingScene(finding);
  },
  show({ show: key }) {
    const total = totals().find(total => total.key === key);
    return total && { lit: total.ports, panel: () => [detailHeading(`${total.value} ${total.label}`), total.list()] };
  },
};

function sceneOf(subject) {
  const kind = subject && Object.keys(SUBJECTS).find(kind => kind in subject);
  return kind && SUBJECTS[kind](subject) || null;
}

// findFinding looks among the open ones, and then in the history. Without a time it takes the newest.
function findFinding(id, since) {
  const among = some => some?.filter(finding => finding.id === id && (!since || Date.parse(finding.since) === Date.parse(since)))
    .sort((a, b) => secondsBetween(a.since, b.since))[0];
  return among(openFindings()) ?? among(timelineHistory()?.findings) ?? among(pastOf(/0x[0-9a-f]{16}:\d+/.exec(id) ?? [])?.findings);
}

function findingScene(finding) {
  const ends = finding.ends ?? [], nodesAt = some => unique(some.map(end => nodeWithGUID.get(end.guid))).filter(node => node !== undefined);
  const named = ends.map(portAt).filter(port => port !== undefined), faint = nodesAt(ends.filter(end => end.port === 0)).flatMap(usedPortsOf);
  const behind = nodesAt((finding.behind ?? []).map(guid => ({ guid }))).filter(node => nodes.kind[node] !== AGGREGATION);
  // The ends of a congestion come in pairs, the sender first.
  const victims = finding.kind === 'congestion' && !finding.until
    ? stalledBehind(nodesAt(ends.filter((_, i) => i % 2 === 0))).filter(port => !named.includes(port)) : [];
  return {
    bold: oncePerLink(named), faint: victims.length > 0 ? drawable(victims) : faint, everyCable: victims.length > 0,
    lit: behind.length + victims.length > 0 && (() => [...named, ...faint, ...victims, ...behind.flatMap(usedPortsOf)]),
    panel: () => findingPanel(finding, oncePerLink(named), behind, victims),
  };
}
