
// The map. Each tier is lines of tiles, cut into strips. A strip is a canvas
// that holds pixels only while it is near the screen, so the cost of drawing
// does not grow with the fabric.

// A port takes pitch pixels, of which seam are left clear. A size has several
// scales, and the largest that shows the whole fabric is used.
const SIZES = [
  { name: 'Overview', scales: [3, 4, 5, 6, 8].map(pitch => ({ pitch, seam: pitch > 4 ? 1 : 0, pad: 0, gap: pitch - 1, label: 0 })) },
  { name: 'Names', scales: [9, 10, 12].map(pitch => ({ pitch, seam: 1, pad: 4, gap: 5, label: 15 })) },
  { name: 'Large', scales: [22, 28, 36].map(pitch => ({ pitch, seam: 2, pad: 7, gap: pitch - 14, label: 20, numbered: true })) },
];
const FRAME = 2;
const HEADING_HEIGHT = 26;
const CABLE_ROOM = 36; // between tiers, on a map so small that every cable is drawn
const STRIP_HEIGHT = 400;

class FabricMap {
  constructor() {
    this.scroller = document.getElementById('scroller');
    this.holder = document.getElementById('tiers');
    this.overlay = document.getElementById('overlay');
    this.strips = new Map(); // by canvas
    this.lit = null; // the ports that are not dimmed, if any are
    this.watcher = new IntersectionObserver(entries => {
      for (const { target, isIntersecting } of entries) {
        const strip = this.strips.get(target);
        if (!strip) continue;
        strip.near = isIntersecting;
        this.paintStrip(strip);
      }
    }, { root: this.scroller, rootMargin: `${STRIP_HEIGHT}px` });
  }

  // take is to be followed by layOut.
  take(tiers) {
    this.tiers = tiers;
    this.tileOf = new Array(nodeOf.length);
    for (const tier of tiers) {
      tier.usualCells = tier.tiles.map(tile => tile.ports.length).sort((a, b) => a - b)[Math.floor(tier.tiles.length * 0.7)];
      for (const tile of tier.tiles) {
        tile.tier = tier;
        for (const port of tile.ports) this.tileOf[port] = tile;
      }
    }
  }

  // flow sets a tier's tiles in lines. With names, a tile is like a front panel,
  // the odd ports above the even ones; without, it is a block.
  flow({ tiles, usualCells }, { pitch, seam, pad, gap, label }) {
    const room = this.holder.clientWidth - 2 * FRAME;
    const widthOf = (cells, rows) => Math.max(Math.ceil(cells / rows) * pitch - seam + 2 * pad, label ? 100 : 0);
    let rows = label ? 2 : Math.max(1, Math.floor(Math.sqrt(usualCells)));
    const most = tiles.reduce((most, tile) => Math.max(most, tile.ports.length), 0);
    while (widthOf(most, rows) > room && rows < most) rows += 2;
    const height = rows * pitch - seam + 2 * pad + label, step = height + gap;

    const lines = [];
    let x = Infinity, widest = 0;
    for (const tile of tiles) {
      const cells = tile.ports.length; // nearly usual tiles are widened, to keep the columns
      const width = widthOf(3 * cells >= 2 * usualCells ? Math.max(cells, usualCells) : cells, rows);
      if (x + width > room) {
        lines.push([]);
        x = 0;
      }
      lines.at(-1).push({ tile, x, y: FRAME + (lines.length - 1) * step, width, height });
      widest = Math.max(widest, x + width);
      x += width + gap;
    }
    for (const box of lines.flat()) box.x += FRAME + Math.max(0, (room - widest) >> 1);
    return { rows, step, lines };
  }

  heightAt(scale) {
    return this.tiers.map(tier => this.flow(tier, scale)).reduce((sum, { lines, step }) => sum + HEADING_HEIGHT + lines.length * step + FRAME, 0);
  }

  // bestSize prefers names, even at the price of a little scrolling.
  bestSize() {
    const [overview, names, large] = SIZES, room = Math.max(this.scroller.clientHeight, 500);
    if (this.heightAt(large.scales[0]) <= room) return large;
    return this.heightAt(names.scales[0]) <= 2 * room ? names : overview;
  }

