
// The top of the page: the verdict, how old it is, and the totals.

const VERDICTS = { healthy: 'Healthy', warning: 'Warning', critical: 'Critical', unknown: 'Cannot tell' };

// now is the time by the collector's clock. For a saved page the reader's has to
// do, but one that runs behind must not make the data look fresh.
const now = () => isLive ? Date.parse(snapshot.taken) + feed.sinceAnswer() : Math.max(Date.now(), Date.parse(snapshot.taken));

// A few seconds are allowed for, since a sweep that is due ten times a second is not late after one.
const isOverdue = at => hasMap() && secondsBetween(snapshot.swept, at) > 3 * Math.max(snapshot.sweepEvery, snapshot.interval) + (isLive ? 5 : 0);

// outOfDate says why a live page no longer shows the present, or is false.
function outOfDate() {
  if (!isLive || !snapshot.taken) return false;
  if (feed.isCutOff()) return `The collector has not answered since ${clockTime(snapshot.taken)}${feed.refusal && `: ${feed.refusal}`}. This is what it last said.`;
  return isOverdue(snapshot.taken) && `The collector has not ended a sweep since ${clockTime(snapshot.swept)}. The map is of that time.`;
}

function summary({ findings, leftOut }) {
  const counts = new Map();
  for (const one of [...findings ?? [], ...leftOut ?? []]) counts.set(severityOf(one), (counts.get(severityOf(one)) ?? 0) + (one.count ?? 1));
  const parts = [['critical', 'critical finding'], ['warning', 'warning'], ['muted', 'muted finding']].filter(([key]) => counts.has(key));
  return parts.map(([key, name]) => plural(counts.get(key), name)).join(', ') || 'No findings';
}

function verdict() {
  const { health } = snapshot, stale = outOfDate();
  if (stale) return { look: 'stale', word: 'Out of date', text: stale };
  if (health) return { look: health.verdict, word: VERDICTS[health.verdict], text: summary(health) };
  return isLive && { look: 'unknown', word: 'Cannot tell', text: feed.refusal ? `The agent says: ${feed.refusal}.` : (feed.failed ? 'The collector does not answer.' : 'Asking the collector…') };
}

// showAge runs every second, as it depends on the clock.
function showAge() {
  const { look, word, text } = verdict() || {};
  fill('verdict', word && [figure(word), element('span', '', text)]);
  byID('verdict').className = `card ${look}`;
  document.body.classList.toggle('stale', look === 'stale');
  document.title = `${word ? `${word}: ` : ''}${snapshot.simulated ? 'Simulated ' : ''}InfiniBand fabric${snapshot.host ? ` at ${snapshot.host}` : ''}`;
  const form = !isLive ? 'Saved page' : look === 'stale' ? 'Not updating' : 'Live';
  fill('age', hasMap() && `${form}. Swept ${fullTime(snapshot.swept)}, ${duration(secondsBetween(snapshot.swept, now()))} ago`);
}

function showHeader() {
  const { host, via, manager, fabrics = [], gaps, waiting } = snapshot, unread = portsWith(NOT_READ).length;
  byID('simulated').hidden = !snapshot.simulated;
  fill('origin', via && `${host} via ${via}${manager && `, SM on ${manager}`}`);
  fill('fabrics', fabrics.length > 1 && fabrics.map(name => set(element('a', '', name), { href: `?${new URLSearchParams({ fabric: name })}`, 'aria-current': name === via })));
  fill('notices', [
    waiting && `There is no map yet: ${waiting.replace(/^not ready: /, '')}.`,
    hasMap() && !snapshot.inTouch && 'The collector is out of touch with the fabric. This is what it last knew.',
    !isLive && isOverdue(snapshot.taken) && `The newest sweep was already ${duration(secondsBetween(snapshot.swept, snapshot.taken))} old when this page was made.`,
    gaps.count > 0 && `Discovery could not see past ${plural(gaps.count, 'place')}, so a part of the fabric may be missing.`,
    unread > 0 && `The sweep left out ${plural(unread, 'port')}: excluded, in another collector's share, or new.`,
  ].filter(Boolean).map(text => element('p', 'notice', text)));
  fill('totals', totals().filter(total => !total.isHidden).map(({ key, look = '', value, label, mark, mode }) =>
    link(`card total ${look}`, { show: key }, mode, figure(value), element('small', '', mark && [markIcon(mark), ' '], label))));
  showAge();
}

// A total has a list of what it counts, and may have ports to light.
function totals() {
  if (!hasMap()) return [];
  const trouble = number => ({ look: number ? 'trouble' : 'clear', value: count(number) });
  const ofKind = (key, kind, one, many) => {
    const found = nodesOfKind(kind).filter(node => !absent.has(node)), worst = node => Math.max(0, ...usedPortsOf(node).map(troubleAt));
    return {
      key, value: count(found.length), label: noun(found.length, one, many), isHidden: found.length === 0 && kind !== SWITCH,
      list: () => list('detail', found.map(node => [node, worst(node)]).sort((a, b) => b[1] - a[1] || byName(a[0], b[0])), 12, ([node]) => nodeRow(node)),
    };
  };
  const marked = mark => {
    const byPort = mark.bit & (SILENT | SATURATED), number = (byPort ? portsWith : linksWith)(mark.bit).length;
    return {
      key: mark.name.replace(' ', '-'), mark, ...trouble(number), isHidden: number === 0 && mark.bit & (INACTIVE | SATURATED),
      label: `${noun(number, byPort ? 'port' : 'link')} ${mark.bit === SATURATED ? 'with a ' : ''}${mark.name}`,
      ports: number > 0 && (() => portsWith(mark.bit).flatMap(endsOf)), list: () => number ? list('detail', linksWith(mark.bit), 12, faultRow) : remark('There is none.'),
    };
  };
  const up = linksWith(UP), senders = portsWith(UP | SILENT).filter(port => kindAt(port) === HOST);
  const known = senders.map(port => ports.sent[port]).filter(megabytes => megabytes !== NONE), { changes } = snapshot;
  const traffic = `${known.length < senders.length ? '≥ ' : ''}${throughput(known.reduce((sum, megabytes) => sum + megabytes, 0))}`;
  return [
    ofKind('switches', SWITCH, 'switch', 'switches'), ofKind('adapters', HOST, KIND_NAMES[HOST]),
    ofKind('routers', ROUTER, KIND_NAMES[ROUTER]), ofKind('aggregation', AGGREGATION, KIND_NAMES[AGGREGATION]),
    { key: 'up', value: count(up.length), label: noun(up.length, 'link up', 'links up'), list: () => portList('detail', up) },
    {
      key: 'senders', value: known.length ? traffic : 'no value', label: 'sent by hosts', mode: UTILISATION,
      list: () => list('detail', senders.toSorted((a, b) => ports.sent[b] - ports.sent[a]), 12, port => valueRow(UTILISATION, port)),
    },
    ...MARKS.filter(mark => mark.bit !== FINDING).map(marked),
    { key: 'changes', ...changes ? trouble(changes.count) : { look: 'clear', value: 'no baseline' }, label: noun(changes?.count, 'change'), list: () => changeList('detail', 12) },
  ];
}
