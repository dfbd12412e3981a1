
// What a live page asks of its collector. A saved page has its answers within it.

const saved = JSON.parse(byID('snapshot').textContent);
const isLive = saved === null;

const [POLL_EVERY, PATIENCE] = [2000, 8000];
// These follow live.go.
const [MOST_PLACES, ALL_HOURS] = [64, 10 * 366 * 24];
// MOST_READINGS is how far the plots of an open link grow.
const MOST_READINGS = 360;

// Refusal is the collector's own reason for giving no answer.
class Refusal extends Error {}

async function get(path, fields) {
  // The origin leaves out a user and password in the page's address, which fetch would refuse.
  const address = new URL(path, location.origin + location.pathname), fabric = new URLSearchParams(location.search).get('fabric');
  for (const [name, values] of Object.entries({ ...fields, ...fabric && { fabric } })) {
    for (const value of [values].flat()) address.searchParams.append(name, value);
  }
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) throw new Refusal((await response.text()).trim().slice(0, 200));
  return { headers: response.headers, value: await response.json() };
}

// feed keeps the parts of the snapshot up to date.
const feed = {
  parts: {}, failed: false, refusal: '', answeredAt: Date.now(), wake() {},

  // The wall clock goes on while the machine sleeps.
  sinceAnswer() { return Math.max(0, Date.now() - this.answeredAt); },
  // A hidden page is seldom allowed to ask, which is no fault of the collector's.
  isCutOff() { return this.failed || !document.hidden && this.sinceAnswer() > POLL_EVERY + PATIENCE; },

  async follow() {
    for (;;) {
      const hasNews = await this.poll();
      try {
        update(hasNews);
      } catch (fault) {
        reportError(fault); // The next update may fare better.
      }
      await new Promise(wake => setTimeout(this.wake = wake, POLL_EVERY));
    }
  },

  async poll() {
    try {
      const { headers, value } = await get('data', { have: Object.values(this.parts).map(part => part.version) });
      this.page ??= headers.get('Pmdaib-Page');
      if (this.page !== headers.get('Pmdaib-Page')) location.reload(); // The collector has been upgraded.
      Object.assign(this, { parts: { ...this.parts, ...value }, taken: headers.get('Pmdaib-Taken'), answeredAt: Date.now(), failed: false, refusal: '' });
      return Object.keys(value).length > 0;
    } catch (fault) {
      Object.assign(this, { failed: true, refusal: fault instanceof Refusal ? fault.message : '' });
      return false;
    }
  },

  snapshot() {
    const { cabling, sweep, status } = Object.fromEntries(Object.entries(this.parts).map(([name, part]) => [name, part.fields]));
    return { ...cabling, ...sweep, ...status, ports: { ...cabling?.ports, ...sweep?.ports }, taken: this.taken };
  },
};

// questions holds, by address, those that the page has a use for.
const questions = new Map();

// ask returns the last answer to a question, if any. It asks again, and then
// renders again, if that answer was for another moment. A failure waits for the next poll.
function ask(path, fields, moment, merge = (_, next) => next) {
  const address = JSON.stringify([path, fields]), question = questions.get(address) ?? {};
  questions.set(address, Object.assign(question, { isWanted: true }));
  if (question.moment !== moment && !question.isOpen && !feed.failed && question.failedAt !== feed.answeredAt) {
    question.isOpen = true;
    get(path, fields).then(({ value }) => Object.assign(question, { moment, answer: merge(question.answer, value) }), () => question.failedAt = feed.answeredAt).then(() => {
      question.isOpen = false;
      render();
    });
  }
  return question.answer;
}

const isAsking = () => [...questions.values()].some(question => question.isOpen && !question.answer);

// forgetQuestions drops those that nothing has asked since it last ran.
function forgetQuestions() {
  for (const [address, question] of questions) {
    if (!question.isWanted) questions.delete(address);
    question.isWanted = false;
  }
}

// The history changes when a finding ends. One may also come and go between two polls.
function askHistory(hours, keys) {
  const moment = [Math.floor(Date.parse(snapshot.taken) / 30e3), ...openFindings().map(finding => finding.id + finding.since)].join();
  return ask('history', { hours, port: keys }, moment);
}

// pastOf returns the history of some ports, where port 0 stands for all of a node.
function pastOf(keys) {
  if (isLive) return snapshot.health && askHistory(ALL_HOURS, [...keys]);
  const concerns = ({ guid, port }) => keys.some(key => key === `${guid}:${port}` || key === `${guid}:0` || port === 0 && key.startsWith(guid));
  const { history } = snapshot;
  return history && { ...history, findings: history.findings?.filter(finding => [...finding.ends ?? [], ...(finding.behind ?? []).map(guid => ({ guid, port: 0 }))].some(concerns)) };
}

// detailsOf returns the readings, counters and cables of some ports, by key. Readings that the collector has since dropped are kept.
function detailsOf(keys) {
  return !isLive ? snapshot.ends : ask('ends', { port: keys }, snapshot.swept, (old, next) => {
    for (const [key, end] of Object.entries(next)) {
      const fresh = end.readings ?? [], older = old?.[key]?.readings.filter(({ at }) => at < (fresh[0]?.at ?? Infinity)) ?? [];
      // Sweeps that the page has missed leave a break in the line.
      const gap = older.length > 0 && older.length === old[key].readings.length ? [{ at: older.at(-1).at, utilisation: NONE, errors: NONE, stall: NONE }] : [];
      end.readings = [...older, ...gap, ...fresh].slice(-MOST_READINGS);
    }
    return next;
  });
}