  layOut(size) {
    const { scrollTop } = this.scroller;
    this.size = size;
    this.scale = size.scales.findLast(scale => this.heightAt(scale) <= this.scroller.clientHeight) ?? size.scales[0];
    this.width = this.holder.clientWidth;
    this.watcher.disconnect();
    this.strips.clear();
    for (const tier of this.tiers) tier.grid = this.flow(tier, this.scale);
    const isTiny = this.scale.label > 0 && this.tiers.every(tier => tier.grid.lines.length === 1);
    this.holder.replaceChildren(...this.tiers.flatMap((tier, index) => {
      const { lines, step } = tier.grid, linesEach = Math.ceil(STRIP_HEIGHT / step);
      for (const box of lines.flat()) box.tile.box = box;
      const parts = [tier.heading = tierHeading(tier)];
      if (isTiny && index > 0) tier.heading.style.paddingTop = `${CABLE_ROOM}px`;
      for (let first = 0; first < lines.length; first += linesEach) {
        const canvas = Object.assign(document.createElement('canvas'), { width: 0, height: 0 });
        // The last strip has room for the frames of its last line.
        const own = lines.slice(first, first + linesEach), height = own.length * step + (own.at(-1) === lines.at(-1) ? FRAME : 0);
        Object.assign(canvas.style, { width: `${this.width}px`, height: `${height}px` });
        this.strips.set(canvas, { canvas, boxes: own.flat(), top: first * step, height });
        this.watcher.observe(canvas);
        parts.push(canvas);
      }
      return parts;
    }));
    this.isTiny = isTiny;
    this.scroller.scrollTop = scrollTop;
  }

  // cables returns one curve for each pair of tiles that links join, across tiers.
  cables() {
    const curves = new Set();
    for (const port of portsWith(UP)) {
      const [upper, lower] = [this.tileOf[port], this.tileOf[peerOf(port)]];
      if (!upper || !lower || topOf(upper.tier) >= topOf(lower.tier)) continue;
      const [fromX, toX] = [upper.box, lower.box].map(box => box.x + box.width / 2);
      const fromY = topOf(upper.tier) + FRAME + upper.box.height, toY = topOf(lower.tier) + FRAME, middle = (fromY + toY) / 2;
      curves.add(`M${fromX} ${fromY}C${fromX} ${middle} ${toX} ${middle} ${toX} ${toY}`);
    }
    return [...curves].map(d => shape('path', { d }));
  }

  paint() {
    fill('cables', this.isTiny && this.cables());
    for (const tier of this.tiers) tier.heading.lastChild.textContent = tierSummary(tier);
    for (const strip of this.strips.values()) if (strip.near) this.paintStrip(strip);
  }

  paintStrip({ canvas, boxes, top, height, near }) {
    if (!near) return sizeCanvas(canvas, 0, 0);
    const pen = sizeCanvas(canvas, this.width, height);
    pen.translate(0, -top);
    for (const { tile } of boxes) this.paintTile(pen, tile);
  }

  paintTile(pen, tile) {
    const { mode, scale, lit } = this, { box } = tile, values = ports[mode.key];
    const isLit = port => !lit || lit.has(port);
    const alpha = isBright => isBright ? 1 : 0.22, tileIsLit = tile.ports.some(isLit);
    const bits = tile.ports.reduce((bits, port) => bits | marksAt(port), !tile.tier.ofAdapters && findingsOn.get(tile.node)?.some(isLoud) ? FINDING : 0);
    const highest = tile.ports.reduce((highest, port) => Math.max(highest, values[port]), NONE);

    pen.globalAlpha = alpha(tileIsLit);
    pen.beginPath();
    pen.roundRect(box.x, box.y, box.width, box.height, scale.pad);
    // One port among thousands is easy to miss, so its tile gets a frame.
    if (highest >= mode.alarm || lit && tileIsLit) {
      Object.assign(pen, { strokeStyle: highest >= mode.alarm ? colourOf(mode, highest) : ink.found, lineWidth: 2 * FRAME });
      pen.stroke();
    }
    pen.fillStyle = ink.tile;
    pen.fill();

    tile.ports.forEach((port, cell) => {
      const { x, y, width } = this.cellBox(tile, cell);
      if (lit) pen.globalAlpha = alpha(isLit(port));
      paintPort(pen, mode, port, x, y, width);
      // An adapter has the number of the switch's port that it is plugged into.
      const numbered = tile.tier.ofAdapters ? peerOf(port) : port;
      if (scale.numbered && kindAt(numbered) === SWITCH) paintNumber(pen, mode, port, numberOf(numbered), x, y, width);
    });

    pen.globalAlpha = alpha(tileIsLit);
    const { pad, label } = scale, marks = marksIn(bits);
    if (label) {
      marks.forEach((mark, i) => paintMark(pen, mark, box.x + box.width - pad - 12 * i - 10, box.y + pad, 10));
      Object.assign(pen, { fillStyle: ink.label, font: `${scale.numbered ? 13 : 11}px system-ui, sans-serif`, textAlign: 'left', textBaseline: 'top' });
      pen.fillText(shorten(pen, tile.name, box.width - 2 * pad - 12 * marks.length), box.x + pad, box.y + pad);
    } else if (marks.length > 0) {
      // On a square of its own, the gravest mark stands out from a busy map.
      const side = Math.min(16, box.height), x = box.x + box.width - side;
      paintSquare(pen, ink.hole, x, box.y, side);
      paintMark(pen, marks[0], x + 1, box.y + 1, side - 2);
    }
  }

