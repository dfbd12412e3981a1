
// The snapshot, and what follows from it. Nodes and ports are indexes into its
// columns, and so mean nothing once another snapshot has been adopted.

// These follow snapshot.go.
const NONE = -1;
const [SWITCH, HOST, ROUTER, AGGREGATION] = [0, 1, 2, 3];
const [UP, DOWN, DEGRADED, SILENT, SATURATED, INACTIVE, NOT_READ, UNTIMED] = [1, 2, 4, 8, 16, 32, 64, 128];
// FINDING is the page's own mark, for a port that a finding names and that has no other.
const FINDING = 256;

const KIND_NAMES = ['switch', 'host adapter', 'router', 'aggregation node'];

// NO_MAP stands in for what a collector has yet to send.
const NO_MAP = {
  tiers: [], nodes: { guid: [], name: [], kind: [], ports: [], absent: [] }, counters: {}, gaps: { count: 0 },
  ports: { marks: [], peer: [], lid: [], utilisation: [], errors: [], congestion: [] },
};

let snapshot, nodes, ports;
let absent, firstPort, nodeOf, shortNames, nodeWithGUID;
// hosts holds each one's adapters, by its name in lower case.
let hosts;
// findingsAt holds the open findings by port, and findingsOn those about a whole node.
let findingsAt, findingsOn;

// adopt makes a snapshot the one that is shown, and returns whether its cabling is new.
function adopt(next) {
  snapshot = { ...NO_MAP, ...next, ports: { ...NO_MAP.ports, ...next.ports } };
  const isRecabled = snapshot.nodes !== nodes;
  ({ nodes, ports } = snapshot);
  if (isRecabled) indexNodes();
  indexFindings();
  return isRecabled;
}

function indexNodes() {
  absent = new Set(nodes.absent);
  firstPort = new Int32Array(nodes.ports.length + 1);
  nodeOf = new Int32Array(ports.peer.length);
  nodes.ports.forEach((count, node) => {
    firstPort[node + 1] = firstPort[node] + count;
    nodeOf.fill(node, firstPort[node], firstPort[node + 1]);
  });
  shortNames = nodes.name.map((name, node) => abridge(name) || nodes.guid[node]);
  nodeWithGUID = new Map(nodes.guid.map((guid, node) => [guid, node]));
  hosts = new Map();
  for (const node of nodesOfKind(HOST)) addTo(hosts, hostOf(node).toLowerCase(), node);
}

function indexFindings() {
  [findingsAt, findingsOn] = [new Map(), new Map()];
  for (const finding of openFindings()) {
    for (const end of finding.ends ?? []) {
      if (end.port === 0) addTo(findingsOn, nodeWithGUID.get(end.guid), finding);
      else addTo(findingsAt, portAt(end), finding);
    }
  }
}

function addTo(lists, key, item) {
  if (!lists.has(key)) lists.set(key, []);
  lists.get(key).push(item);
}

const unique = items => [...new Set(items)];
const openFindings = () => snapshot.health?.findings ?? [];
const hasMap = () => nodeOf.length > 0;

const nodesOfKind = kind => [...nodes.kind.keys()].filter(node => nodes.kind[node] === kind);
const portsOf = node => Array.from({ length: nodes.ports[node] }, (_, i) => firstPort[node] + i);
const isUsed = port => ports.marks[port] !== 0;
const usedPortsOf = node => portsOf(node).filter(isUsed);
const numberOf = port => port - firstPort[nodeOf[port]] + 1;
// A technician looks for the label on the front panel. An older collector sends none.
const numberAndLabel = port => ports.labels?.[port] ? `${numberOf(port)} (${ports.labels[port]})` : `${numberOf(port)}`;
const portName = port => `${shortNames[nodeOf[port]]}:${numberAndLabel(port)}`;
const kindAt = port => nodes.kind[nodeOf[port]];
// A key names a port in every snapshot, and is the first word of its name in PCP.
const keyOf = port => `${nodes.guid[nodeOf[port]]}:${numberOf(port)}`;

// portAt returns the port at a finding's end, or undefined.
function portAt({ guid, port }) {
  const node = nodeWithGUID.get(guid);
  return Number.isInteger(port) && port >= 1 && port <= nodes.ports[node] ? firstPort[node] + port - 1 : undefined;
}

// A host's name is the first word of its adapters' names.
const hostOf = node => nodes.name[node].trim().split(/\s+/)[0] || nodes.guid[node];
const adaptersOf = host => hosts.get(host.toLowerCase()) ?? [];

const collator = new Intl.Collator('en', { numeric: true });
const byName = (a, b) => collator.compare(shortNames[a], shortNames[b]);

// peerOf leaves out a former peer that has another cable now.
function peerOf(port) {
  const peer = ports.peer[port];
  return peer !== NONE && ports.peer[peer] === port ? peer : NONE;
}

// endsOf returns a port and its peer, or its last peer.
const endsOf = port => [port, ports.peer[port]].filter(end => end !== NONE);

function portsWith(mark) {
  const found = [];
  ports.marks.forEach((marks, port) => marks & mark && found.push(port));
  return found;
}

// oncePerLink drops a port whose peer comes before it.
function oncePerLink(some) {
  const seen = new Set();
  return some.filter(port => seen.add(port) && !seen.has(peerOf(port)));
}

const linksWith = mark => oncePerLink(portsWith(mark));

// findingsAbout returns, the worst first, the open findings that name some ports or all of their nodes.
function findingsAbout(some, whole = some.map(port => nodeOf[port])) {
  const found = new Set([...some.flatMap(port => findingsAt.get(port) ?? []), ...whole.flatMap(node => findingsOn.get(node) ?? [])]);
  return found.size > 0 ? openFindings().filter(finding => found.has(finding)) : [];
}

const isLoud = finding => !finding.muted;

// arrange puts every port on a tile: one for each switch, with its aggregation
// node, and one for the adapters at each switch. It returns the tiers, top first.
function arrange() {
  const tiers = snapshot.tiers.map(name => ({ name, tiles: [] }));
  const adapters = { name: 'Hosts', tiles: [], ofAdapters: true };
  const placed = new Uint8Array(nodeOf.length);
  for (const node of nodesOfKind(SWITCH).sort(byName)) {
    const tile = { node, name: shortNames[node], ports: portsOf(node) };
    const below = { node, name: `at ${tile.name}`, ports: [] };
    for (const peer of tile.ports.map(peerOf)) {
      if (peer === NONE || kindAt(peer) === SWITCH) continue;
      (kindAt(peer) === AGGREGATION ? tile : below).ports.push(peer);
      placed[peer] = 1;
    }
    tiers[nodes.tier[node]].tiles.push(tile);
    if (below.ports.length > 0) adapters.tiles.push(below);
  }
  const loose = portsWith(~0).filter(port => !placed[port] && kindAt(port) !== SWITCH);
  for (let i = 0; i < loose.length; i += 16) {
    adapters.tiles.push({ node: NONE, name: 'at no known switch', ports: loose.slice(i, i + 16) });
  }
  return [...tiers.reverse(), adapters].filter(tier => tier.tiles.length > 0);
}
