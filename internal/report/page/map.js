
// The map. Each tier is a grid of tiles, cut into strips. A strip is a canvas
// that holds pixels only while it is near the screen, so the cost of drawing
// does not grow with the fabric.

const SIZES = [
  { name: 'Overview', pitch: 4, pad: 1, gap: 3, label: 0 },
  { name: 'Names', pitch: 10, pad: 4, gap: 5, label: 15 },
  { name: 'Large', pitch: 22, pad: 7, gap: 8, label: 19 },
];
const STRIP_HEIGHT = 400;

class FabricMap {
  constructor(tiers) {
    this.tiers = tiers;
    this.scroller = document.getElementById('scroller');
    this.holder = document.getElementById('tiers');
    this.overlay = document.getElementById('overlay');
    this.strips = new Map(); // by canvas
    this.found = null; // the nodes that a search leaves lit
    this.tileOf = new Array(nodeOf.length);
    for (const tier of tiers) {
      tier.cells = tier.tiles.reduce((most, tile) => Math.max(most, tile.ports.length), 1);
      tier.tiles.forEach((tile, index) => {
        Object.assign(tile, { tier, index });
        for (const port of tile.ports) this.tileOf[port] = tile;
      });
    }
    this.watcher = new IntersectionObserver(entries => {
      for (const { target, isIntersecting } of entries) {
        const strip = this.strips.get(target);
        if (!strip) continue;
        strip.near = isIntersecting;
        this.paintStrip(strip);
      }
    }, { root: this.scroller, rootMargin: `${STRIP_HEIGHT}px` });
  }

  // grid shapes a tier's tiles: with names, like a front panel with the odd
  // ports above the even ones; without, as a block.
  grid(tier, size) {
    const room = this.holder.clientWidth;
    let rows = size.label ? 2 : Math.floor(Math.sqrt(tier.cells));
    while (Math.ceil(tier.cells / rows) * size.pitch + 2 * size.pad > room && rows < tier.cells) rows += 2;
    const width = Math.max(Math.ceil(tier.cells / rows) * size.pitch - 1 + 2 * size.pad, size.label ? 110 : 0);
    const height = rows * size.pitch - 1 + 2 * size.pad + size.label;
    const across = Math.max(1, Math.floor(room / (width + size.gap)));
    const used = Math.min(across, tier.tiles.length) * (width + size.gap);
    return {
      rows, width, height, across, stepX: width + size.gap, stepY: height + size.gap,
      left: Math.max(1, (room - used + size.gap) >> 1), lines: Math.ceil(tier.tiles.length / across),
    };
  }

  // bestSize returns the largest size that needs little scrolling.
  bestSize() {
    const height = size => this.tiers.map(tier => this.grid(tier, size)).reduce((sum, grid) => sum + grid.lines * grid.stepY, 0);
    return SIZES.findLast(size => height(size) <= Math.max(innerHeight, 600)) ?? SIZES[0];
  }

  layOut(size) {
    this.size = size;
    this.width = this.holder.clientWidth;
    this.watcher.disconnect();
    this.strips.clear();
    this.holder.replaceChildren(...this.tiers.flatMap(tier => {
      const grid = tier.grid = this.grid(tier, size);
      const linesEach = Math.ceil(STRIP_HEIGHT / grid.stepY);
      const parts = [tier.heading = tierHeading(tier)];
      for (let line = 0; line < grid.lines; line += linesEach) {
        const canvas = Object.assign(document.createElement('canvas'), { width: 0, height: 0 });
        const lines = Math.min(linesEach, grid.lines - line);
        Object.assign(canvas.style, { width: `${this.width}px`, height: `${lines * grid.stepY}px` });
        this.strips.set(canvas, { canvas, tier, line, lines });
        this.watcher.observe(canvas);
        parts.push(canvas);
      }
      return parts;
    }));
  }

  paint() {
    for (const strip of this.strips.values()) if (strip.near) this.paintStrip(strip);
  }

  paintStrip({ canvas, tier, line, lines, near }) {
    if (!near) return sizeCanvas(canvas, 0, 0);
    const { across, stepY } = tier.grid;
    const pen = sizeCanvas(canvas, this.width, lines * stepY);
    pen.translate(0, -line * stepY);
    pen.font = `${this.size.label > 15 ? 13 : 11}px system-ui, sans-serif`;
    pen.textBaseline = 'top';
    for (const tile of tier.tiles.slice(line * across, (line + lines) * across)) this.paintTile(pen, tile);
  }

