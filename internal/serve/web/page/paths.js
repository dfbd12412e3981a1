
// Ways through the fabric. They follow from the cabling alone: the forwarding
// tables, which choose among them, could be had only by sending MADs.

const isCabled = port => ports.marks[port] & UP && peerOf(port) !== NONE;

// shortestPaths returns the ports on every shortest path from some nodes to
// others, and the fewest and most links that such a path has.
function shortestPaths(from, to) {
  const cabled = some => some.flatMap(portsOf).filter(isCabled);
  const switchesAt = some => unique(some.flatMap(node => nodes.kind[node] === SWITCH ? [node] : cabled([node]).map(port => nodeOf[peerOf(port)])))
    .filter(node => nodes.kind[node] === SWITCH);
  const ownLinks = some => nodes.kind[some[0]] === SWITCH ? 0 : 1;
  const uplinks = nodes.kind.map((kind, node) => kind === SWITCH ? cabled([node]).filter(port => kindAt(peerOf(port)) === SWITCH) : []);
  const neighbours = uplinks.map(some => some.map(port => nodeOf[ports.peer[port]]));
  const used = new Uint8Array(nodeOf.length), targets = switchesAt(to), lengths = new Set();

  for (const source of switchesAt(from)) {
    const distance = new Int32Array(nodes.kind.length).fill(NONE), order = [source], leadsOn = new Uint8Array(distance.length);
    distance[source] = 0;
    for (const near of order) {
      for (const far of neighbours[near]) {
        if (distance[far] !== NONE) continue;
        distance[far] = distance[near] + 1;
        order.push(far);
      }
    }
    for (const target of targets.filter(target => distance[target] !== NONE)) {
      leadsOn[target] = 1;
      lengths.add(distance[target] + ownLinks(from) + ownLinks(to));
    }
    for (const far of order.reverse()) {
      if (!leadsOn[far]) continue;
      neighbours[far].forEach((near, i) => {
        if (distance[near] + 1 === distance[far]) leadsOn[near] = used[uplinks[far][i]] = 1;
      });
    }
  }
  const own = [...from, ...to].filter(node => nodes.kind[node] !== SWITCH).flatMap(usedPortsOf);
  if (cabled(from).some(port => to.includes(nodeOf[peerOf(port)]))) lengths.add(1);
  return {
    ports: unique([...own, ...[...used.keys()].filter(port => used[port])].flatMap(endsOf)),
    fewest: Math.min(...lengths), most: Math.max(...lengths),
  };
}

// The paths of a large job take a while, and change only with the links that are up.
let lastPaths = {};

function pathsBetween(from, to) {
  const key = `${from} ${to} ${ports.marks.map(marks => marks & UP).join('')}`;
  if (lastPaths.key !== key || lastPaths.nodes !== nodes) lastPaths = { key, nodes, ...shortestPaths(from, to) };
  return lastPaths;
}

// WAITING is the stall, in tenths of a percent, that stands out from the stray waits of any busy port.
const WAITING = 10;

// stalledBehind returns the ports that wait to send to some switches, and those that wait for these in turn.
function stalledBehind(switches) {
  const reached = new Set(switches), stalled = [];
  for (const node of reached) {
    for (const sender of portsOf(node).filter(isCabled).map(peerOf)) {
      if (!(ports.stall[sender] >= WAITING)) continue;
      stalled.push(sender);
      if (kindAt(sender) === SWITCH) reached.add(nodeOf[sender]);
    }
  }
  return stalled;
}
