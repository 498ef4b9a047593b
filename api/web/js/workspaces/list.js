// The list of workspaces, by project.

import { workspaceLink } from '../route.js';
import { projects, store, workspaceName } from '../store.js';
import { subscribe } from '../topics.js';
import { h, keyed } from '../ui/dom.js';
import { baseName, moment } from '../ui/format.js';
import { oneLine } from '../ui/text.js';
import { emblem, empty, shellLine, waiting } from '../ui/widgets.js';
import { cardsOf, standing } from './standing.js';

/** @param {wire.Workspace} workspace */
function row(workspace) {
  const { id, personal, in_place, parent, work } = workspace;
  const what = personal ? 'koloni run' : in_place ? 'In place' : parent ? `A child of ${workspaceName(parent)}` : `Merges into ${work?.target}`;
  return h('a', { class: 'workspace-row', href: workspaceLink(id), 'data-workspace': id },
    emblem(workspace.turn ? 'good' : 'plain', personal ? 'command' : in_place ? 'folder' : 'branch'),
    h('span', { class: 'workspace-name' }, h('strong', {}, workspaceName(id)), h('span', { class: 'fine' }, what, !personal && ` · ${workspace.level}`)),
    h('span', { class: 'badges' }, standing(workspace)), h('span', { class: 'fine when' }, moment(workspace.created_at)));
}

const none = () => empty('No workspaces yet', 'Each agent works in one of its own, on a private branch. Start one in a project’s folder.', shellLine('koloni agent claude'));

/** @param {AbortSignal} signal @returns {import('../main.js').View} */
export function workspacesView(signal) {
  const list = h('div', { class: 'workspace-list' });
  const show = keyed(list);
  function update() {
    if (store.workspaces.size === 0) return show([{ key: '', version: store.loaded.workspaces, make: store.loaded.workspaces ? none : () => waiting('Loading…') }]);
    const byProject = Map.groupBy(store.workspaces.values(), ({ project }) => project);
    show(projects().flatMap((project) => [
      { key: project, make: () => h('h2', {}, baseName(project), h('span', { class: 'fine' }, oneLine(project))) },
      ...(byProject.get(project) ?? []).map((workspace) => ({ key: workspace.id, version: JSON.stringify(workspace) + cardsOf(workspace.id).length, make: () => row(workspace) })),
    ]));
  }
  subscribe('workspaces', update, signal);
  subscribe('cards', update, signal);
  update();
  return { element: h('div', { class: 'page' }, h('h1', {}, 'Workspaces'), list) };
}
