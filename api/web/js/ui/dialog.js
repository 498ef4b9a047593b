// Modal sheets.

import { fill, h } from './dom.js';
import { busy, failure } from './tasks.js';

/** @import { Child } from './dom.js' */

/** @param {string} title @param {Child[]} content */
export function openDialog(title, ...content) {
  const dialog = h('dialog', { 'aria-label': title }, h('h2', {}, title), ...content);
  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks before work is done. The sheet stays open if that fails, and shows why. Focus starts on the way out.
 * @param {{title: string, body: Child, verb: string, danger?: boolean}} question @param {() => Promise<unknown>} work
 */
export function confirm({ title, body, verb, danger }, work) {
  const outcome = h('div');
  const yes = h('button', { class: danger ? 'danger solid' : 'primary', 'data-action': 'confirm' }, verb);
  const no = h('button', { autofocus: true, 'data-action': 'cancel', onclick: () => dialog.close() }, 'Cancel');
  const dialog = openDialog(title, h('div', { class: 'stack' }, body), outcome, h('div', { class: 'buttons' }, no, yes));
  yes.addEventListener('click', (event) => event.detail < 2 && busy(yes, async () => {
    fill(outcome);
    fill(no, 'Close'); // the request is out, and closing does not take it back
    await work();
    dialog.close();
  }, (error) => {
    const shown = failure('That did not work', error);
    if (dialog.open) fill(outcome, shown);
    else openDialog(title, shown, h('div', { class: 'buttons' }, closeButton()));
  }));
}

export const closeButton = () =>
  h('button', { 'data-action': 'close', onclick: (/** @type {MouseEvent} */ event) => /** @type {Element} */ (event.target).closest('dialog')?.close() }, 'Close');
