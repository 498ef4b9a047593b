// Shows the lines of a diff. Of a long one, only those near the screen are in the document.

import { fill, h } from './dom.js';
import { count } from './format.js';
import { readLines, splitLines } from './patch.js';
import { marked } from './text.js';
import { well } from './widgets.js';

/** @import { Line } from './patch.js' */

const chunkLines = 100;
const lineHeight = 20; // as in diff.css
const longestLine = 4000;

/** @param {Line} line */
function row({ kind, text, before, after }) {
  const tag = kind === 'added' ? 'ins' : kind === 'removed' ? 'del' : 'span';
  const body = h(tag, { class: 'line-text' }, marked(text.slice(0, longestLine)));
  if (text.length > longestLine) {
    body.append(h('button', { class: 'small', onclick: () => fill(body, marked(text)) }, `Show ${count(text.length - longestLine, 'more character')}`));
  }
  return h('div', { class: `line ${kind}`, 'data-before': before, 'data-after': after }, body);
}

/**
 * @param {Line[]} lines
 * @param {boolean} eager draws the first lines at once, and keeps them
 * @param {Element} [scroller] is what they scroll in, if not the window
 */
export function diffLines(lines, eager, scroller) {
  /** @type {Map<Element, Line[]>} */
  const chunks = new Map();
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting, boundingClientRect: { height } } of entries) {
      const { style } = /** @type {HTMLElement} */ (target);
      if (isIntersecting || height > 0) style.height = isIntersecting ? '' : `${height}px`;
      fill(target, isIntersecting && chunks.get(target)?.map(row));
    }
  }, { root: scroller, rootMargin: '1200px 0px' });

  const element = h('div', { class: 'diff' });
  for (let from = 0; from < lines.length; from += chunkLines) {
    const part = lines.slice(from, from + chunkLines);
    const chunk = element.appendChild(h('div'));
    if (eager && from < 3 * chunkLines) {
      fill(chunk, part.map(row));
    } else {
      chunk.style.height = `${part.length * lineHeight}px`;
      chunks.set(chunk, part);
      observer.observe(chunk);
    }
  }
  return element;
}

/** Shows the diff of a card or a finding, whose path is given beside it. @param {string} diff */
export function diffWell(diff) {
  const element = well('Diff', diff, null);
  const body = /** @type {HTMLElement} */ (element.lastElementChild);
  body.append(diffLines(readLines(splitLines(diff)).filter(({ kind, text }) => kind !== 'note' || !/^(---|\+\+\+|index|diff) /.test(text)), true, body));
  return element;
}
