
// Small plots of a link's last sweeps, with a line for each end.

// A plot's top is the first of its tops that has room, so that a trickle does not look like a flood.
const PLOTS = [
  { key: 'utilisation', name: 'Sent', format: tenths => `${tenths / 10}%`, tops: [100, 500, 1000] },
  { key: 'errors', name: 'Errors a sweep', format: count, tops: [10] },
  { key: 'stall', name: 'Stalled', format: tenths => `${tenths / 10}%`, tops: [100, 500, 1000] },
];
const [PLOT_WIDTH, PLOT_HEIGHT] = [110, 44];

// The line of end 0 is solid, and that of end 1 dashed.
const endLine = (end, d) => shape('path', { class: `series end${end}`, d });
const endKey = end => shape('svg', { class: 'key', viewBox: '0 0 16 8', 'aria-hidden': true }, endLine(end, 'M0 4H16'));

// plots takes the name and the readings of each end. A line breaks where there is no value.
function plots(names, series) {
  const times = series.flat().map(reading => reading.at), [first, last] = [Math.min(...times), Math.max(...times)];
  const x = at => (last > first ? (at - first) / (last - first) * PLOT_WIDTH : PLOT_WIDTH).toFixed(1);
  const draw = ({ key, name, format, tops }) => {
    const peak = Math.max(NONE, ...series.flat().map(reading => reading[key])), top = tops.find(top => top >= peak) ?? peak;
    const lines = series.map((readings, end) => endLine(end, readings.map(({ at, [key]: value }, i) => {
      const point = `${x(at)} ${(PLOT_HEIGHT * (1 - value / top)).toFixed(1)}`, isJoined = i > 0 && readings[i - 1][key] !== NONE;
      return value === NONE ? '' : isJoined ? `L${point}` : `M${point}h0`;
    }).join('')));
    const caption = peak === NONE ? 'no value' : `peak ${format(peak)}`;
    return element('figure', '', element('figcaption', '', name, element('small', '', caption)), shape('svg', { viewBox: `-2 -3 ${PLOT_WIDTH + 4} ${PLOT_HEIGHT + 6}`, role: 'img', 'aria-label': `${name}, ${caption}` },
      shape('path', { class: 'axis', d: `M0 0H${PLOT_WIDTH}M0 ${PLOT_HEIGHT}H${PLOT_WIDTH}` }), lines, peak !== NONE && shape('text', { x: 0, y: 9 }, format(top))));
  };
  return element('div', 'plots', PLOTS.map(draw), element('div', 'plot-keys',
    names.map((name, end) => element('span', '', endKey(end), name)), quiet(times.length > 0 && `${clockTime(first)} to ${clockTime(last)}`)));
}
