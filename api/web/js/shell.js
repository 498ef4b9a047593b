// What is around every view: the bar, the count in the title, and the state of the connection.

import { alerts } from './alerts.js';
import { headline } from './inbox/describe.js';
import { connection } from './link/connection.js';
import { helpButton } from './shortcuts.js';
import { store } from './store.js';
import { subscribe } from './topics.js';
import { fill, h, markCurrent } from './ui/dom.js';
import { count } from './ui/format.js';
import { toasts } from './ui/tasks.js';
import { code } from './ui/widgets.js';

export const main = h('main', { tabindex: -1 });

const tally = h('span', { class: 'tally', 'data-count': true });
const nav = h('nav', { 'aria-label': 'Main' },
  h('a', { href: '#/' }, 'Inbox', tally), h('a', { href: '#/workspaces' }, 'Workspaces'), h('a', { href: '#/settings' }, 'Settings'));
const light = h('span', { class: 'light' });
const banner = h('div', { class: 'banner', role: 'status' });
const announcer = h('p', { class: 'unseen', 'aria-live': 'polite' });

let title = '';

function showCount() {
  const waiting = connection.state === 'signed-out' ? 0 : store.pending.length + store.held.length + alerts().length;
  tally.textContent = waiting ? String(waiting) : '';
  document.title = `${waiting ? `(${waiting}) ` : ''}${title} · koloni`;
}

function showConnection() {
  const { state } = connection;
  document.body.dataset.connection = state;
  fill(light, h('span', {}, { connecting: 'Connecting', live: 'Live', lost: 'Offline', 'signed-out': 'Signed out' }[state]));
  fill(banner, state === 'lost' && h('p', {}, h('strong', {}, 'The controller is not answering. '), 'This page reconnects by itself once ', code('koloni up'), ' runs again.'));
  showCount();
}

/** @param {string} name @param {string} href is that of its link in the bar */
export function showPlace(name, href) {
  title = name;
  markCurrent(nav, href);
  showCount();
}

export function showShell() {
  document.body.append(
    h('header', { class: 'bar' }, h('span', { class: 'brand' }, h('img', { src: '/page/icon.svg', alt: '' }), h('span', {}, 'koloni')), nav, light, helpButton()),
    banner, main, toasts, announcer);
  showConnection();
  subscribe('connection', showConnection);
  subscribe('cards', showCount);
  subscribe('attention', showCount);
  subscribe('raised', ([card]) => fill(announcer, `New card: ${headline(card)}. ${count(store.pending.length, 'card')} waiting.`));
}
