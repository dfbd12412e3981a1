
// The findings of a period, as a bar for each and a lane for each kind.

const PERIODS = [['1 h', 1], ['24 h', 24], ['7 days', 7 * 24], ['90 days', 90 * 24]].map(([name, hours]) => ({ name, hours }));
const [HOUR, DAY] = PERIODS;
const TICKS = 4;
const SEVERITIES = [null, 'warning', 'critical'];

const timelineHistory = () => isLive ? askHistory((view.period ?? DAY).hours, []) : snapshot.history;

// usualPeriod is a day, unless all that is known would fit into an hour.
function usualPeriod(history) {
  const starts = [history?.wholeFrom ?? 0, ...[...history?.findings ?? [], ...openFindings()].map(finding => finding.since)];
  return starts.every(start => secondsBetween(start, snapshot.taken) < 3600) ? HOUR : DAY;
}

function showTimeline() {
  const history = snapshot.health && timelineHistory(), period = view.period ?? usualPeriod(history);
  const end = Date.parse(snapshot.taken), length = period.hours * 3600e3, start = end - length;
  const ended = newestFirst(history?.findings).filter(finding => Date.parse(finding.until) >= start);
  const across = time => Math.min(100, Math.max(0, 100 * (new Date(time) - start) / length));
  // A bar is never too thin to click, and one at the very end grows to the left.
  const bar = finding => {
    const LEAST = 0.6, to = Math.max(LEAST, finding.until ? across(finding.until) : 100), from = Math.min(across(finding.since), to - LEAST);
    return shape('a', { href: addressOf(findingSubject(finding), modeFor(finding) ?? view.mode), tabindex: -1 }, shape('title', {}, `${abridgeWithin(finding.text)} (${periodOf(finding)})`),
      shape('rect', { class: `bar ${severityOf(finding)}`, x: `${from.toFixed(2)}%`, width: `${(to - from).toFixed(2)}%`, height: '100%', rx: 2 }));
  };
  // The findings that the page lacks are a faint band behind the bars.
  const band = kind => (history?.lanes?.[kind] ?? []).map((severity, step, steps) => {
    const [from, to] = [step, step + 1].map(edge => across(Date.parse(history.since) + 1000 * secondsBetween(history.since, history.until) * edge / steps.length));
    return severity > 0 && to > from && shape('rect', { class: `band ${SEVERITIES[severity]}`, x: `${from.toFixed(2)}%`, width: `${(to - from).toFixed(2)}%`, height: '100%' });
  });
  const unknown = history && !history.trouble ? across(history.wholeFrom) : 100;
  const lane = (kind, findings) => element('div', 'lane', quiet(spaced(kind)), shape('svg', {},
    shape('rect', { class: 'unrecorded', width: `${unknown.toFixed(2)}%`, height: '100%' }), band(kind), findings.map(bar)));
  const lanes = new Map(Object.keys(history?.lanes ?? {}).map(kind => [kind, []]));
  // The gravest are drawn last, and so on top.
  for (const finding of [...ended, ...openFindings()].sort((a, b) => (severityOf(a) === 'critical') - (severityOf(b) === 'critical'))) addTo(lanes, finding.kind, finding);

  const periods = PERIODS.filter(({ hours }) => isLive || hours <= 24), tick = period.hours > 1 ? dayAndTime : time => clockTime(time).slice(0, 5);
  const about = history?.trouble ? `the history cannot be read: ${history.trouble}` : history && unknown > 0 && `on record from ${dayAndTime(history.wholeFrom)}`;
  fill('timeline', snapshot.health && [
    element('div', 'bar-top', element('h2', '', 'Timeline ', element('small', '', about)),
      set(element('div', 'choice', choiceButtons(periods, period, period => change({ period }))), { role: 'group', 'aria-label': 'Period' })),
    element('div', 'lanes', lanes.size > 0 ? [...lanes.keys()].sort().map(kind => lane(kind, lanes.get(kind))) : lane(history ? 'no findings' : '', [])),
    element('div', 'ticks', Array.from({ length: TICKS }, (_, i) => quiet(tick(start + i * length / TICKS)))),
  ]);
  fill('ended', ended.length > 0 && [heading('Findings that have ended', `in ${period.name}`), list('ended', ended, 3, findingRow), leftOutRemark(history.leftOut)]);
}
