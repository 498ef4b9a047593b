// The inbox: a queue, and one card in full. Only that card is fetched whole, so only it has a trial run, and only it can be answered.

import { api } from '../link/api.js';
import { notificationSwitch } from '../notifications.js';
import { cardLink, place } from '../route.js';
import { noteEnded, store } from '../store.js';
import { subscribe } from '../topics.js';
import { fill, h, isField } from '../ui/dom.js';
import { button, failure, toast } from '../ui/tasks.js';
import { clip } from '../ui/text.js';
import { code, empty, shellLine, waiting } from '../ui/widgets.js';
import { attention } from './attention.js';
import { cardView } from './card.js';
import { outcome, subject } from './describe.js';
import { queue } from './queue.js';

const nothingWaits = () => (store.workspaces.size > 0
  ? empty('No card is waiting', 'When an agent needs your yes, its card appears here at once.', notificationSwitch())
  : empty('No card is waiting', 'Start an agent in one of your projects. When it needs your yes, its card appears here.', shellLine('koloni agent claude'), notificationSwitch()));

/** @param {AbortSignal} signal @returns {import('../main.js').View} */
export function inboxView(signal) {
  const list = queue();
  const pane = h('div', { class: 'pane' });
  /** The card in the pane: as the address names it, and whole once it has come.
   * @type {{id: string, life: AbortController, card?: wire.Card, failed?: boolean}} */
  let shown = { id: '', life: new AbortController() };
  let emptyVersion = '';
  /** The workspaces that have had an answer, the latest last. @type {string[]} */
  let served = [];

  const isPending = (/** @type {string} */ id) => store.pending.some((card) => card.id === id);
  const isAnswering = () => pane.querySelector('.answers[aria-busy]') !== null;
  const named = () => (place()[0] === 'cards' && place()[1]) || '';

  /** @param {string} id */
  async function open(id) {
    shown.life.abort();
    const own = (shown = /** @type {typeof shown} */ ({ id, life: new AbortController() }));
    const life = AbortSignal.any([signal, own.life.signal]);
    const hadFocus = pane.contains(document.activeElement);
    emptyVersion = '';
    fill(pane, id && waiting('Opening the card…'));
    if (!id) return;
    try {
      own.card = await api.card(id, life);
      if (life.aborted) return;
      if (own.card.state !== 'pending' && isPending(id)) noteEnded(own.card);
      const element = cardView(own.card, life, answered);
      fill(pane, element);
      if (hadFocus || named()) element.focus({ preventScroll: true });
      if (element.getBoundingClientRect().top < 0) scrollTo(0, 0);
      list.update(own.card.id);
    } catch (error) {
      own.failed = true;
      if (!life.aborted) fill(pane, failure('This card could not be opened', error, button('retry', 'Try again', () => open(id)), h('a', { href: '#/' }, 'Go to the inbox')));
    }
  }

  /** @param {wire.Card} card */
  function answered(card) {
    toast([`${outcome(card)}: `, code(clip(subject(card), 60))]);
    noteEnded(card);
    if (signal.aborted || shown.card?.id !== card.id) return;
    // Workspaces take turns. Within this one, the next is the one that was below it.
    served = [...served.filter((workspace) => workspace !== card.workspace), card.workspace];
    const below = store.pending.filter(({ id, workspace }) => workspace === card.workspace && id > card.id);
    const [next] = [...below, ...store.pending].sort((a, b) => served.indexOf(a.workspace) - served.indexOf(b.workspace));
    history.replaceState(null, '', '#/');
    open(next?.id ?? '');
    update();
  }

  function update() {
    // What was being typed for a card that has ended must not go on into the next.
    const typing = isField(document.activeElement) && pane.contains(document.activeElement);
    if (typing && !named() && !isPending(shown.id) && !isAnswering()) history.replaceState(null, '', cardLink(shown.id));
    // A card that the address names stays when it ends. A new card never takes the place of one that waits.
    const id = named() || (isPending(shown.id) ? shown.id : store.pending[0]?.id ?? '');
    if (id !== shown.id) open(id);
    list.update(shown.card?.id ?? id);
    const version = `${store.loaded.cards} ${store.workspaces.size > 0}`;
    if (!id && version !== emptyVersion) {
      emptyVersion = version;
      fill(pane, store.loaded.cards ? nothingWaits() : waiting('Loading…'));
    }
  }

  subscribe('cards', update, signal);
  subscribe('workspaces', update, signal);
  subscribe('event', ({ type, card }) => {
    if (type !== 'card.ended' || card !== (shown.card?.id ?? shown.id) || isAnswering()) return;
    update();
    if (named()) open(shown.id);
  }, signal);
  subscribe('resync', async () => {
    const own = shown;
    const ended = own.card?.state === 'pending' && await api.card(own.id, signal).then(({ state }) => state !== 'pending', () => true);
    if (own === shown && (ended || own.failed)) open(own.id);
  }, signal);
  subscribe('key', (key) => {
    const cards = [...store.pending, ...store.recent];
    const next = (key === 'j' || key === 'k') && cards[cards.findIndex(({ id }) => id === (shown.card?.id ?? shown.id)) + (key === 'j' ? 1 : -1)];
    if (next) location.replace(cardLink(next.id));
  }, signal);

  update();
  return { element: h('div', { class: 'page inbox' }, h('h1', { class: 'unseen' }, 'Inbox'), h('div', { class: 'desk' }, attention(signal), pane), list.element), move: update };
}
