// The lists of cards that wait, and of those that have just ended.

import { cardLink } from '../route.js';
import { store } from '../store.js';
import { fill, h, keyed, markCurrent } from '../ui/dom.js';
import { baseName, countdown } from '../ui/format.js';
import { clip, oneLine } from '../ui/text.js';
import { emblem } from '../ui/widgets.js';
import { headline, origin, outcome, subject, tone } from './describe.js';

const step = 50;

/** @param {wire.Card} card @returns {import('../ui/dom.js').Entry} */
const entry = (card) => ({
  key: card.id,
  version: card.state + origin(card),
  make: () => h('li', {}, h('a', { class: 'ticket', href: cardLink(card.id), 'data-ticket': card.id, 'data-kind': card.kind, 'data-state': card.state },
    emblem(tone(card), card.kind),
    h('span', { class: 'unseen' }, headline(card)),
    h('code', {}, oneLine(clip(subject(card), 120))),
    h('span', { class: 'ticket-where' }, `${origin(card)} · ${baseName(card.project)}`),
    h('span', { class: 'ticket-state' }, card.state !== 'pending' ? outcome(card) : card.kind === 'notice' ? 'Notice' : countdown(card.expires_at)))),
});

export function queue() {
  let most = step;
  let selected = '';
  const [waitingList, recentList] = [h('ul'), h('ul')];
  const [showWaiting, showRecent] = [keyed(waitingList), keyed(recentList)];
  const more = h('button', { class: 'more', 'data-action': 'more', onclick: () => { most += step; update(selected); } });
  const waiting = h('section', { 'aria-label': 'Waiting' }, h('h2', {}, 'Waiting'), waitingList, more);
  const recent = h('section', { class: 'recent', 'aria-label': 'Recent' }, h('h2', {}, 'Recent'), recentList);
  const element = h('div', { class: 'queue' }, waiting, recent);

  /** @param {string} id is that of the card that is shown */
  function update(id) {
    const shown = Math.max(most, store.pending.findIndex((card) => card.id === id) + 1);
    showWaiting(store.pending.slice(0, shown).map(entry));
    showRecent(store.recent.map(entry));
    fill(more, `Show more (${(store.pending.length - shown).toLocaleString('en')} left)`);
    more.hidden = store.pending.length <= shown;
    waiting.hidden = store.pending.length === 0;
    recent.hidden = store.recent.length === 0;
    element.hidden = waiting.hidden && recent.hidden;
    markCurrent(element, cardLink(id));
    if (id !== selected && element.scrollHeight > element.clientHeight) element.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest' });
    selected = id;
  }
  return { element, update };
}
