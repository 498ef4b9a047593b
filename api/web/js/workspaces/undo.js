// A workspace's checkpoints, and going back to one.

import { api } from '../link/api.js';
import { refreshWorkspaces, store } from '../store.js';
import { subscribe } from '../topics.js';
import { closeButton, confirm, openDialog } from '../ui/dialog.js';
import { fill, h } from '../ui/dom.js';
import { count, moment } from '../ui/format.js';
import { oneLine } from '../ui/text.js';
import { button, loader } from '../ui/tasks.js';
import { section, well } from '../ui/widgets.js';

const causes = { 'turn-start': 'Before a turn', 'turn-end': 'After a turn', harmful: 'Before a harmful command', undo: 'Before an undo', 'undo-end': 'After an undo' };

/** @param {string} label @param {number} total @param {string[]} first */
const paths = (label, total, first) => total > 0 && well(`${label}: ${count(total, 'path')}`, first.map(oneLine).join('\n'));

/** @param {wire.Undone} undone */
function showUndone({ changed, changed_count, left, left_count, not_covered, not_covered_count, stopped, saved }) {
  const withWhy = (/** @type {wire.LeftPath} */ { path, why }) => `${path}: ${why}`;
  openDialog(left_count > 0 ? 'Undone, but for some paths' : 'Undone', h('div', { class: 'stack' },
    paths('Taken back', changed_count, changed) || h('p', {}, 'No file had to change.'),
    paths('Left as they are', left_count, left.map(withWhy)), paths('Changed, and not covered', not_covered_count, not_covered.map(withWhy)),
    stopped ? h('p', {}, `It stopped ${count(stopped, 'background command')}.`) : null,
    saved && h('p', { class: 'muted' }, 'To undo this, go back to the newest checkpoint “Before an undo”.')), h('div', { class: 'buttons' }, closeButton()));
}

/** @param {wire.Workspace} workspace @param {wire.Checkpoint} [to] @param {() => void} [done] */
export function askToUndo({ id, in_place }, to, done) {
  const blocked = store.workspaces.get(id)?.work?.block;
  const what = in_place ? 'What its turns changed in your project’s folder since then is reversed. That includes your own edits during those turns.'
    : 'The workspace’s files and commits go back to how they were. A merge is not taken back.';
  confirm({
    title: to ? 'Go back to this checkpoint?' : blocked ? 'Undo the turn that blocked it?' : 'Undo the last turn that changed anything?', verb: 'Undo', danger: Boolean(blocked),
    body: [to && h('p', {}, h('strong', {}, causes[to.cause]), ', at ', moment(to.taken_at)), h('p', {}, what, ' Commands in the background are stopped.'),
      h('p', {}, blocked ? h('strong', {}, 'All of that turn’s work is lost, and this cannot be undone.') : 'A checkpoint is taken first, so this can be undone too.')],
  }, async () => {
    showUndone(await api.undo(id, to?.id));
    refreshWorkspaces();
    done?.();
  });
}

/** @param {wire.Workspace} workspace @param {AbortSignal} signal */
export function undoTab(workspace, signal) {
  const [body, trouble] = [h('div', { class: 'stack' }), h('div')];
  let version = '';
  const load = loader(trouble, signal, async () => {
    const checkpoints = (await api.checkpoints(workspace.id, signal)).reverse();
    const live = Boolean(store.workspaces.get(workspace.id)?.turn);
    if (version === (version = `${live} ${checkpoints.map(({ id }) => id)}`)) return;
    if (checkpoints.length === 0) return fill(body, h('ul', { class: 'rows' }, h('li', { class: 'muted', 'data-empty': true }, 'None yet. The first is taken when a turn starts.')));
    fill(body,
      h('div', { class: 'buttons' }, button('undo-last', 'Undo the last turn…', () => askToUndo(workspace, undefined, load), { disabled: live }),
        live && h('span', { class: 'muted' }, 'A turn is live. Stop it first, or wait for its end.')),
      h('ul', { class: 'rows' }, checkpoints.map((checkpoint) => h('li', { 'data-checkpoint': checkpoint.id, 'data-cause': checkpoint.cause },
        h('span', { class: 'muted' }, moment(checkpoint.taken_at)), h('div', {}, causes[checkpoint.cause]),
        button('undo', 'Go back…', () => askToUndo(workspace, checkpoint, load), { class: 'small', disabled: live })))));
  }, 200);
  subscribe('workspaces', load, signal);
  load();
  return section('Checkpoints', 'koloni keeps the files as they were at both ends of each turn, and before each harmful command.', trouble, body);
}
