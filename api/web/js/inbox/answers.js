// The controls that answer a card.

import { api } from '../link/api.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { icon } from '../ui/icons.js';
import { busy, failure, report } from '../ui/tasks.js';
import { field, prose, textInput } from '../ui/widgets.js';
import { guard } from './guard.js';

/** @typedef {wire.CardDecision['answer']} Answer */

/** @type {Record<Answer, string>} */
const keys = { allow: 'y', deny: 'n', always: 'A', workspace: 'W', branches: 'B' };

// It is no password field and in no form, so browsers neither offer to save it nor fill it, and with autocomplete off
// they do not restore it. The data attributes tell password managers the same. Unlike an input, it keeps a key's newlines.
const secretField = () => h('textarea', {
  class: 'secret', rows: 1, wrap: 'off', autocomplete: 'off', autocapitalize: 'off', autocorrect: 'off', spellcheck: 'false', writingsuggestions: 'false',
  'data-secret': true, 'data-1p-ignore': true, 'data-bwignore': true, 'data-lpignore': 'true', 'data-protonpass-ignore': true, 'data-form-type': 'other', 'data-gramm': 'false',
});

/** @param {wire.Card} card must be whole @param {AbortSignal} signal @param {(card: wire.Card) => void} answered */
export function answerControls(card, signal, answered) {
  const notice = card.kind === 'notice';
  const secret = card.needs_value ? secretField() : undefined;
  const message = textInput('message', { maxlength: 4000, placeholder: 'Message for the agent', 'aria-label': 'Message for the agent', spellcheck: 'true' });
  const hint = h('p', { class: 'hint', role: 'status' });
  const trouble = h('div');

  /** @param {Answer} answer @param {string} style @param {import('../ui/dom.js').Child} label */
  function choice(answer, style, label) {
    const shift = keys[answer] < 'a';
    return h('button', { class: style, 'data-answer': answer, 'aria-keyshortcuts': (shift ? 'Shift+' : '') + keys[answer], onclick: () => give(answer) },
      label, h('kbd', { 'aria-hidden': 'true' }, (shift ? '⇧' : '') + keys[answer]));
  }

  const allow = notice ? 'Put away' : card.kind === 'network' || card.kind === 'secret' ? 'Allow for this turn' : 'Allow once';
  const controls = h('footer', { class: 'answers' },
    trouble,
    secret && field('The value. koloni never stores it', secret),
    h('div', { class: 'answer-row' }, choice('allow', 'primary', allow), !notice && [message, choice('deny', 'danger', 'Deny')]),
    card.offers?.map(({ answer, label }) => choice(answer, 'offer', [icon('check'), h('span', {}, prose(label))])),
    hint);
  const isArmed = guard(controls, signal);
  // While they cover the end of the card, they stick a pixel past the window's edge.
  new IntersectionObserver((entries) => controls.classList.toggle('covering', entries[entries.length - 1].intersectionRatio < 1), { threshold: 1 }).observe(controls);

  let hinting = 0;
  /** @param {string} text */
  function say(text) {
    fill(hint, text);
    clearTimeout(hinting);
    hinting = setTimeout(() => fill(hint), 2000);
  }

  /** @param {Answer} answer */
  function give(answer) {
    const value = answer === 'deny' ? undefined : secret?.value.replace(/^([^\n]*)\n$/, '$1'); // a copied line often has its newline
    if (value === '') {
      say('Enter the value first.');
      secret?.focus();
    } else if (!isArmed()) {
      say('Too soon. Look, then press once.');
    } else {
      fill(hint);
      busy(controls, async () => answered(await api.decide(card.id, { answer, value, message: message.value || undefined })),
        (error) => (signal.aborted ? report(error) : fill(trouble, failure('The answer was not taken', error))));
    }
  }

  /** @param {HTMLElement | undefined} input @param {Answer} answer */
  const onEnter = (input, answer) => input?.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    give(answer);
  });
  onEnter(message, 'deny');
  onEnter(secret, 'allow');

  subscribe('key', (key) => {
    if (key === 'm') message.focus();
    const offered = /** @type {Answer[]} */ (Object.keys(keys)).find((answer) => keys[answer] === key && controls.querySelector(`[data-answer=${answer}]`));
    if (!offered) return;
    // Alerts and held files, which an agent can cause, may have pushed the card out of the window.
    const { top, bottom } = controls.getBoundingClientRect();
    if (top < innerHeight && bottom > 0) give(offered);
    else controls.parentElement?.scrollIntoView();
  }, signal);

  const wipe = () => secret && (secret.value = '');
  addEventListener('pagehide', wipe, { signal });
  signal.addEventListener('abort', wipe);
  return controls;
}
