// What needs the person besides cards: alerts, and files that are held.

import { alerts, alertTitles, dismissAlert } from '../alerts.js';
import { api } from '../link/api.js';
import { workspaceLink } from '../route.js';
import { refreshHeld, store, workspaceName } from '../store.js';
import { subscribe } from '../topics.js';
import { confirm } from '../ui/dialog.js';
import { h, keyed } from '../ui/dom.js';
import { baseName, moment } from '../ui/format.js';
import { button } from '../ui/tasks.js';
import { callout, code, facts, prose } from '../ui/widgets.js';

const mostHeld = 50;

/** @param {wire.Event} event */
function alertRow({ id, type, text = '', time, workspace = '' }) {
  const where = store.workspaces.has(workspace) && [h('a', { href: workspaceLink(workspace) }, workspaceName(workspace)), ' · '];
  return h('li', { 'data-alert': type },
    callout('bad', alertTitles[type], [prose(text), h('span', { class: 'fine' }, where, moment(time))], button('dismiss', 'Put away', () => dismissAlert(id))));
}

/** @param {typeof store.held[number]} file */
function heldRow({ id, project, path, reason, stored_at }) {
  /** @param {'accept' | 'drop'} answer @param {string} verb @param {string} title @param {string} warning */
  const decide = (answer, verb, title, warning) => button(answer, `${verb}…`, () => confirm({
    title, verb, danger: answer === 'drop',
    body: [h('p', {}, warning), facts([['File', code(path)], ['Project', code(project)], ['Read it at', code(stored_at)]])],
  }, () => api.decideHeld({ project, path: id, answer }).finally(refreshHeld)));
  return h('li', { 'data-held': path }, callout('ask', ['A new file is held: ', code(path)], [prose(reason), h('span', { class: 'fine' }, `Moved out of ${baseName(project)}`)],
    decide('accept', 'Put back', 'Put this file back?', 'It can make git, an editor or an agent act on your machine later. Read it first.'),
    decide('drop', 'Delete', 'Delete this file?', 'koloni has the only copy.')));
}

/** @param {AbortSignal} signal */
export function attention(signal) {
  const element = h('ul', { class: 'attention', 'aria-label': 'Alerts and held files' });
  const show = keyed(element);
  const update = () => show([
    ...alerts().map((event) => ({ key: String(event.id), version: workspaceName(event.workspace ?? ''), make: () => alertRow(event) })),
    ...store.held.slice(0, mostHeld).map((file) => ({ key: file.project + file.id, make: () => heldRow(file) })),
  ]);
  subscribe('attention', update, signal);
  subscribe('workspaces', update, signal);
  update();
  return element;
}
