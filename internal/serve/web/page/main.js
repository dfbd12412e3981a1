
// What the reader can do.

const map = new FabricMap(arrange());
let selected = null;

function showChoices(id, choices, chosen, choose) {
  const buttons = byID(id).children;
  if (buttons.length === 0) fill(id, ...choices.map(choice => button('', () => choose(choice), choice.name)));
  choices.forEach((choice, i) => buttons[i].setAttribute('aria-pressed', choice === chosen));
}

function setMode(mode) {
  map.mode = mode;
  map.paint();
  showChoices('modes', MODES, mode, setMode);
  showLegend(mode);
  showDetail(selected, mode);
}

function setSize(size) {
  map.layOut(size);
  showChoices('sizes', SIZES, size, setSize);
  map.trace(selected);
  if (selected) map.reveal(selected);
}

// select keeps a subject in the side panel, and brings it into view in that mode.
function select(subject, mode) {
  const only = subject && subjectPorts(subject);
  selected = only?.length === 1 ? { port: only[0] } : subject;
  if (mode && mode !== map.mode) setMode(mode);
  showDetail(selected, map.mode);
  map.trace(selected);
  if (!selected) return;
  map.reveal(selected);
  byID('detail').scrollIntoView({ block: 'nearest' });
}

function find(text) {
  const found = text.trim() ? search(text) : null;
  map.found = found && new Set(found);
  map.paint();
  showResults(found);
  byID('results').scrollIntoView({ block: 'nearest' });
  if (found?.length === 1) select({ node: found[0] });
  else if (found?.length) map.reveal({ node: found[0] });
}

function hover(subject, event) {
  showTip(subject, event);
  map.trace(selected, subject);
  map.holder.style.cursor = subject ? 'pointer' : '';
}

function start() {
  const marked = MARKS.map(mark => mark.bit & (SILENT | SATURATED)
    ? { mark, unit: 'port', found: portsWith(mark.bit) } : { mark, unit: 'link', found: linksWith(mark.bit) });
  showHeader();
  showAge();
  setInterval(showAge, 1000);
  showTotals(marked);
  showWorst();
  showMarked(marked);
  showNotes();
  setMode(MODES.find(mode => `#${mode.key}` === location.hash) ?? MODES[0]);
  setSize(map.bestSize());

  map.holder.onpointermove = event => hover(map.hit(event), event);
  map.holder.onpointerleave = event => hover(null, event);
  map.holder.onclick = event => select(map.hit(event));
  new ResizeObserver(() => map.holder.clientWidth !== map.width && setSize(map.size)).observe(map.scroller);
  const box = byID('search');
  box.oninput = () => find(box.value);
  document.onkeydown = event => {
    if (event.key === 'Escape') {
      find(box.value = '');
      select(null);
    } else if (event.key === 'Enter' && event.target === box) {
      byID('results').querySelector('.row')?.click();
    } else if (event.key === '/' && event.target !== box) {
      event.preventDefault();
      box.focus();
    }
  };
}

start();
