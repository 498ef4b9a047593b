// The small parts that every view is made of.

import { fill, h } from './dom.js';
import { count, sentence } from './format.js';
import { icon } from './icons.js';
import { clip, marked, oneLine } from './text.js';

/** @import { Attributes, Child } from './dom.js' */
/** @import { IconName } from './icons.js' */
/** @typedef {'plain' | 'good' | 'ask' | 'bad'} Tone */

/** Shows a name, path or other short text that may be an agent's. @param {string} text */
export const code = (text) => h('code', {}, oneLine(text));

/** Shows one of koloni's messages, in which backticks enclose code. @param {string} text */
export const prose = (text) => sentence(clip(text, 4000)).split(/`([^`]+)`/).map((part, i) => (i % 2 ? code(part) : part));

/** @param {Tone} tone @param {Child[]} children */
export const badge = (tone, ...children) => h('span', { class: `badge ${tone}` }, ...children);

/** @param {Tone} tone @param {IconName} name */
export const emblem = (tone, name) => h('span', { class: `emblem ${tone}` }, icon(name));

/** @param {Tone} tone @param {Child} title @param {Child} [text] @param {HTMLElement[]} actions */
export const callout = (tone, title, text, ...actions) =>
  h('div', { class: `callout ${tone}` }, icon(tone === 'good' ? 'check' : 'warning'),
    h('div', { class: 'callout-text' }, h('strong', {}, title), text && h('p', {}, text)),
    actions.length > 0 && h('div', { class: 'buttons' }, actions));

/** @param {string} title @param {Child} text @param {Child[]} more */
export const empty = (title, text, ...more) =>
  h('div', { class: 'empty', 'data-empty': true }, h('div', { class: 'comb' }, icon('cell'), icon('cell'), icon('cell')),
    h('h2', {}, title), h('p', {}, text), ...more);

/** Shows a line for the person to type. @param {string} line */
export const shellLine = (line) => h('code', { class: 'shell-line' }, line);

/** @param {string} text */
export const waiting = (text) => h('p', { class: 'waiting', role: 'status' }, text);

/** @param {string} title @param {Child} about @param {Child[]} children */
export const section = (title, about, ...children) =>
  h('section', { class: 'section', 'aria-label': title }, h('header', {}, h('h2', {}, title), about && h('p', {}, about)), h('div', {}, ...children));

/** Leaves out those that have no value. @param {[string, Child][]} pairs */
export const facts = (pairs) => h('dl', { class: 'facts' }, pairs.map(([name, value]) => value ? [h('dt', {}, name), h('dd', {}, value)] : null));

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h('label', { class: 'field' }, h('span', {}, label), control);

/** @param {Child} label @param {HTMLInputElement} box */
export const tick = (label, box) => h('label', { class: 'tick' }, box, h('span', {}, label));

/** @param {string} name @param {Attributes} [more] */
export const textInput = (name, more) => h('input', { name, type: 'text', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...more });

/** @param {string} name @param {[value: string, label: string][]} options */
export const select = (name, options) => h('select', { name }, options.map(([value, label]) => h('option', { value }, label)));

/**
 * Encloses an agent's text, so that it cannot pass for the page's own. If not all of it shows, the caption says so.
 * @param {string} label @param {string} text @param {Child} [content] is by default the text
 */
export function well(label, text, content = marked(text)) {
  const note = h('span', { class: 'overflow-note' });
  const body = h('div', { class: 'well-body', role: 'group', 'aria-label': label }, content);
  new ResizeObserver(() => {
    const overflows = body.scrollHeight > body.clientHeight + 1;
    note.textContent = overflows ? `${count(text.trimEnd().split('\n').length, 'line')}: scroll to read all` : '';
    if (overflows) body.tabIndex = 0;
  }).observe(body);
  return h('figure', { class: 'well', 'data-well': label }, h('figcaption', {}, label, note), body);
}

/** Puts the first items in parent, and the next ones at each press of a button.
 * @template T @param {HTMLElement} parent @param {T[]} items @param {number} step @param {(item: T) => HTMLElement} make */
export function inSteps(parent, items, step, make) {
  let shown = 0;
  const more = h('button', { class: 'more', 'data-action': 'more', onclick: show });
  function show() {
    parent.append(...items.slice(shown, (shown += step)).map(make));
    more.hidden = shown >= items.length;
    fill(more, `Show more (${(items.length - shown).toLocaleString('en')} left)`);
  }
  show();
  return [parent, more];
}
