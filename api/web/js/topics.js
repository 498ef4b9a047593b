// Tells the views what has changed.

/**
 * @typedef {object} Topics
 * @property {[]} connection its state
 * @property {[]} resync events may have been missed, so all must be listed again
 * @property {[wire.Event]} event
 * @property {[]} cards
 * @property {[wire.Card[]]} raised
 * @property {[]} workspaces
 * @property {[]} attention alerts or held files
 * @property {[string]} key a shortcut was pressed
 */

const bus = new EventTarget();

/** @template {keyof Topics} T @param {T} topic @param {Topics[T]} detail */
export const publish = (topic, ...detail) => bus.dispatchEvent(new CustomEvent(topic, { detail }));

/** @template {keyof Topics} T @param {T} topic @param {(...detail: Topics[T]) => unknown} listener @param {AbortSignal} [signal] ends it */
export const subscribe = (topic, listener, signal) =>
  bus.addEventListener(topic, (event) => listener(.../** @type {CustomEvent<Topics[T]>} */ (event).detail), { signal });
