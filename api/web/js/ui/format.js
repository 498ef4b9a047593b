// Puts numbers, times and paths into words.

import { h } from './dom.js';
import { oneLine } from './text.js';

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;

/** @param {string} path */
export const baseName = (path) => oneLine(path.slice(path.lastIndexOf('/') + 1));

/** @param {string} commit */
export const shortCommit = (commit) => commit.slice(0, 10);

// The controller's messages start in lower case. Many start with a program's name or a path, which must stay as it is.
const openingWord = /^(an?|the|this|that|there|they|it|its|at|in|on|no|not|only|always|let|you|your|have|commands|nothing|stopped|moved|refused)(?=[ :])/;

/** @param {string} text */
export const sentence = (text) => text.replace(openingWord, (word) => word[0].toUpperCase() + word.slice(1));

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

const clock = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
const calendar = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });

/** Shows a time, with its day unless that is today. @param {string} time */
export function moment(time) {
  const date = new Date(time);
  return h('time', { datetime: time }, (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date));
}

/** @param {HTMLTimeElement} element */
function tick(element) {
  const left = Math.max(0, Math.round((Date.parse(element.dateTime) - Date.now()) / 1000));
  element.textContent = left < 3600 ? `${Math.floor(left / 60)}:${String(left % 60).padStart(2, '0')}` : duration(left * 1000);
  element.classList.toggle('urgent', left < 60);
}

/** Shows what is left until a time, and keeps counting. @param {string} until */
export function countdown(until) {
  const element = h('time', { class: 'countdown', datetime: until });
  tick(element);
  return element;
}

setInterval(() => /** @type {NodeListOf<HTMLTimeElement>} */ (document.querySelectorAll('.countdown')).forEach(tick), 1000);
