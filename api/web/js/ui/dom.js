// Builds elements. Every string that goes in becomes a text node, with its unseen characters revealed.

import { reveal } from './text.js';

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Child[]} children */
const nodes = (children) => children.flat(2).flatMap((child) => (!child ? [] : typeof child === 'string' ? reveal(child) : child));

/**
 * A function is a listener, as in onclick. An attribute that is false or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : reveal(String(value)));
  }
  element.append(...nodes(children));
  return element;
}

/** Replaces what is in parent. @param {Element} parent @param {Child[]} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/** Lists what can take the focus. @param {HTMLElement} [element] @returns {HTMLElement[]} */
const stops = (element) => (element ? [element, .../** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll('a, button, summary'))] : []);

/** @typedef {{key: string, version?: unknown, make: () => HTMLElement}} Entry */

/**
 * Returns a function that makes parent show a list. An element is made again only when its version changes,
 * so focus, selection and scrolling outlast an update.
 * @param {Element} parent
 */
export function keyed(parent) {
  /** @type {Map<string, {version: unknown, element: HTMLElement}>} */
  let shown = new Map();
  return (/** @type {Entry[]} */ entries) => {
    const before = shown;
    const [focusedKey = '', focused] = [...before].find(([, { element }]) => element.contains(document.activeElement)) ?? [];
    const focusedAt = stops(focused?.element).findIndex((stop) => stop === document.activeElement);
    shown = new Map(entries.map(({ key, version, make }) => {
      const old = before.get(key);
      return [key, old && old.version === version ? old : { version, element: make() }];
    }));
    for (const [key, old] of before) if (shown.get(key) !== old) old.element.remove();
    let next = parent.firstChild;
    for (const { element } of shown.values()) {
      if (element === next) next = element.nextSibling;
      else parent.insertBefore(element, next);
    }
    // If another control has come to its place, that is not given the focus.
    const heir = stops(shown.get(focusedKey)?.element)[focusedAt];
    if (heir && shown.get(focusedKey) !== focused && heir.dataset.action === stops(focused?.element)[focusedAt].dataset.action) heir.focus({ preventScroll: true });
  };
}

/** Marks the one link that leads to the present place. @param {Element} parent @param {string} href */
export function markCurrent(parent, href) {
  for (const link of parent.querySelectorAll('a')) link.ariaCurrent = link.getAttribute('href') === href ? 'page' : null;
}

/** @param {EventTarget | null} target */
export const isField = (target) => target instanceof Element && target.matches('input:not([type=checkbox]), textarea, select');
