// The keyboard's shortcuts, and the sheet that lists them.

import { publish } from './topics.js';
import { closeButton, openDialog } from './ui/dialog.js';
import { h, isField } from './ui/dom.js';
import { button } from './ui/tasks.js';
import { tick } from './ui/widgets.js';

const sheet = [
  ['j / k', 'Next or previous card'],
  ['y', 'Allow, or put a notice away'],
  ['Shift A', 'Allow, and make the rule or grant that the card offers'],
  ['Shift W', 'Allow a host for this workspace'],
  ['Shift B', 'Allow, and stop asking on this project’s branches'],
  ['n', 'Deny'],
  ['m', 'Write a message for the agent. Enter then denies'],
  ['Esc', 'Leave a field, or close a sheet'],
  ['1 / 2 / 3', 'Inbox, workspaces or settings'],
  ['?', 'This sheet'],
];

/** @type {Record<string, string | undefined>} */
const places = { 1: '#/', 2: '#/workspaces', 3: '#/settings' };

const enabled = () => localStorage.getItem('shortcuts') !== 'off';

function showHelp() {
  const box = h('input', { type: 'checkbox', checked: enabled() });
  box.addEventListener('change', () => localStorage.setItem('shortcuts', box.checked ? 'on' : 'off'));
  const close = closeButton();
  openDialog('Keyboard shortcuts',
    h('dl', { class: 'facts shortcuts' }, sheet.map(([keys, meaning]) => [
      h('dt', {}, keys.split(' ').map((key) => (key === '/' ? ' ' : h('kbd', {}, key)))), h('dd', {}, meaning)])),
    h('p', { class: 'muted' }, 'A card takes an answer only once it has been still for a moment, so a key that was meant for something else does nothing.'),
    h('div', { class: 'buttons spread' }, tick('Use these shortcuts', box), close));
  close.focus();
}

export const helpButton = () => button('help', h('kbd', {}, '?'), showHelp, { class: 'quiet', 'aria-label': 'Keyboard shortcuts', title: 'Keyboard shortcuts' });

document.addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector('dialog[open]')) return;
  if (isField(event.target)) {
    if (event.key === 'Escape') /** @type {HTMLElement | null} */ (/** @type {Element} */ (event.target).closest('[tabindex]'))?.focus();
    return;
  }
  if (!enabled() || event.key.length > 1 || event.key === ' ') return;
  // Caps lock must not turn a letter into the answer that lasts.
  const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  if (key === '?') showHelp();
  else if (places[key]) location.hash = places[key];
  else publish('key', key);
  if (key === '?' || isField(document.activeElement)) event.preventDefault();
});
