
// Making and updating elements. Text from the fabric only ever becomes a text node or an attribute's value.

const byID = id => document.getElementById(id);

// A child may be a list, and one that is false or missing is left out.
const present = children => children.flat(Infinity).filter(child => child || child === 0);

function set(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...present(children));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = set(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);
  made.append(...present(children));
  return made;
}

const button = (className, onclick, ...children) => Object.assign(element('button', className, ...children), { onclick });
const heading = (title, ...aside) => element('h2', '', element('span', '', title), element('small', '', aside));
const subheading = text => element('h3', '', text);
const remark = (...text) => element('p', '', text);

// fill changes only what differs, so that an update disturbs neither the focus nor any text that is selected.
function fill(id, ...children) {
  const holder = byID(id), wanted = element('div', '', children), focused = document.activeElement;
  const address = holder.contains(focused) && focused.getAttribute('href');
  holder.toggleAttribute('hidden', !wanted.hasChildNodes());
  patchChildren(holder, wanted);
  // The focus stays with what a row leads to, wherever that row has moved.
  if (address && document.activeElement.getAttribute('href') !== address) linkTo(address, holder)?.focus({ preventScroll: true });
}

const linkTo = (address, within) => [...within.querySelectorAll('a')].find(link => link.getAttribute('href') === address);

function patchChildren(old, wanted) {
  const [have, want] = [[...old.childNodes], [...wanted.childNodes]];
  want.forEach((child, i) => have[i] ? patch(have[i], child) : old.append(child));
  for (const extra of have.slice(want.length)) extra.remove();
}

function patch(old, wanted) {
  if (old.nodeName !== wanted.nodeName) return old.replaceWith(wanted);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = wanted.onclick;
  patchChildren(old, wanted);
}

// extended holds, by list, how many entries the reader has asked to see.
const extended = new Map();

// list shows the first few items, and more on request. Its name lasts through updates.
function list(name, items, first, renderItem) {
  const shown = extended.get(name) ?? first;
  const extend = ({ currentTarget: { parentNode: holder } }) => {
    extended.set(name, shown + 100);
    render();
    holder.children[shown]?.focus();
  };
  return element('div', '', items.slice(0, shown).map(item => renderItem(item)),
    items.length > shown && button('more', extend, `${count(items.length - shown)} more`));
}

function choiceButtons(choices, chosen, choose) {
  return choices.map(choice => set(button('', () => choose(choice), choice.name), { 'aria-pressed': choice === chosen }));
}
