
// Colours and marks. Each scale moves away from the background as its value grows,
// and each mark has a shape of its own, so nothing rests on telling hues apart.

const THEMES = {
  dark: {
    tile: '#1b2434', hole: '#0b0f16', unused: '#39445a', hollow: '#8793a8', label: '#b4bfd1', found: '#8ecbff', onFaint: '#ffffffcc',
    load: ['#364154', '#2d4b8a', '#29609b', '#24799e', '#35a78f', '#96d353', '#fff35c'],
    harm: ['#364154', '#6a4aa0', '#ad4b9c', '#f0716a', '#fdb36c', '#fff3b5'],
    red: '#ff6b5e', pink: '#f3a6ff', amber: '#ffc857', blue: '#8ecbff', plain: '#ffffff',
  },
  light: {
    tile: '#eef1f6', hole: '#ffffff', unused: '#a9b3c4', hollow: '#6b778c', label: '#39455a', found: '#0b62c4', onFaint: '#000000cc',
    load: ['#d3d9e3', '#93c9b9', '#62b3b4', '#3f95bb', '#2a6fb0', '#28479b', '#1d1160'],
    harm: ['#d3d9e3', '#e9b44c', '#ea8435', '#d1432f', '#9c1749', '#4a0a4d'],
    red: '#d21f12', pink: '#a11fb8', amber: '#a86400', blue: '#0b62c4', plain: '#141a24',
  },
};
let ink = THEMES.dark;

// A step holds the values from its own up to the next step's. A score is always called one, lest it pass for a count.
const SCORE = {
  unit: 'score', format: score => `score ${count(score)}`, ramp: 'harm', alarm: 100,
  steps: [[0, '0'], [1, '1+'], [25, '25+'], [100, '100+'], [1000, '1,000+'], [5000, '5,000+']],
};
const MODES = [
  {
    key: 'utilisation', name: 'Utilisation', unit: 'sent', worst: 'Busiest', nothing: 'No traffic was measured.', format: percent, ramp: 'load', alarm: 900,
    steps: [[0, '0%'], [1, '<10%'], [100, '10%+'], [250, '25%+'], [500, '50%+'], [750, '75%+'], [900, '90%+']],
  },
  { key: 'errors', name: 'Errors', worst: 'Most errors', nothing: 'No errors were counted.', ...SCORE },
  { key: 'congestion', name: 'Congestion', worst: 'Most congested', nothing: 'No congestion was measured.', ...SCORE },
  {
    key: 'stall', name: 'Stall', unit: 'time', format: percent, ramp: 'harm', alarm: 200,
    steps: [[0, '0%'], [1, '<1%'], [10, '1%+'], [200, '20%+'], [500, '50%+'], [800, '80%+']],
  },
];
const [UTILISATION, ERRORS, CONGESTION, STALL] = MODES;
// An older collector sends no stall.
const modes = () => MODES.filter(mode => mode !== STALL || ports.stall || !hasMap());

function stepOf(mode, value) {
  let step = mode.steps.length - 1;
  while (step >= 0 && value < mode.steps[step][0]) step--;
  return step;
}

const colourOf = (mode, value) => ink[mode.ramp][stepOf(mode, value)];

// Shapes fill a square of 10 by 10. The gravest comes first.
const MARKS = [
  { bit: DOWN, name: 'down', colour: 'red', path: 'M0 2 2 0 5 3 8 0 10 2 7 5 10 8 8 10 5 7 2 10 0 8 3 5Z' },
  { bit: SILENT, name: 'silent', colour: 'pink', path: 'M5 0A5 5 0 1 0 5.01 0ZM5 2.4A2.6 2.6 0 1 1 4.99 2.4Z' },
  { bit: DEGRADED, name: 'degraded', colour: 'amber', path: 'M0 1H10L5 10Z' },
  { bit: INACTIVE, name: 'not active', colour: 'blue', path: 'M1 0H4V10H1ZM6 0H9V10H6Z' },
  { bit: SATURATED, name: 'saturated counter', colour: 'plain', path: 'M5 0 10 5 5 10 0 5Z' },
  { bit: FINDING, name: 'other finding', colour: 'amber', path: 'M3 0H7L6.2 6.3H3.8ZM3.5 7.5H6.5V10H3.5Z' },
].map(mark => ({ ...mark, shape: new Path2D(mark.path) }));
const ANY_MARK = MARKS.reduce((bits, mark) => bits | mark.bit, 0);
const marksIn = bits => MARKS.filter(mark => bits & mark.bit);

function marksAt(port) {
  const bits = ports.marks[port];
  return !(bits & ANY_MARK) && findingsAt.get(port)?.some(isLoud) ? bits | FINDING : bits;
}

function paintMark(pen, mark, x, y, size) {
  pen.save();
  pen.translate(x, y);
  pen.scale(size / 10, size / 10);
  Object.assign(pen, { strokeStyle: ink.hole, lineWidth: 2.5, lineJoin: 'round', fillStyle: ink[mark.colour] });
  pen.stroke(mark.shape);
  pen.fill(mark.shape);
  pen.restore();
}

function paintSquare(pen, colour, x, y, size) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, size, size);
}

function paintUnused(pen, x, y, size) {
  const dot = size < 8 ? 1 : 2, inset = (size - dot) >> 1;
  paintSquare(pen, ink.unused, x + inset, y + inset, dot);
}

// A value fills its square, zero too. No value leaves it hollow.
function paintValue(pen, mode, value, x, y, size) {
  if (value !== NONE) return paintSquare(pen, colourOf(mode, value), x, y, size);
  paintSquare(pen, ink.hollow, x, y, size);
  paintSquare(pen, ink.hole, x + 1, y + 1, size - 2);
}

function paintPort(pen, mode, port, x, y, size) {
  const marks = marksAt(port);
  if (marks === 0) return paintUnused(pen, x, y, size);
  paintValue(pen, mode, ports[mode.key][port], x, y, size);
  if (marks & ANY_MARK && size >= 8) {
    const inset = Math.floor(size / 5);
    paintMark(pen, marksIn(marks)[0], x + inset, y + inset, size - 2 * inset);
  }
}

function paintNumber(pen, mode, port, number, x, y, size) {
  if (!isUsed(port) || marksAt(port) & ANY_MARK) return;
  const isStrong = stepOf(mode, ports[mode.key][port]) >= mode.steps.length - 3;
  Object.assign(pen, { fillStyle: isStrong ? ink.hole : ink.onFaint, font: '10px system-ui, sans-serif', textAlign: 'center', textBaseline: 'middle' });
  pen.fillText(number, x + size / 2, y + size / 2 + 1);
}

// sizeCanvas returns a pen that works in CSS pixels.
function sizeCanvas(canvas, width, height) {
  const scale = Math.ceil(devicePixelRatio);
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const pen = canvas.getContext('2d');
  pen.scale(scale, scale);
  return pen;
}

const icon = (...shapes) => shape('svg', { class: 'icon', viewBox: '-1 -1 12 12', 'aria-hidden': true }, shapes);
const square = (inset, look) => shape('rect', { x: inset, y: inset, width: 10 - 2 * inset, height: 10 - 2 * inset, ...look });
const markIcon = mark => icon(shape('title', {}, mark.name), shape('path', { d: mark.path, fill: ink[mark.colour] }));
const valueIcon = (mode, value) => icon(value === NONE ? square(-0.5, { fill: ink.hole, stroke: ink.hollow }) : square(-1, { fill: colourOf(mode, value) }));
