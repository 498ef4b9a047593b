// Shows what a command did to a throwaway copy of its workspace.

import { api } from '../link/api.js';
import { fill, h } from '../ui/dom.js';
import { failure } from '../ui/tasks.js';
import { badge, code, prose, waiting } from '../ui/widgets.js';

/** @import { Tone } from '../ui/widgets.js' */

/** @param {string} verb @param {Tone} tone @param {wire.Paths} paths */
function effect(verb, tone, { count, first }) {
  const listed = first ?? [];
  return count > 0 && h('div', { class: 'effect', 'data-effect': verb }, badge(tone, `${verb} ${count.toLocaleString('en')}`),
    h('ul', { class: 'codes', tabindex: listed.length > 6 && 0, 'aria-label': verb }, listed.map((path) => h('li', {}, code(path))),
      count > listed.length && h('li', {}, `and ${(count - listed.length).toLocaleString('en')} more`)));
}

/** @param {wire.Trial} trial */
function describe(trial) {
  if (trial.state === 'running') return [waiting('Trying it on a throwaway copy of the workspace…')];
  const note = h('p', { class: 'fine' }, prose(trial.note));
  if (trial.state === 'unavailable') return [h('p', {}, 'There is none.'), note];
  const ending = trial.state === 'cut_short' ? 'It was cut short, so it may do more.' : trial.exit_code === undefined ? 'It ended.' : `It exited with ${trial.exit_code}.`;
  const untouched = trial.created.count + trial.changed.count + trial.deleted.count === 0;
  return [h('p', {}, ending, untouched && ' It changed no file.'),
    effect('Deletes', 'bad', trial.deleted), effect('Changes', 'ask', trial.changed), effect('Creates', 'good', trial.created), note];
}

/** @param {wire.Card} card @param {AbortSignal} signal */
export function trialPart(card, signal) {
  const { trial, state } = card;
  if (!trial || (trial.state === 'running' && state !== 'pending')) return null;
  const body = h('div', { class: 'trial-body', 'aria-live': 'polite' });
  const element = h('section', { class: 'trial', 'aria-label': 'Trial run' }, h('h3', {}, 'Trial run'), body);
  function show(/** @type {wire.Trial} */ known) {
    element.dataset.trial = known.state;
    fill(body, describe(known));
  }
  show(trial);
  if (trial.state === 'running') {
    // The wait takes a connection, so the tabs take turns.
    navigator.locks.request('trial', { signal }, () => api.trial(card.id, signal))
      .then(show, (error) => fill(body, failure('The trial run’s result did not come', error)));
  }
  return element;
}
