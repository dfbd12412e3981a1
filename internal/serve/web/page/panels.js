
// The cards that are always there, and the legend.

function showLegend(mode) {
  const counts = mode.steps.map(() => 0);
  ports[mode.key]?.forEach(value => value !== NONE && counts[stepOf(mode, value)]++);
  const swatch = fill => shape('svg', { class: 'swatch' }, shape('rect', { width: '100%', height: '100%', fill }));
  const steps = mode.steps.map(([from, label], step) =>
    set(element('div', 'step', swatch(colourOf(mode, from)), label, element('small', '', count(counts[step]))), { title: `${plural(counts[step], 'port')} at ${label}` }));
  const key = (picture, name) => element('span', '', picture, ` ${name}`);
  const frame = icon(square(0, { fill: ink.tile, stroke: colourOf(mode, mode.alarm), 'stroke-width': 2 }));
  const caption = element('div', 'step quiet', swatch('none'), mode.unit, element('small', '', 'ports'));
  fill('scale', caption, steps);
  fill('legend',
    key(valueIcon(mode, NONE), 'no value'), key(icon(square(4, { fill: ink.unused })), 'unused'),
    key(frame, `has a port at ${mode.steps[stepOf(mode, mode.alarm)][1]}`), MARKS.map(mark => key(markIcon(mark), mark.name)));
}

function showFindings() {
  const { health } = snapshot, open = openFindings();
  fill('findings', health && [
    heading('Findings', 'worst first'), list('findings', open, 6, findingRow), leftOutRemark(health.leftOut),
    open.length === 0 && remark(health.verdict === 'healthy' ? 'Nothing needs attention.' : 'The collector is not watching the fabric yet.'),
  ]);
}

function showJobs() {
  const { jobs } = snapshot;
  fill('jobs', jobs && [
    heading('Jobs', jobs.current && `${count(jobs.count)} running`), !jobs.current && remark('Slurm has not answered of late, so jobs may have begun or ended.'),
    list('jobs', jobs.first.toSorted((a, b) => (b.findings > 0) - (a.findings > 0) || b.sent - a.sent), 4, jobRow),
    jobs.count > jobs.first.length && remark(`The page holds the newest ${count(jobs.first.length)}.`),
  ]);
}

function showWorst() {
  fill('worst', hasMap() && [heading('Worst links', `over ${duration(snapshot.interval)}`), MODES.filter(mode => mode.worst).map(mode => {
    const worst = oncePerLink(snapshot.worst[mode.key]);
    const untimed = mode === CONGESTION ? portsWith(UNTIMED).length : 0;
    return [
      subheading(mode.worst), worst.length ? list(mode.key, worst, 4, port => valueRow(mode, port)) : remark(mode.nothing),
      untimed > 0 && remark(`${plural(untimed, 'port')} may be worse than shown, since a chip's tick is unknown.`),
    ];
  })]);
}

// showMarked lists a cable once, with the marks of both of its ends.
function showMarked() {
  const links = linksWith(ANY_MARK).sort((a, b) => troubleAt(b) - troubleAt(a));
  fill('marked', links.length > 0 && [heading('Marked links', count(links.length)), list('marked', links, 6, faultRow)]);
}

function noteList(name, { count: all, first }, shown) {
  return [list(name, first, shown, ({ kind, text, node, port }) => {
    // GUIDs would double the length, and a click shows them.
    const brief = text.replace(/0x[0-9a-f]{16}(:\d+(?: \([^ ()]+\))?)? "([^"]+)"/g, (_, port, name) => abridge(name) + (port ?? ''));
    const body = set(element('span', 'note', kind && figure(`${spaced(kind)} `), brief), { title: text });
    return node === NONE ? element('div', 'row', body) : row(port === NONE ? nodeSubject(node) : portSubject(port), null, body);
  }), all > first.length && remark(`The page holds the first ${count(first.length)} of ${count(all)}.`)];
}

function changeList(name, shown) {
  const { changes } = snapshot;
  return changes?.count ? noteList(name, changes, shown) : remark(changes ? 'The fabric matches its baseline.' : 'There is no baseline to compare with.');
}

// discoveryRemark dates names and rates by the last whole discovery. A later one looks only around a change.
function discoveryRemark() {
  const { discovered, discoveredWhole, taken } = snapshot;
  const age = time => `${duration(secondsBetween(time, taken))} ${isLive ? 'ago' : 'before this page was made'}`;
  return discoveredWhole ? remark(`All cabling, names and rates were last read ${age(discoveredWhole)}.`)
    : remark(`Cabling was last looked at ${age(discovered)}, perhaps only in part. Names and rates may be older.`);
}

function showNotes() {
  const { gaps } = snapshot;
  fill('changes', hasMap() && [heading('Topology changes', 'against the baseline'), changeList('changes', 5), discoveryRemark()]);
  fill('gaps', gaps.count > 0 && [heading('Not seen by discovery'), noteList('gaps', gaps, 5)]);
}

function showResults(found) {
  fill('results', found && [
    heading('Search', plural(found.length, 'match', 'matches')),
    found.length === 0 ? remark('Nothing matches. Try a name, leaf3:30, a GUID, LID 12, gpu[01-04], a job, gpu01 to gpu09, or the table of pmdaib trace.') : list('results', found, 6, resultRow),
  ]);
}
