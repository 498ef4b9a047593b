// What can be done to a workspace as a whole: its level, stop, discard, and the ways out of a block.

import { api, Problem } from '../link/api.js';
import { refreshWorkspaces, store, workspaceName } from '../store.js';
import { confirm } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { count } from '../ui/format.js';
import { button, toast } from '../ui/tasks.js';
import { callout, code, prose } from '../ui/widgets.js';
import { askToUndo } from './undo.js';

const levels = {
  ask: 'Reading runs. Writing a file, and any other command, asks you.',
  'auto-edit': 'Reading and writing files run. Other commands ask you.',
  'full-auto': 'Commands run without asking. Harmful ones, hosts, secrets and steering files still ask you.',
};

/** A more careful level is set at once, and a freer one after a yes. @param {wire.Workspace} workspace */
export function levelSwitch({ id, level: present }) {
  const rank = (/** @type {string} */ level) => Object.keys(levels).indexOf(level);
  return h('div', { class: 'segments', role: 'group', 'aria-label': 'Level' }, Object.entries(levels).map(([level, meaning]) => {
    const set = () => api.setLevel(id, level).then(refreshWorkspaces);
    const ask = () => confirm({ title: `Let it work at ${level}?`, body: h('p', {}, meaning), verb: `Set ${level}` }, set);
    return button('level', level, rank(level) > rank(present) ? ask : set, { 'data-level': level, 'aria-pressed': String(level === present), title: meaning });
  }));
}

/** @param {string} turn */
export const stopButton = (turn) => button('stop-turn', 'Stop turn', () => api.endTurn(turn).then(() => toast('The turn has ended')), { class: 'danger' });

/** @param {string} id @returns {wire.Workspace[]} */
const descendants = (id) => [...store.workspaces.values()].filter(({ parent }) => parent === id).flatMap((child) => [child, ...descendants(child.id)]);

/** @param {wire.Workspace} workspace @param {string} [doubt] is why the controller would not discard it without force */
function askToDiscard({ id, in_place, work, turn }, doubt) {
  const children = descendants(id);
  const force = Boolean(doubt || work?.unmerged);
  const losses = [
    work?.unmerged && h('strong', {}, 'All its work that was not merged, with its stashes and other branches.'),
    doubt && h('strong', {}, prose(doubt.replace(/; [^;]*$/, '')), '. That is lost.'),
    children.length > 0 && `Its ${count(children.length, 'child workspace')}, with their work: ${children.map((child) => workspaceName(child.id)).join(', ')}.`,
    turn && 'Its live turn, and all that runs in it.',
    'Its checkpoints, so its turns can no longer be undone.',
    'Its home folder, its /tmp, and its own grants and rules.',
  ];
  confirm({
    title: force ? 'Discard this workspace and its work?' : 'Discard this workspace?', verb: force ? 'Discard the work' : 'Discard', danger: true,
    body: [h('p', {}, code(workspaceName(id)), ' is deleted for good. You lose:'), h('ul', { class: 'bullets' }, losses.map((loss) => loss && h('li', {}, loss))),
      h('p', { class: 'muted' }, in_place ? 'What it changed in the project stays, and so does the record.' : 'The project and the record stay as they are.')],
  }, async () => {
    try {
      await api.discard(id, force);
    } catch (error) {
      const workspace = store.workspaces.get(id);
      if (force || !workspace || !(error instanceof Problem) || error.status !== 409) throw error;
      return askToDiscard(workspace, error.message);
    }
    toast('The workspace was discarded');
    location.hash = '#/workspaces';
  });
}

/** @param {wire.Workspace} workspace */
export const discardButton = (workspace) => button('discard', 'Discard…', () => askToDiscard(workspace));

/** @param {wire.Workspace} workspace @param {wire.Block} block */
export function blockNotice(workspace, block) {
  const scrub = button('scrub', 'Scrub…', () => confirm({
    title: 'Keep the work without the secret?', verb: 'Scrub',
    body: h('p', {}, 'The workspace gets the same history with REMOVED in the value’s place, and is no longer blocked. Stashes, tags and ignored files that held the value are gone.'),
  }, () => api.scrub(workspace.id).then(refreshWorkspaces).then(() => toast('The work is kept without the secret'))), { class: 'primary' });
  const undo = button('undo-block', 'Undo that turn…', () => askToUndo(workspace));
  const element = callout('bad', 'This workspace is blocked: it takes no turn, and merges nothing', prose(block.reason), ...(block.scrubbed ? [scrub, undo] : [undo]));
  element.dataset.blocked = '';
  return element;
}
