// A branch's unmerged work. What is shown never changes by itself, since a merge is of exactly that commit.

import { api } from '../link/api.js';
import { refreshWorkspaces, store } from '../store.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { count, shortCommit } from '../ui/format.js';
import { readPatch } from '../ui/patch.js';
import { button, loader } from '../ui/tasks.js';
import { callout, code, empty, prose, waiting } from '../ui/widgets.js';
import { fileDiffs, tally } from './files.js';
import { gatePanel } from './gate.js';
import { askToMergeBack } from './landing.js';

/** @param {wire.Workspace} workspace @param {AbortSignal} signal */
export function changesTab(workspace, signal) {
  const [result, moved, trouble, body] = [h('div', { role: 'status', 'data-result': true }), h('div', { role: 'status' }), h('div'), h('div', { class: 'stack' }, waiting('Reading the branch…'))];
  /** The commit on show, or '' if there is no diff to lose one's place in. */
  let shown = '';
  let life = new AbortController();
  const work = () => store.workspaces.get(workspace.id)?.work;
  let known = JSON.stringify(work());

  /** @param {HTMLElement} notice */
  function done(notice) {
    fill(result, notice);
    shown = '';
    load();
    refreshWorkspaces(); // no event tells of a merge
  }

  const load = loader(trouble, signal, async () => {
    life.abort();
    life = new AbortController();
    shown = '';
    fill(moved);
    if (work()?.block) return fill(body, empty('The work cannot be shown', 'Clear the block first, as above.'));
    fill(body, waiting('Reading the branch…'));
    const diff = await api.diff(workspace.id, signal).finally(() => fill(body));
    const files = readPatch(diff.patch);
    const leftBehind = diff.left_behind && callout('ask', 'Some work cannot come out, and is not shown', prose(diff.left_behind));
    if (files.length === 0) return fill(body, leftBehind, empty('No changes to review', 'When a turn ends, what the agent has changed appears here, ready to merge.'));
    shown = diff.commit;
    const sum = (/** @type {'added' | 'removed'} */ kind) => files.reduce((total, file) => total + file[kind], 0);
    fill(body, leftBehind,
      diff.truncated && callout('bad', 'This diff is cut short', ['It is over 16 MiB, and a merge brings the rest too. Read all of it with ', code('koloni review'), '.']),
      workspace.parent ? h('div', { class: 'buttons' }, button('merge-back', 'Merge into its parent…', () => askToMergeBack(workspace, done), { class: 'primary' }))
        : gatePanel(workspace, diff, AbortSignal.any([signal, life.signal]), done),
      h('div', { class: 'toolbar', 'data-commit': diff.commit },
        h('p', {}, h('strong', {}, count(files.length, 'file')), ' ', tally({ added: sum('added'), removed: sum('removed') }), h('span', { class: 'muted' }, ' at ', code(shortCommit(diff.commit)))),
        button('reload', 'Reload', load, { class: 'small' })),
      fileDiffs(files));
  });

  subscribe('workspaces', () => {
    const now = work();
    if (known === (known = JSON.stringify(now))) return;
    if (!shown || !now?.unmerged || now.block) load();
    else if (now.commit !== shown) {
      fill(moved, callout('ask', 'The branch has moved on', 'What is below is out of date.', button('reload', 'Show it as it is now', load, { class: 'primary' })));
    }
  }, signal);
  subscribe('resync', () => shown || load(), signal);
  load();
  return h('div', { class: 'stack' }, result, moved, trouble, body);
}
