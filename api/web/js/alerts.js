// Events that the person must hear of. They stay, in all tabs, until they are put away.

import { publish } from './topics.js';
import { clip } from './ui/text.js';

/** @type {Record<string, string | undefined>} */
export const alertTitles = {
  'canary.tripped': 'A command tried to send all its variables away',
  'secret.copied': 'A secret was left in the files',
  'workspace.blocked': 'A workspace is blocked',
  'work.dropped': 'A turn’s work was deleted',
  'work.trouble': 'A turn’s work needs a look',
  'approver.failed': 'An approver failed',
};

const mostAlerts = 50;

/** @returns {{lastID: number, events: wire.Event[]}} */
const load = () => JSON.parse(localStorage.getItem('alerts') ?? '{"lastID": 0, "events": []}');

/** @param {ReturnType<typeof load>} kept */
function save(kept) {
  localStorage.setItem('alerts', JSON.stringify(kept));
  publish('attention');
}

export const alerts = () => load().events;

/** A block is told of twice. And an approver that fails on every card must not push out the rest.
 * @param {wire.Event} one @param {wire.Event} other */
const supersedes = (one, other) => (other.type === 'approver.failed' && one.type === other.type && one.id > other.id)
  || (other.type === 'work.trouble' && one.type !== other.type && one.turn === other.turn && one.text === other.text);

/** Keeps the alerts among events, unless they were seen before. @param {wire.Event[]} events */
export function noteAlerts(events) {
  const found = events.filter((event) => alertTitles[event.type]);
  if (found.length === 0) return;
  const kept = load();
  const fresh = found.filter(({ id }) => id > kept.lastID).map((event) => ({ ...event, text: clip(event.text ?? '', 2000) })).reverse();
  const all = [...fresh, ...kept.events].filter((event, _, list) => !list.some((other) => supersedes(other, event)));
  if (fresh.length > 0) save({ lastID: fresh[0].id, events: all.slice(0, mostAlerts) });
}

/** @param {number} id */
export function dismissAlert(id) {
  const kept = load();
  save({ ...kept, events: kept.events.filter((event) => event.id !== id) });
}

export const forgetAlerts = () => localStorage.removeItem('alerts');

addEventListener('storage', ({ key }) => key === 'alerts' && publish('attention'));
