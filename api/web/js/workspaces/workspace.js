// One workspace: its heading, and the tab that the address names.

import { cardLink, place, workspaceLink } from '../route.js';
import { store, workspaceName } from '../store.js';
import { subscribe } from '../topics.js';
import { fill, h, keyed, markCurrent } from '../ui/dom.js';
import { count } from '../ui/format.js';
import { oneLine } from '../ui/text.js';
import { code, empty, waiting } from '../ui/widgets.js';
import { accessTab } from './access.js';
import { changesTab } from './changes.js';
import { blockNotice, discardButton, levelSwitch, stopButton } from './controls.js';
import { cardsOf, standing } from './standing.js';
import { timelineTab } from './timeline.js';
import { undoTab } from './undo.js';

/** @param {wire.Workspace} workspace */
const tabsOf = ({ work, personal }) => [
  { name: '', label: 'Timeline', make: timelineTab },
  ...(work ? [{ name: 'changes', label: 'Changes', make: changesTab }] : []),
  ...(personal ? [] : [{ name: 'access', label: 'Grants', make: accessTab }, { name: 'undo', label: 'Undo', make: undoTab }]),
];

/** @param {wire.Workspace} workspace */
function heading(workspace) {
  const { id, project, work, parent, turn, personal } = workspace;
  const how = parent ? ['a child of ', h('a', { href: workspaceLink(parent) }, workspaceName(parent))] : work ? ['merges into ', code(work.target)] : 'in place';
  return h('header', { class: 'workspace-heading' },
    h('div', {}, h('div', { class: 'title' }, h('h1', {}, workspaceName(id)), standing({ ...workspace, id: '' })), h('p', { class: 'where' }, h('bdi', {}, oneLine(project)), ' · ', how)),
    !personal && h('div', { class: 'buttons' }, h('span', { class: 'fine level-label', 'aria-hidden': 'true' }, 'Level'), levelSwitch(workspace), turn && stopButton(turn), discardButton(workspace)));
}

/** @param {string} id @param {AbortSignal} signal @returns {import('../main.js').View} */
export function workspaceView(id, signal) {
  const top = h('div', { class: 'stack' });
  const showTop = keyed(top);
  const nav = h('nav', { class: 'tabs', 'aria-label': 'Workspace' });
  const waits = h('a', { class: 'badge ask waits' });
  const body = h('div');
  /** @type {{name: string, life: AbortController} | undefined} */
  let tab;

  function update() {
    const workspace = store.workspaces.get(id);
    if (!workspace) {
      tab?.life.abort();
      tab = undefined;
      fill(nav);
      showTop([]);
      return fill(body, store.loaded.workspaces
        ? empty('There is no such workspace', 'It may have been discarded.', h('a', { href: '#/workspaces' }, 'See all workspaces')) : waiting('Loading…'));
    }
    const block = workspace.work?.block;
    showTop([
      { key: 'heading', version: JSON.stringify(workspace), make: () => heading(workspace) },
      ...(block ? [{ key: 'block', version: JSON.stringify(block), make: () => blockNotice(workspace, block) }] : []),
    ]);
    const cards = cardsOf(id);
    waits.hidden = cards.length === 0;
    waits.href = cardLink(cards[0]?.id ?? '');
    fill(waits, `${count(cards.length, 'card')} waiting`);

    const tabs = tabsOf(workspace);
    const wanted = tabs.find(({ name }) => name === place()[2]) ?? tabs[0];
    if (wanted.name === tab?.name) return;
    if (!tab) fill(nav, tabs.map(({ name, label }) => h('a', { href: workspaceLink(id, name) }, label)), waits);
    markCurrent(nav, workspaceLink(id, wanted.name));
    tab?.life.abort();
    tab = { name: wanted.name, life: new AbortController() };
    fill(body, wanted.make(workspace, AbortSignal.any([signal, tab.life.signal])));
  }
  subscribe('workspaces', update, signal);
  subscribe('cards', update, signal);
  update();
  return { element: h('div', { class: 'page', 'data-workspace': id }, top, nav, body), move: update };
}
