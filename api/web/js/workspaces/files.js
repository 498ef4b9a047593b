// A patch, by file, with an index.

import { diffLines } from '../ui/diff.js';
import { h } from '../ui/dom.js';
import { baseName } from '../ui/format.js';
import { oneLine } from '../ui/text.js';
import { badge, code, inSteps } from '../ui/widgets.js';

/** @import { FileDiff } from '../ui/patch.js' */

const step = 300;
// The files that start within this many lines are drawn at once.
const eagerLines = 500;

/** @param {{added: number, removed: number}} counts */
export const tally = ({ added, removed }) =>
  h('span', { class: 'counts' }, added > 0 && h('span', { class: 'plus' }, `+${added.toLocaleString('en')}`), removed > 0 && h('span', { class: 'minus' }, `−${removed.toLocaleString('en')}`));

/** @param {FileDiff[]} files */
export function fileDiffs(files) {
  const index = h('ul');
  let lines = 0;

  /** @param {FileDiff} file */
  function show(file) {
    const summary = h('summary', {}, h('span', { class: 'file-name' }, file.from && [code(file.from), ' → '], code(file.path)),
      file.notes.map((note) => badge(note === 'new' ? 'good' : note === 'deleted' ? 'bad' : 'ask', note)), tally(file));
    const element = h('details', { class: 'file', open: true, 'data-file': file.path }, summary, diffLines(file.lines, lines < eagerLines));
    lines += file.lines.length + 1;
    const jump = () => {
      element.open = true;
      element.scrollIntoView();
      summary.focus({ preventScroll: true });
    };
    index.append(h('li', {}, h('button', { class: 'quiet', title: oneLine(file.path), onclick: jump }, h('span', {}, baseName(file.path)), tally(file))));
    return element;
  }
  return h('div', { class: 'files' }, h('nav', { class: 'file-index', 'aria-label': 'Files' }, index), h('div', {}, inSteps(h('div', { class: 'stack' }), files, step, show)));
}