  paintTile(pen, tile) {
    const { mode, size, found } = this;
    const box = this.tileBox(tile), values = ports[mode.key];
    const isLit = port => !found || found.has(nodeOf[port]);
    const tileAlpha = tile.ports.some(isLit) ? 1 : 0.2;
    pen.globalAlpha = tileAlpha;
    pen.fillStyle = INK.tile;
    pen.beginPath();
    pen.roundRect(box.x, box.y, box.width, box.height, size.pad);
    pen.fill();

    let bits = 0, highest = NONE;
    tile.ports.forEach((port, cell) => {
      const { x, y, width } = this.cellBox(box, tile.tier.grid, cell);
      if (found) pen.globalAlpha = isLit(port) ? 1 : 0.2;
      paintPort(pen, mode, port, x, y, width);
      bits |= ports.marks[port];
      highest = Math.max(highest, values[port]);
    });

    // One port among thousands is easy to miss, so its tile shows it too.
    pen.globalAlpha = tileAlpha;
    if (highest >= mode.alarm || found && tileAlpha === 1) {
      pen.strokeStyle = highest >= mode.alarm ? mode.steps[stepOf(mode, highest)][1] : INK.hollow;
      pen.lineWidth = 2;
      pen.stroke();
    }
    const marks = marksIn(bits).slice(0, size.label ? MARKS.length : 2);
    const inset = size.label ? size.pad : 0;
    marks.forEach((mark, i) => paintMark(pen, mark, box.x + box.width - inset - 12 * i - 10, box.y + inset, 10));
    if (size.label) {
      pen.fillStyle = INK.label;
      pen.fillText(shorten(pen, tile.name, box.width - 2 * size.pad - 12 * marks.length), box.x + size.pad, box.y + size.pad);
    }
  }

  // Boxes count from the top of their tier.
  tileBox({ tier: { grid }, index }) {
    const { left, across, stepX, stepY, width, height } = grid;
    return { x: left + index % across * stepX, y: 1 + Math.floor(index / across) * stepY, width, height };
  }

  cellBox(tileBox, { rows }, cell) {
    const { pitch, pad, label } = this.size;
    const side = pitch - (pitch > 16 ? 2 : 1);
    return { x: tileBox.x + pad + Math.floor(cell / rows) * pitch, y: tileBox.y + pad + label + cell % rows * pitch, width: side, height: side };
  }

  // locate returns a port's box on the whole map, or null for one that is not drawn.
  locate(port) {
    const tile = this.tileOf[port];
    if (!tile) return null;
    const box = this.cellBox(this.tileBox(tile), tile.tier.grid, tile.ports.indexOf(port));
    box.y += tile.tier.heading.offsetTop + tile.tier.heading.offsetHeight;
    return box;
  }

  // hit returns what lies under the pointer: a port, a switch or null.
  hit({ target, offsetX, offsetY }) {
    const strip = this.strips.get(target);
    if (!strip) return null;
    const { grid, tiles } = strip.tier, { pitch, pad, label } = this.size;
    const y = offsetY + strip.line * grid.stepY;
    const column = Math.floor((offsetX - grid.left) / grid.stepX);
    const tile = column >= 0 && column < grid.across && tiles[Math.floor(y / grid.stepY) * grid.across + column];
    if (!tile) return null;
    const box = this.tileBox(tile);
    const row = Math.floor((y - box.y - pad - label) / pitch);
    const port = tile.ports[Math.floor((offsetX - box.x - pad) / pitch) * grid.rows + row];
    if (row >= 0 && row < grid.rows && port !== undefined) return { port };
    return label && tile.node !== NONE ? { node: tile.node } : null;
  }

  // trace outlines each subject's ports, and draws their cables.
  trace(...subjects) {
    const shapes = [];
    const add = (tag, attributes) => {
      const shape = document.createElementNS(this.overlay.namespaceURI, tag);
      for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
      shapes.push(shape);
    };
    for (const subject of subjects.filter(Boolean)) {
      const traced = subjectPorts(subject), look = { class: traced.length > 2 ? 'faint' : '' };
      for (const port of traced) {
        const ends = [port, ports.peer[port]].map(end => this.locate(end)).filter(Boolean);
        for (const { x, y, width } of ends) add('rect', { ...look, x: x - 2, y: y - 2, width: width + 4, height: width + 4, rx: 2 });
        if (ends.length < 2) continue;
        const [a, b] = ends, half = a.width / 2;
        add('line', { ...look, x1: a.x + half, y1: a.y + half, x2: b.x + half, y2: b.y + half });
      }
    }
    this.overlay.replaceChildren(...shapes);
  }

  reveal(subject) {
    const box = this.locate(subjectPorts(subject)[0]);
    const { scrollTop, clientHeight } = this.scroller;
    if (box && (box.y < scrollTop + 30 || box.y > scrollTop + clientHeight - 40)) this.scroller.scrollTop = box.y - clientHeight / 2;
  }
}

// A subject is what the reader points at: {port} or {node}.
const subjectPorts = ({ port, node }) => port === undefined ? portsOf(node).filter(isUsed) : [port];

function tierHeading({ name, tiles, ofAdapters }) {
  const used = tiles.reduce((sum, tile) => sum + tile.ports.filter(isUsed).length, 0);
  const about = ofAdapters ? `${plural(used, 'port')}, by the switch that they are cabled to`
    : `${plural(tiles.length, 'switch', 'switches')}, ${plural(used, 'port')} in use`;
  return element('h2', '', name, ' ', element('small', '', about));
}

function shorten(pen, text, width) {
  if (pen.measureText(text).width <= width) return text;
  while (text && pen.measureText(`${text}…`).width > width) text = text.slice(0, -1);
  return `${text}…`;
}
