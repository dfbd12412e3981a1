
// What the reader can do. All of it changes the view, from which render draws the page.

const map = new FabricMap();
const searchBox = byID('search');

// The subject and the mode are also the page's address. The size and the period are null until they are chosen.
// pointer is where the mouse rests on the map.
const view = { subject: null, mode: MODES[0], size: null, period: null, pointer: null };
// These follow from the view and the snapshot.
let scene = null, found = null;

function render() {
  scene = sceneOf(view.subject);
  showHeader();
  showResults(found);
  showDetail(view.subject, scene);
  showFindings();
  showTimeline();
  showJobs();
  showWorst();
  showMarked();
  showNotes();
  fill('modes', choiceButtons(modes(), view.mode, mode => go(view.subject, { mode, replace: true })));
  showLegend(view.mode);
  byID('fabric').hidden = !hasMap();
  forgetQuestions();
}

function paintMap() {
  if (!hasMap()) return;
  if (!map.size || map.size !== view.size || map.width !== map.holder.clientWidth) map.layOut(view.size ??= map.bestSize());
  fill('sizes', choiceButtons(SIZES, view.size, size => change({ size }, reveal)));
  const lit = scene?.lit ? scene.lit() : found?.flatMap(result => result.nodes?.flatMap(portsOf) ?? result.ports);
  Object.assign(map, { mode: view.mode, lit: lit && new Set(lit) });
  map.paint();
  point(view.pointer);
}

function change(changes, then) {
  Object.assign(view, changes);
  render();
  paintMap();
  then?.();
}

function reveal() {
  const { bold = [], faint = [] } = scene ?? {};
  if (hasMap()) map.reveal(bold[0] ?? faint[0] ?? map.lit?.values().next().value);
}

const runSearch = () => found = searchBox.value.trim() ? search(searchBox.value) : null;

// update takes the feed's newest snapshot.
function update(hasNews) {
  const hadMap = hasMap();
  take(feed.snapshot());
  if (!hasNews) return render();
  runSearch();
  change({}, !hadMap && reveal || null);
}

function take(next) {
  if (!adopt(next)) return;
  map.take(arrange());
  map.size = null;
}

// followAddress shows what the address names.
function followAddress() {
  const next = readAddress(location.hash), isOther = JSON.stringify(next.subject) !== JSON.stringify(view.subject);
  if (isOther) {
    copied = null;
    for (const name of extended.keys()) if (name.startsWith('detail')) extended.delete(name);
  }
  change(next, isOther ? reveal : null);
}

// go opens a subject, as a step that Back undoes unless it is to replace the last.
function go(subject, { mode = view.mode, replace = false } = {}) {
  const address = addressOf(subject, mode);
  if (address !== (location.hash || '#')) history[replace ? 'replaceState' : 'pushState'](null, '', address);
  followAddress();
}

// opener has the address and the card of the link that last led into the panel, to which closing returns the focus.
let opener = null;

function openLink(link) {
  const { subject, mode } = readAddress(link.getAttribute('href')), card = link.closest('section, nav');
  if (card !== byID('detail')) opener = { address: addressOf(subject, mode), card };
  go(subject, { mode });
  byID('detail').focus({ preventScroll: true });
  revealDetail();
}

// revealDetail shows the start of a panel that is too long to be seen whole.
function revealDetail() {
  for (const part of [byID('detail'), byID('detail').firstChild]) part?.scrollIntoView({ block: 'nearest' });
}

function closeSubject() {
  const hadFocus = byID('detail').contains(document.activeElement);
  go(null);
  if (hadFocus) (opener && linkTo(opener.address, opener.card) || byID('side')).focus({ preventScroll: true });
}

// One search is one step of the history, however many keys it takes.
let stepOfSearch = null;

// find opens the only match, and otherwise closes what an earlier search or click has opened.
function find() {
  runSearch();
  extended.delete('results');
  const before = location.hash;
  go(found?.length === 1 ? found[0].subject : null, { replace: before === stepOfSearch });
  if (location.hash !== before) stepOfSearch = location.hash;
  reveal();
  byID('side').scrollTop = 0;
}

function startSearch(text) {
  searchBox.value = text;
  searchBox.focus();
}

function point(pointer) {
  const pointed = pointer && sceneOf(map.hit(pointer));
  view.pointer = pointer;
  showTip(pointed, pointer ?? {});
  map.trace(scene, pointed);
  map.holder.style.cursor = pointed ? 'pointer' : '';
}

const linkAt = event => event.target.closest?.('a[href^="#"]');

function listenToPointer() {
  map.holder.onpointermove = ({ clientX, clientY, pointerType }) => point(pointerType === 'touch' ? null : { clientX, clientY });
  map.holder.onpointerleave = () => point(null);
  map.holder.onclick = event => {
    go(map.hit(event));
    revealDetail();
  };
  // Scrolling moves the map under a pointer that rests.
  addEventListener('scroll', () => view.pointer && point(view.pointer), true);
  byID('side').onpointerover = byID('side').onpointerleave = event => {
    const { subject } = readAddress(linkAt(event)?.getAttribute('href') ?? '#');
    if (map.size) map.trace(scene, (subject?.port || subject?.node) && sceneOf(subject));
  };
  document.onclick = event => {
    if (!linkAt(event) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openLink(linkAt(event));
  };
}

function listenToKeys() {
  searchBox.oninput = find;
  document.oncopy = copyAsText;
  document.onkeydown = event => {
    const first = byID('results').querySelector('a');
    if (event.key === 'Escape') {
      searchBox.value = '';
      runSearch();
      closeSubject();
    } else if (event.key === 'Enter' && event.target === searchBox && first) {
      event.preventDefault();
      openLink(first);
    } else if (event.key === '/' && (event.target !== searchBox || !searchBox.value)) {
      event.preventDefault();
      searchBox.select();
      searchBox.focus();
    }
  };
}

// The theme is the system's, until the reader chooses the other one.
const prefersLight = matchMedia('(prefers-color-scheme: light)');

function setTheme(name) {
  document.documentElement.dataset.theme = name;
  ink = THEMES[name];
  const other = name === 'dark' ? 'light' : 'dark';
  Object.assign(byID('theme'), { textContent: `${other} theme`, onclick: () => chooseTheme(other) });
}

const systemTheme = () => prefersLight.matches ? 'light' : 'dark';

function chooseTheme(name) {
  withStorage(storage => name === systemTheme() ? storage.removeItem('theme') : storage.setItem('theme', name));
  setTheme(name);
  change({});
}

// A browser may refuse a page any storage, and the choice then lasts only while that is open.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function start() {
  const chosen = withStorage(storage => storage.getItem('theme'));
  setTheme(chosen in THEMES ? chosen : systemTheme());
  prefersLight.onchange = () => chooseTheme(systemTheme());
  take(saved ?? {});
  followAddress();
  onpopstate = followAddress;
  listenToPointer();
  listenToKeys();
  new ResizeObserver(() => map.holder.clientWidth !== map.width && paintMap()).observe(map.scroller);
  setInterval(showAge, 1000);
  if (!isLive) return;
  document.onvisibilitychange = () => feed.wake();
  feed.follow();
}

start();
