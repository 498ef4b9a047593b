// Runs requests for the views, and shows how they went.

import { fill, h } from './dom.js';
import { icon } from './icons.js';
import { callout, prose } from './widgets.js';

/** @import { Attributes, Child } from './dom.js' */

export const toasts = h('div', { class: 'toasts', role: 'status' });

/** Says that something is done. @param {Child} text */
export function toast(text) {
  const element = h('p', { class: 'toast' }, icon('check'), h('span', {}, text));
  fill(toasts, element);
  setTimeout(() => element.remove(), 4000);
}

/** The controller's errors give the cause and the next step. @param {string} title @param {unknown} error @param {HTMLElement[]} actions */
export function failure(title, error, ...actions) {
  const element = callout('bad', title, prose(error instanceof Error ? error.message : String(error)), ...actions);
  element.role = 'alert';
  return element;
}

/** Shows an error until it is put away. @param {unknown} error */
export function report(error) {
  fill(toasts, failure('That did not work', error, h('button', { onclick: () => fill(toasts) }, 'Close')));
}

/** Runs work unless control is at work already. @param {HTMLElement} control @param {() => unknown} work @param {(error: unknown) => void} [onError] */
export async function busy(control, work, onError = report) {
  if (control.ariaBusy) return;
  control.ariaBusy = 'true';
  try {
    await work();
  } catch (error) {
    onError(error);
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * Makes a button that does one thing at a time, and takes no second click of a double one.
 * @param {string} action is its data-action @param {Child} label @param {() => unknown} work @param {Attributes} [attributes]
 */
export function button(action, label, work, attributes) {
  const element = h('button', { type: 'button', 'data-action': action, ...attributes }, label);
  element.addEventListener('click', (event) => event.detail < 2 && busy(element, work));
  return element;
}

/** Makes a row of fields with a button, and shows its error below. @param {string} label @param {Child} fields @param {() => Promise<unknown>} submit */
export function inlineForm(label, fields, submit) {
  const outcome = h('div', { class: 'form-outcome' });
  const send = h('button', {}, label);
  const form = h('form', { class: 'inline-form', 'aria-label': label }, fields, send, outcome);
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    fill(outcome);
    busy(send, () => submit().then(() => form.reset()), (error) => fill(outcome, failure('That did not work', error)));
  });
  return form;
}

/**
 * Returns a function that runs work, and once more if it was called meanwhile. So a storm of events costs few requests.
 * @param {() => Promise<unknown>} work must not throw @param {number} [rest] is the milliseconds between two runs
 */
export function coalesced(work, rest = 0) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
        if (rest) await new Promise((resolve) => setTimeout(resolve, rest));
      }
    } finally {
      running = false;
    }
  };
}

/**
 * Is like coalesced, for work that loads a view. Its error is shown in trouble, with a way to try again.
 * @param {HTMLElement} trouble @param {AbortSignal} signal @param {() => Promise<unknown>} work @param {number} [rest]
 */
export function loader(trouble, signal, work, rest) {
  const load = coalesced(async () => {
    try {
      if (!signal.aborted) await work();
      fill(trouble);
    } catch (error) {
      if (!signal.aborted) fill(trouble, failure('This could not be loaded', error, button('retry', 'Try again', load)));
    }
  }, rest);
  return load;
}