  // Boxes count from the top of their tier.
  cellBox({ box, tier: { grid: { rows } } }, cell) {
    const { pitch, seam, pad, label } = this.scale;
    return { x: box.x + pad + Math.floor(cell / rows) * pitch, y: box.y + pad + label + cell % rows * pitch, width: pitch - seam };
  }

  // locate returns a port's box on the whole map, or null for one that is not drawn.
  locate(port) {
    const tile = this.tileOf[port];
    if (!tile) return null;
    const box = this.cellBox(tile, tile.ports.indexOf(port));
    box.y += topOf(tile.tier);
    return box;
  }

  // hit returns the subject at a place on the screen: a port, a switch or null.
  hit({ clientX, clientY }) {
    const strip = this.strips.get(document.elementFromPoint(clientX, clientY));
    if (!strip) return null;
    const origin = strip.canvas.getBoundingClientRect(), x = clientX - origin.x, y = clientY - origin.y + strip.top;
    const box = strip.boxes.find(box => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + box.height);
    if (!box) return null;
    const { tile } = box, { rows } = tile.tier.grid, { pitch, pad, label } = this.scale;
    const row = Math.floor((y - box.y - pad - label) / pitch);
    const port = tile.ports[Math.floor((x - box.x - pad) / pitch) * rows + row];
    if (row >= 0 && row < rows && port !== undefined) return portSubject(port);
    return tile.node === NONE ? null : nodeSubject(tile.node);
  }

  // trace outlines the ports of some scenes, and draws their cables.
  trace(...scenes) {
    const shapes = [];
    const draw = (port, look, withCable) => {
      const ends = endsOf(port).map(end => this.locate(end)).filter(Boolean);
      for (const { x, y, width } of ends.slice(look.class ? 1 : 0)) shapes.push(shape('rect', { ...look, x: x - 2, y: y - 2, width: width + 4, height: width + 4, rx: 2 }));
      if (ends.length < 2 || !withCable) return;
      const [a, b] = ends, half = a.width / 2;
      shapes.push(shape('line', { ...look, x1: a.x + half, y1: a.y + half, x2: b.x + half, y2: b.y + half }));
    };
    for (const { bold = [], faint = [], everyCable } of scenes.filter(Boolean)) {
      // The cables to a switch's hosts would hide the rest.
      for (const port of faint) draw(port, { class: 'faint' }, everyCable || kindAt(ports.peer[port]) === SWITCH);
      for (const port of bold) draw(port, {}, true);
    }
    this.overlay.replaceChildren(...shapes);
  }

  reveal(port) {
    const box = this.locate(port);
    const { scrollTop, clientHeight } = this.scroller;
    if (box && (box.y < scrollTop + 30 || box.y > scrollTop + clientHeight - 40)) this.scroller.scrollTop = box.y - clientHeight / 2;
  }
}

const topOf = ({ heading }) => heading.offsetTop + heading.offsetHeight;

function tierSummary({ tiles, ofAdapters }) {
  const used = tiles.reduce((sum, tile) => sum + tile.ports.filter(isUsed).length, 0);
  return ofAdapters ? `${plural(used, 'port')}, by switch` : `${plural(tiles.length, 'switch', 'switches')}, ${plural(used, 'port')}`;
}

const tierHeading = tier => element('h2', '', tier.name, ' ', element('small', '', tierSummary(tier)));

function shorten(pen, text, width) {
  if (pen.measureText(text).width <= width) return text;
  while (text && pen.measureText(`${text}…`).width > width) text = text.slice(0, -1);
  return `${text}…`;
}
