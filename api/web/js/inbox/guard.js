// Keeps a card from being answered by accident. An answer counts only if the card has been still, in a window
// that had the focus, for a moment before the press began. Each press that comes too early starts that moment again,
// so no run of clicks or keys, and no key that is held, gets through.

import { isField } from '../ui/dom.js';

const stillFor = 600;
const watchEvery = 100;

/**
 * Returns a function that says whether an answer counts now. Meanwhile controls has data-armed.
 * @param {HTMLElement} controls holds the buttons @param {AbortSignal} signal
 */
export function guard(controls, signal) {
  let since = performance.now();
  let pressedAt = -Infinity;
  let position = '';

  /** @param {boolean} armed */
  function show(armed) {
    if (controls.dataset.armed === String(armed)) return;
    controls.dataset.armed = String(armed);
    for (const button of controls.querySelectorAll('button')) button.ariaDisabled = String(!armed);
  }

  function disturb() {
    since = performance.now();
    show(false);
  }

  function isArmed() {
    const now = JSON.stringify([screenX, screenY, ...[...controls.querySelectorAll('button')].map((button) => button.getBoundingClientRect())]);
    if (now !== position || document.hidden || document.querySelector('dialog[open]')) disturb();
    position = now;
    const armed = performance.now() - since >= stillFor;
    show(armed);
    return armed;
  }

  // Tab and the modifiers answer nothing, and nor does writing in a field.
  const counts = (/** @type {KeyboardEvent} */ { key, target }) => key === 'Enter' || (key.length === 1 && !isField(target));

  /** @param {boolean} repeated */
  function press(repeated) {
    pressedAt = performance.now();
    if (repeated || !isArmed()) disturb();
  }

  // A button fires when it is let go, which may be long after a press that came too early.
  const release = () => pressedAt < since + stillFor && disturb();
  const onButton = (/** @type {Event} */ { target }) => target instanceof Element && controls.contains(target.closest('button'));

  const first = { capture: true, signal };
  addEventListener('pointerdown', (event) => onButton(event) && press(false), first);
  addEventListener('pointerup', (event) => onButton(event) && release(), first);
  addEventListener('click', (event) => onButton(event) && event.detail > 1 && disturb(), first);
  addEventListener('keydown', (event) => counts(event) && press(event.repeat), first);
  addEventListener('keyup', (event) => event.key === ' ' && counts(event) && release(), first);
  // This comes after the shortcut has acted. A letter in the midst of others was meant for another window.
  addEventListener('keydown', (event) => counts(event) && event.key !== 'Enter' && !(event.key === ' ' && onButton(event)) && disturb(), { signal });
  addEventListener('focus', disturb, { signal });
  document.addEventListener('visibilitychange', disturb, { signal });

  const watch = setInterval(isArmed, watchEvery);
  signal.addEventListener('abort', () => clearInterval(watch));
  show(false);
  return () => !signal.aborted && isArmed();
}
