
// Colours and marks. Each scale grows lighter with its value and each mark has
// a shape of its own, so nothing rests on telling hues apart.

const INK = { tile: '#1b2434', hole: '#0b0f16', zero: '#364154', unused: '#39445a', hollow: '#8793a8', label: '#b4bfd1', found: '#8ecbff' };

const count = (format => number => format.format(number))(new Intl.NumberFormat('en'));
const percent = tenths => `${(tenths / 10).toFixed(1)}%`;

// A step holds the values from its own up to the next step's.
const SCORE = {
  format: count, alarm: 100,
  steps: [
    [0, INK.zero, '0'], [1, '#6a4aa0', '1+'], [25, '#ad4b9c', '25+'],
    [100, '#f0716a', '100+'], [1000, '#fdb36c', '1,000+'], [5000, '#fff3b5', '5,000+'],
  ],
};
const MODES = [
  {
    key: 'utilisation', name: 'Utilisation', unit: 'sent', worst: 'Busiest', nothing: 'No traffic was measured.', format: percent, alarm: 900,
    steps: [
      [0, INK.zero, '0%'], [1, '#2d4b8a', '<10%'], [100, '#29609b', '10%+'], [250, '#24799e', '25%+'],
      [500, '#35a78f', '50%+'], [750, '#96d353', '75%+'], [900, '#fff35c', '90%+'],
    ],
  },
  { key: 'errors', name: 'Errors', unit: 'score', worst: 'Most errors', nothing: 'No errors were counted.', ...SCORE },
  { key: 'congestion', name: 'Congestion', unit: 'score', worst: 'Most congested', nothing: 'No congestion was measured.', ...SCORE },
];

function stepOf(mode, value) {
  let step = mode.steps.length - 1;
  while (step >= 0 && value < mode.steps[step][0]) step--;
  return step;
}

const colourOf = (mode, value) => mode.steps[stepOf(mode, value)][1];

// Shapes fill a square of 10 by 10. The gravest comes first.
const MARKS = [
  { bit: DOWN, name: 'down', colour: '#ff6b5e', shape: new Path2D('M0 2 2 0 5 3 8 0 10 2 7 5 10 8 8 10 5 7 2 10 0 8 3 5Z') },
  { bit: SILENT, name: 'silent', colour: '#f3a6ff', shape: new Path2D('M5 0A5 5 0 1 0 5.01 0ZM5 2.4A2.6 2.6 0 1 1 4.99 2.4Z') },
  { bit: DEGRADED, name: 'degraded', colour: '#ffc857', shape: new Path2D('M0 1H10L5 10Z') },
  { bit: INACTIVE, name: 'not active', colour: '#8ecbff', shape: new Path2D('M1 0H4V10H1ZM6 0H9V10H6Z') },
  { bit: SATURATED, name: 'saturated counter', colour: '#ffffff', shape: new Path2D('M5 0 10 5 5 10 0 5Z') },
];
const ANY_MARK = MARKS.reduce((bits, mark) => bits | mark.bit, 0);
const marksIn = bits => MARKS.filter(mark => bits & mark.bit);

function paintMark(pen, mark, x, y, size) {
  pen.save();
  pen.translate(x, y);
  pen.scale(size / 10, size / 10);
  Object.assign(pen, { strokeStyle: INK.hole, lineWidth: 2.5, lineJoin: 'round', fillStyle: mark.colour });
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
  paintSquare(pen, INK.unused, x + inset, y + inset, dot);
}

// A value fills its square, zero too. No value leaves it hollow.
function paintValue(pen, mode, value, x, y, size) {
  if (value !== NONE) return paintSquare(pen, colourOf(mode, value), x, y, size);
  paintSquare(pen, INK.hollow, x, y, size);
  paintSquare(pen, INK.hole, x + 1, y + 1, size - 2);
}

function paintPort(pen, mode, port, x, y, size) {
  const marks = ports.marks[port];
  if (marks === 0) return paintUnused(pen, x, y, size);
  paintValue(pen, mode, ports[mode.key][port], x, y, size);
  if (marks & ANY_MARK && size >= 8) {
    const inset = Math.floor(size / 5);
    paintMark(pen, marksIn(marks)[0], x + inset, y + inset, size - 2 * inset);
  }
}

function paintNumber(pen, mode, port, x, y, size) {
  if (!isUsed(port) || ports.marks[port] & ANY_MARK) return;
  const isLight = stepOf(mode, ports[mode.key][port]) >= mode.steps.length - 3;
  Object.assign(pen, { fillStyle: isLight ? INK.hole : '#ffffffcc', font: '10px system-ui, sans-serif', textAlign: 'center', textBaseline: 'middle' });
  pen.fillText(numberOf(port), x + size / 2, y + size / 2 + 1);
}

// sizeCanvas returns a pen that works in CSS pixels.
function sizeCanvas(canvas, width, height) {
  const scale = Math.ceil(devicePixelRatio);
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const pen = canvas.getContext('2d');
  pen.scale(scale, scale);
  return pen;
}

function icon(paint) {
  const canvas = Object.assign(document.createElement('canvas'), { className: 'icon' });
  paint(sizeCanvas(canvas, 13, 13), 13);
  return canvas;
}

const markIcon = mark => icon((pen, size) => paintMark(pen, mark, 1, 1, size - 2));
const valueIcon = (mode, value) => icon((pen, size) => paintValue(pen, mode, value, 0, 0, size));
