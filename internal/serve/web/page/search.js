
// Search takes whatever the page or PCP calls a thing. A result has a subject, a name, the ports
// that stand for it, and the nodes that it is all of. exact says that the whole of its name was typed.

// MOST_SORTED is as many results as can be sorted between two keys.
const MOST_SORTED = 5000;
// MOST_CELLS is more than the table of the longest route has.
const MOST_CELLS = 500;

function search(text) {
  // A link's label leads to its first end.
  const whole = text.trim().toLowerCase(), query = whole.replace(/(?:\s*[→←–]\s|(?<=^0x[0-9a-f]{16}:.*) -> ).*/s, '');
  const route = searchRoute(whole);
  if (route.length > 0) return route;
  const found = [searchPaths, searchFindings, searchJobs, searchLIDs, searchPorts, searchNodes].flatMap(searchKind => searchKind(query));
  const ranked = [...new Map(found.map(result => [Object.values(result.subject).join(), result])).values()];
  for (const result of ranked) result.trouble = result.ports.reduce((worst, port) => Math.max(worst, troubleAt(port)), 0);
  const byName = ranked.length <= MOST_SORTED ? (a, b) => collator.compare(a.name, b.name) : () => 0;
  return ranked.sort((a, b) => b.exact - a.exact || b.trouble - a.trouble || byName(a, b));
}

const portResult = (port, exact) => ({ subject: portSubject(port), name: portName(port), about: ports.lid[port] ? `LID ${ports.lid[port]}` : '', ports: [port], exact });
const nodeResult = (node, exact) => ({ subject: nodeSubject(node), name: shortNames[node], about: nodes.guid[node], ports: usedPortsOf(node), nodes: [node], exact });

const isCalled = (node, name) => [shortNames[node], nodes.name[node], nodes.guid[node]].some(own => own.trim().toLowerCase() === name);

// nodesMatching returns those whose name has every word, whose host is in a
// hostlist, or whose node or port GUID has the digits, with or without 0x and colons.
function nodesMatching(query) {
  const words = query.split(/\s+/), listed = new Set(/[[,]/.test(query) ? expandHosts(query) : []);
  const digits = query.replace(/^0x|^[shr]-|:/g, '');
  const isGUID = /^[0-9a-f]+$/.test(digits) && (digits.length >= 6 || query.startsWith('0x'));
  return [...nodes.name.keys()].filter(node => {
    const name = `${nodes.name[node]} ${shortNames[node]}`.toLowerCase();
    return words.every(word => name.includes(word))
      || listed.size > 0 && [hostOf(node), shortNames[node]].some(own => listed.has(own.toLowerCase()))
      || isGUID && `${nodes.guid[node]} ${nodes.portGUIDs[node] ?? ''}`.includes(digits);
  });
}

// searchNodes gives a host of several adapters once, if all of them match. It also takes "at leaf3" and "GUID and any name".
function searchNodes(typed) {
  const query = typed.replace(/^at (?=\S)|(?<=^0x[0-9a-f]{16})\s.*/s, ''), matching = new Set(nodesMatching(query));
  return [...matching].flatMap(node => {
    const adapters = nodes.kind[node] === HOST ? adaptersOf(hostOf(node)) : [], host = hostOf(node);
    if (adapters.length < 2 || !adapters.every(adapter => matching.has(adapter))) return [nodeResult(node, isCalled(node, query) || adapters.length === 1 && host.toLowerCase() === query)];
    return node !== adapters[0] ? [] : [{
      subject: { host }, name: host, about: plural(adapters.length, 'adapter'), ports: adapters.flatMap(usedPortsOf), nodes: adapters, exact: host.toLowerCase() === query,
    }];
  });
}

// searchPorts takes "leaf3:30", "leaf3 port 30", "leaf3:2 (1/2/1)", "leaf3 port 1/2/1" and whatever holds "GUID:30".
function searchPorts(query) {
  const [, name, number] = /(0x[0-9a-f]{16}):(\d+)\b/.exec(query) ?? /^(.*\S)(?:\s*:| port )\s*([^\s:]+)(?: \(.*\))?$/.exec(query) ?? [];
  if (!name) return [];
  const matching = nodesMatching(name), exact = matching.filter(node => isCalled(node, name));
  return (exact.length > 0 ? exact : matching).flatMap(portsOf)
    .filter(port => `${numberOf(port)}` === number || ports.labels?.[port]?.toLowerCase() === number).map(port => portResult(port, exact.length > 0));
}

// searchLIDs takes "LID 12", "12" and "0xc".
function searchLIDs(query) {
  const lid = Number(/^(?:lid[\s:=]*)?(\d{1,5}|0x[0-9a-f]{1,4})$/.exec(query)?.[1]);
  const found = lid ? [...ports.lid.keys()].filter(port => ports.lid[port] === lid) : [];
  return [
    ...unique(found.filter(port => kindAt(port) === SWITCH).map(port => nodeOf[port])).map(node => ({ ...nodeResult(node, true), about: `LID ${lid}` })),
    ...found.filter(port => kindAt(port) !== SWITCH).map(port => portResult(port, true)),
  ];
}

function searchJobs(query) {
  const wanted = query.replace(/^job\s+/, '');
  const isExact = job => job.id === wanted || `${job.id} ${job.user.toLowerCase()}` === wanted; // The second is its name in PCP.
  return (snapshot.jobs?.first ?? []).filter(job => isExact(job) || job.user.toLowerCase() === wanted || job.name.toLowerCase().includes(wanted)).map(job => ({
    subject: { job: job.id }, name: `job ${job.id} ${job.name}`, about: job.user, exact: isExact(job),
    ports: expandHosts(job.nodes).flatMap(adaptersOf).flatMap(usedPortsOf),
  }));
}

// searchPaths takes "gpu001 to gpu017".
function searchPaths(query) {
  const ends = query.split(/\s+to\s+|\s*->\s*/), found = ends.length === 2 ? ends.map(nodesCalled) : [[]];
  if (found.some(some => some.length === 0)) return [];
  return [{ subject: { from: ends[0], to: ends[1] }, name: `paths from ${ends[0]} to ${ends[1]}`, ports: pathsBetween(...found).ports, exact: true }];
}

// searchFindings takes the id of an open one, or its name in PCP, which starts with FABRIC/ID.
function searchFindings(query) {
  return openFindings().filter(finding => `/${query.split(/\s/)[0]}`.endsWith(`/${finding.id.toLowerCase()}`)).map(finding => ({
    subject: findingSubject(finding), name: abridgeWithin(finding.text), exact: true,
    ports: (finding.ends ?? []).map(portAt).filter(port => port !== undefined),
  }));
}

// searchRoute takes the table that `pmdaib trace` prints, in which each sender is followed by its receiver.
function searchRoute(query) {
  const cells = query.split(/\s{2,}/).slice(0, MOST_CELLS).map(cell => searchPorts(cell).filter(result => result.exact).flatMap(result => result.ports));
  const senders = cells.flatMap((named, i) => named.filter(port => cells[i + 1]?.includes(ports.peer[port])));
  return senders.length === 0 ? [] : [{
    subject: { route: senders.map(keyOf).join() }, name: `route from ${portName(senders[0])}`, about: plural(senders.length, 'link'), ports: senders, exact: true,
  }];
}
