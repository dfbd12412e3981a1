'use strict';

// The snapshot, and what follows from it. Nodes and ports are indexes into its columns.

const snapshot = JSON.parse(document.getElementById('snapshot').textContent);
const { nodes, ports } = snapshot;

// These follow snapshot.go.
const NONE = -1;
const [SWITCH, HOST, ROUTER, AGGREGATION] = [0, 1, 2, 3];
const [UP, DOWN, DEGRADED, SILENT, SATURATED, INACTIVE, NOT_READ] = [1, 2, 4, 8, 16, 32, 64];

const KIND_NAMES = ['switch', 'host adapter', 'router', 'aggregation node'];
const absent = new Set(nodes.absent);
const firstPort = new Int32Array(nodes.ports.length + 1);
const nodeOf = new Int32Array(ports.marks.length);
nodes.ports.forEach((count, node) => {
  firstPort[node + 1] = firstPort[node] + count;
  nodeOf.fill(node, firstPort[node], firstPort[node + 1]);
});

const portsOf = node => Array.from({ length: nodes.ports[node] }, (_, i) => firstPort[node] + i);
const numberOf = port => port - firstPort[nodeOf[port]] + 1;
// A technician looks for the label on the front panel. An older collector sends none.
const numberAndLabel = port => ports.labels?.[port] ? `${numberOf(port)} (${ports.labels[port]})` : `${numberOf(port)}`;
const kindAt = port => nodes.kind[nodeOf[port]];
const isUsed = port => ports.marks[port] !== 0;

// A managed switch calls itself "MF0;NAME:MODEL/U1", or "/L01" and so on inside a chassis.
function abridge(description) {
  const [, own, part] = /^MF\d+;(.+):[^:/]+(?:\/U1|(\/.+))$/.exec(description.trim()) ?? [];
  return own ? own + (part ?? '') : description.trim().replace(/^Mellanox Technologies (?=Aggregation Node$)/, '');
}

const shortNames = nodes.name.map((name, node) => abridge(name) || nodes.guid[node]);
const collator = new Intl.Collator('en', { numeric: true });
const byName = (a, b) => collator.compare(shortNames[a], shortNames[b]);

// peerOf leaves out a former peer that has another cable now.
function peerOf(port) {
  const peer = ports.peer[port];
  return peer !== NONE && ports.peer[peer] === port ? peer : NONE;
}

function portsWith(mark) {
  const found = [];
  ports.marks.forEach((marks, port) => marks & mark && found.push(port));
  return found;
}

// linksWith returns one end of each link that has a mark.
const linksWith = mark => portsWith(mark).filter(port => port < peerOf(port) || !(ports.marks[peerOf(port)] & mark));

// arrange puts every port on a tile: one for each switch, with its aggregation
// node, and one for the adapters at each switch. It returns the tiers, top first.
function arrange() {
  const switches = [...nodes.kind.keys()].filter(node => nodes.kind[node] === SWITCH).sort(byName);
  const tiers = snapshot.tiers.map(name => ({ name, tiles: [] }));
  const adapters = { name: 'Hosts', tiles: [], ofAdapters: true };
  const placed = new Uint8Array(nodeOf.length);
  for (const node of switches) {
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

// search returns the nodes whose name has every word, or whose node or port GUID
// has the digits, with or without 0x and colons. Exact names come first.
function search(text) {
  const query = text.trim().toLowerCase();
  const words = query.split(/\s+/);
  const digits = query.replace(/^(0x[0-9a-f]{16}):\d+$/, '$1').replace(/^0x|^[shr]-|:/g, '');
  const isGUID = /^[0-9a-f]+$/.test(digits) && (digits.length >= 6 || query.startsWith('0x'));
  const exact = [], others = [];
  nodes.name.forEach((name, node) => {
    const lower = name.toLowerCase();
    if (words.every(word => lower.includes(word)) || isGUID && `${nodes.guid[node]} ${nodes.portGUIDs[node] ?? ''}`.includes(digits)) {
      (shortNames[node].toLowerCase() === query ? exact : others).push(node);
    }
  });
  return exact.concat(others.length <= 5000 ? others.sort(byName) : others);
}
