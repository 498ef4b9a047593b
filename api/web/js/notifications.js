// Desktop notifications, for when the page is not being looked at.

import { alertTitles } from './alerts.js';
import { headline, origin, subject } from './inbox/describe.js';
import { connection } from './link/connection.js';
import { cardLink } from './route.js';
import { store } from './store.js';
import { subscribe } from './topics.js';
import { fill, h } from './ui/dom.js';
import { icon } from './ui/icons.js';
import { button } from './ui/tasks.js';
import { clip, oneLine } from './ui/text.js';

const permission = () => ('Notification' in window ? Notification.permission : 'denied');

const wanted = () => permission() === 'granted' && localStorage.getItem('notifications') === 'on';

/** The notification of the newest card. A flood of cards makes one, not a thousand. @type {{card: string, shown: Notification} | undefined} */
let latest;

/** Only the leading tab notifies, and only if no tab has the focus. @param {string} title @param {string} body @param {string} link */
async function notify(title, body, link) {
  if (!connection.leads || !wanted() || (await navigator.locks.query()).held?.some(({ name }) => name === 'focused')) return undefined;
  // Some desktops read markup in the body.
  const shown = new Notification(title, { body: clip(oneLine(body), 200).replaceAll('<', '‹'), icon: '/page/icon.svg' });
  shown.onclick = () => {
    window.focus();
    location.hash = link;
    shown.close();
  };
  return shown;
}

subscribe('raised', async (cards) => {
  const card = cards[cards.length - 1];
  const shown = await notify(`${origin(card)}: ${headline(card)}`, subject(card), cardLink(card.id));
  latest?.shown.close();
  latest = shown && { card: card.id, shown };
});

subscribe('cards', () => store.pending.some(({ id }) => id === latest?.card) || latest?.shown.close());

subscribe('event', ({ type, text }) => {
  const title = alertTitles[type];
  if (title && type !== 'approver.failed') notify(title, text ?? '', '#/');
});

function holdWhileFocused() {
  navigator.locks.request('focused', { mode: 'shared' }, async () => {
    if (document.hasFocus()) await new Promise((resolve) => addEventListener('blur', resolve, { once: true }));
  });
}
addEventListener('focus', holdWhileFocused);
holdWhileFocused();

/** @param {HTMLElement} toggle */
function showSwitch(toggle) {
  fill(toggle, icon('bell'), `Turn ${wanted() ? 'off' : 'on'} desktop notifications`);
  if (permission() === 'denied') toggle.replaceWith(h('p', { class: 'muted' }, 'This browser blocks notifications here. Allow them in its settings for this site.'));
}

/** Makes the button that turns them on and off. A browser asks for its permission only after a click. */
export function notificationSwitch() {
  const toggle = button('notifications', '', async () => {
    const on = !wanted() && await Notification.requestPermission() === 'granted';
    localStorage.setItem('notifications', on ? 'on' : 'off');
    // While the browser asked, another view may have come, with a switch of its own.
    for (const shown of document.querySelectorAll('button')) if (shown.dataset.action === 'notifications') showSwitch(shown);
  });
  const element = h('div', { class: 'buttons' }, toggle);
  showSwitch(toggle);
  return element;
}
