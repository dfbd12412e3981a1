'use strict';

// Numbers and times in words.

const count = (format => number => format.format(number))(new Intl.NumberFormat('en'));
const percent = tenths => `${(tenths / 10).toFixed(1)}%`;
const noun = (number, one, many = `${one}s`) => number === 1 ? one : many;
const plural = (number, one, many) => `${count(number)} ${noun(number, one, many)}`;
const spaced = word => word.replaceAll('_', ' ');

function duration(seconds) {
  const [unit, length] = [['days', 86400], ['h', 3600], ['min', 60]].find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.max(0, Math.round(seconds / length))} ${unit}`;
}

function throughput(megabytes) {
  const [unit, size] = [['TB/s', 1e6], ['GB/s', 1e3]].find(([, size]) => megabytes >= size) ?? [];
  return unit ? `${(megabytes / size).toFixed(1)} ${unit}` : `${megabytes} MB/s`;
}

const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

const timeFormat = options => (format => time => format.format(new Date(time)))(new Intl.DateTimeFormat('en-GB', options));
const fullTime = timeFormat({ dateStyle: 'medium', timeStyle: 'long' });
const dayAndTime = timeFormat({ day: 'numeric', month: 'short', hour: '2-digit', minute: '2-digit' });
const clockTime = timeFormat({ timeStyle: 'medium' });

// A managed switch calls itself "MF0;NAME:MODEL/U1", or "/L01" and so on inside a chassis.
function abridge(description) {
  const [, own, part] = /^MF\d+;(.+):[^:/]+(?:\/U1|(\/.+))$/.exec(description.trim()) ?? [];
  return own ? own + (part ?? '') : description.trim().replace(/^Mellanox Technologies (?=Aggregation Node$)/, '');
}

const abridgeWithin = text => text.replace(/MF\d+;[^\s:]+:[^\s:/]+\/[\w/]+/g, abridge);

// MOST_HOSTS is more than a subnet has LIDs.
const MOST_HOSTS = 1 << 16;

// expandHosts returns the names in one of Slurm's lists, such as gpu[003-006,009],login1, or none if there are too many.
function expandHosts(list) {
  const names = [];
  for (const term of list.match(/(?:[^\s,[]|\[[^\]]*\])+/g) ?? []) {
    let starts = [''];
    for (const [i, piece] of term.split(/\[([\d,-]+)\]/).entries()) {
      const endings = i % 2 ? expandNumbers(piece) : [piece];
      if (names.length + starts.length * endings.length > MOST_HOSTS) return [];
      starts = starts.flatMap(start => endings.map(ending => start + ending));
    }
    for (const name of starts) names.push(name);
  }
  return names;
}

function expandNumbers(ranges) {
  const numbers = [];
  for (const [first, last = first] of ranges.split(',').map(range => range.split('-'))) {
    for (let n = Number(first); n <= Number(last) && numbers.length <= MOST_HOSTS; n++) numbers.push(String(n).padStart(first.length, '0'));
  }
  return numbers;
}
