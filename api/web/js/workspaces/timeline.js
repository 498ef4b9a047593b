// A workspace's turns and actions, the newest first, a page at a time. The first page is live.

import { api } from '../link/api.js';
import { store } from '../store.js';
import { subscribe } from '../topics.js';
import { fill, h, keyed } from '../ui/dom.js';
import { duration, moment } from '../ui/format.js';
import { button, loader } from '../ui/tasks.js';
import { badge, empty, tick, waiting } from '../ui/widgets.js';
import { step } from './step.js';

/** @import { Entry } from '../ui/dom.js' */

const pageSize = 100;
const mostEmptyTurns = 20;
// A command that has run this long opens by itself, unless several are open.
const opensAfter = 700;

/** @param {wire.Turn} turn @param {boolean} idle @param {HTMLElement | false} only */
function turnHeading({ id, started_at, ended_at, unattended, workspace }, idle, only) {
  const live = store.workspaces.get(workspace)?.turn === id;
  return h('div', { class: 'turn', 'data-turn': id }, h('h2', {}, 'Turn at ', moment(started_at)),
    live && badge('good', 'Live'), unattended && badge('plain', 'Unattended'),
    h('span', { class: 'fine' }, [ended_at && duration(Date.parse(ended_at) - Date.parse(started_at)), idle && (live ? 'no action yet' : 'no action')].filter(Boolean).join(' · ')), !idle && only);
}

/** @param {wire.Workspace} workspace @param {AbortSignal} signal */
export function timelineTab({ id, personal }, signal) {
  /** The cursor of each page from the second to the one shown. @type {string[]} */
  let cursors = [];
  let next = '';
  let onlyTurn = '';
  /** @type {Map<string, wire.Turn>} */
  const turns = new Map();
  /** @type {Map<string, ReturnType<typeof step>>} */
  let steps = new Map();

  const [list, trouble, pageNumber] = [h('div', { class: 'timeline' }), h('div'), h('span', { class: 'fine' })];
  const show = keyed(list);
  const files = h('input', { type: 'checkbox', checked: true, name: 'files', onchange: () => go([]) });
  const allTurns = button('all-turns', 'Show all turns', () => go([], ''), { class: 'small', hidden: true });
  const pager = [
    button('newest', 'Newest', () => go([]), { class: 'small' }),
    button('newer', 'Newer', () => go(cursors.slice(0, -1)), { class: 'small' }),
    button('older', 'Older', () => next && go([...cursors, next]), { class: 'small' }),
  ];
  const paging = h('div', { class: 'buttons', hidden: true }, pageNumber, pager);

  /** @param {string[]} to @param {string} turn */
  function go(to, turn = onlyTurn) {
    [cursors, onlyTurn, next] = [to, turn, ''];
    load();
    if (list.getBoundingClientRect().top < 0) scrollTo(0, 0);
  }

  /** Lists the newest turns again, and older ones until it has oldest. Ids sort by time. @param {string | undefined} oldest */
  async function loadTurns(oldest) {
    for (let cursor = ''; ;) {
      const page = await api.turns(id, { cursor, limit: cursor ? 1000 : pageSize }, signal);
      for (const turn of page.items) turns.set(turn.id, turn);
      if (!oldest || turns.has(oldest) || !(cursor = page.next ?? '')) return;
    }
  }

  /** @param {wire.Command} command */
  function newStep(command) {
    const made = step(command, signal);
    if (command.status === 'running' && !command.background && !personal) {
      setTimeout(() => (made.element.open ||= made.element.dataset.status === 'running' && list.querySelectorAll('[open][data-status=running]').length < 2), opensAfter);
    }
    return made;
  }

  /** @param {wire.Command[]} commands @returns {Entry[]} */
  function entries(commands) {
    steps = new Map(commands.map((command) => [command.id, steps.get(command.id) ?? newStep(command)]));
    const stepEntry = (/** @type {wire.Command} */ command) => {
      const { element, update } = /** @type {ReturnType<typeof step>} */ (steps.get(command.id));
      update(command);
      return { key: command.id, make: () => element };
    };
    const byTurn = Map.groupBy(commands, ({ turn }) => turn);
    const busy = [...byTurn.keys()].sort();
    const onPage = (/** @type {string} */ turn) => (!next || turn > busy[0]) && (cursors.length === 0 || turn < busy[busy.length - 1]);
    const idle = onlyTurn || !files.checked ? [] : [...turns.keys()].filter((turn) => !byTurn.has(turn) && onPage(turn)).sort().slice(-mostEmptyTurns);
    return [...busy, ...idle].sort().reverse().flatMap((key) => {
      const [turn, own] = [turns.get(key), byTurn.get(key) ?? []];
      const only = () => !onlyTurn && button('only-turn', 'Only this turn', () => go([], key), { class: 'quiet small' });
      const version = [turn?.ended_at, own.length === 0, onlyTurn, store.workspaces.get(id)?.turn === key].join();
      return [...(turn ? [{ key, version, make: () => turnHeading(turn, own.length === 0, only()) }] : []), ...own.map(stepEntry)];
    });
  }

  const load = loader(trouble, signal, async () => {
    const asked = cursors;
    const page = await api.commands({ workspace: id, turn: onlyTurn, files: files.checked, cursor: asked.at(-1), limit: pageSize }, signal);
    if (!personal) await loadTurns(page.items.map(({ turn }) => turn).sort()[0]); // each of the person's commands is a turn
    if (asked !== cursors) return;
    next = page.next ?? '';
    const rows = entries(page.items);
    show(rows.length > 0 ? rows : [{ key: 'none', make: () => empty('Nothing has run here yet', 'Commands and file actions appear as they happen, with their output.') }]);
    allTurns.hidden = !onlyTurn;
    paging.hidden = !next && cursors.length === 0;
    pager.forEach((control, i) => (control.ariaDisabled = String(i < 2 ? cursors.length === 0 : !next)));
    fill(pageNumber, `Page ${cursors.length + 1}`);
  }, 100);

  subscribe('event', (event) => event.workspace === id && (cursors.length === 0 || steps.has(event.command ?? '')) && load(), signal);
  subscribe('workspaces', load, signal);
  subscribe('resync', () => [load, ...[...steps.values()].map(({ reload }) => reload)].forEach((reload) => reload()), signal);
  show([{ key: 'loading', make: () => waiting('Loading…') }]);
  load();
  return h('div', {}, h('div', { class: 'toolbar' }, h('div', { class: 'buttons' }, tick('File actions and requests', files), allTurns), paging), trouble, list);
}
