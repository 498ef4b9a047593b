// One command or other action in the timeline, which opens to show its output.

import { api } from '../link/api.js';
import { cardLink } from '../route.js';
import { fill, h } from '../ui/dom.js';
import { count, duration, moment } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { button, loader } from '../ui/tasks.js';
import { clip, marked, oneLine, plainOutput } from '../ui/text.js';
import { badge, code, facts, prose, well } from '../ui/widgets.js';

/** @type {Record<wire.Command['action'], import('../ui/icons.js').IconName>} */
const icons = {
  command: 'command', read: 'read', write: 'write', edit: 'write', glob: 'search', search: 'search', list: 'folder',
  fetch: 'network', network: 'network', secret: 'secret', tool: 'tool',
};

const shownAtFirst = 32_000; // characters from the end of a stream
const pollEvery = 300;
const longestSummary = 200;

/** @param {wire.Command} command */
function result({ status, exit_code, duration_ms, background }) {
  if (status === 'running') return badge('good', background ? 'In the background' : 'Running');
  if (status !== 'done') return badge('bad', status === 'refused' ? 'Refused' : 'Timed out');
  return [exit_code ? badge('bad', `Exit ${exit_code}`) : null, h('span', { class: 'fine' }, duration(duration_ms))];
}

/** Shows the end of a stream, and follows it unless the person has scrolled up or selected some. @param {string} label */
function outputWell(label) {
  const element = h('figure', { class: 'well output', 'data-well': label, hidden: true });
  const body = h('div', { class: 'well-body', role: 'group', 'aria-label': label, tabindex: 0 });
  let [latest, drawn, whole] = ['', '', false];
  const all = button('all-output', '', () => { whole = true; draw(); }, { class: 'small' });
  element.append(h('figcaption', {}, label, all), body);

  function draw() {
    const text = whole ? latest : latest.slice(-shownAtFirst);
    element.hidden = !latest;
    all.hidden = text === latest;
    fill(all, `Show ${count(latest.length - text.length, 'earlier character')}`);
    if (text === drawn) return;
    const atEnd = body.scrollTop + body.clientHeight >= body.scrollHeight - 8;
    fill(body, marked(plainOutput((drawn = text))));
    if (atEnd) body.scrollTop = body.scrollHeight;
  }
  return {
    element,
    /** @param {string} text @param {boolean} last */
    show(text, last) {
      latest = text;
      const selection = getSelection();
      if (last || !selection || selection.isCollapsed || !body.contains(selection.anchorNode)) draw();
    },
  };
}

/** @param {wire.Command} command */
function particulars(command) {
  const { card, allowed_by, cwd, project, held, stdout_bytes, stderr_bytes, status } = command;
  const bytes = stdout_bytes + stderr_bytes;
  const allowedBy = { 'read-only': 'It only reads', level: 'The level', person: 'You' }[allowed_by ?? ''] ?? (allowed_by && !card && 'A rule');
  return facts([
    [status === 'refused' ? 'Why' : 'Note', command.reason && prose(command.reason)],
    ['Output', command.action === 'command' && status === 'done' && bytes === 0 ? 'None'
      : command.truncated ? `${count(bytes, 'byte')}, of which the head and the tail are kept` : bytes > 0 && !command.stdout && !command.stderr && 'Not kept'],
    ['Folder', cwd !== project && cwd && code(cwd)],
    ['Held', held?.map((path) => h('div', {}, code(path)))],
    ['Allowed by', allowedBy],
    ['Card', card && h('a', { href: cardLink(card) }, 'See what was asked')],
  ]);
}

/** @param {wire.Command} first is as the list has it, without output @param {AbortSignal} signal */
export function step(first, signal) {
  const { id, action, command: line } = first;
  const outcome = h('span', { class: 'step-result' });
  const brief = h('span', { class: 'step-line' }, action !== 'command' && h('span', { class: 'verb' }, action), code(clip(line, longestSummary)));
  const element = h('details', { class: 'step', 'data-command': id, 'data-kind': action },
    h('summary', {}, moment(first.started_at), icon(icons[action]), brief, outcome));

  /** @param {wire.Command} command */
  function update(command) {
    // The list can lag behind the output, but nothing starts running again.
    if (element.dataset.status === command.status || (element.dataset.status && command.status === 'running')) return;
    element.dataset.status = command.status;
    fill(outcome, result(command));
  }

  /** Builds the inside, and returns what loads it. */
  function open() {
    const [out, errors, rest, trouble] = [outputWell('Output'), outputWell('Errors'), h('div'), h('div')];
    const stop = button('stop-command', 'Stop this command', () => api.stopCommand(id), { class: 'danger small', hidden: true });
    const inFull = (brief.scrollWidth > brief.clientWidth || oneLine(clip(line, longestSummary)) !== line) && well(action === 'command' ? 'Command' : 'In full', line);
    element.append(h('div', { class: 'step-body' }, inFull, out.element, errors.element, rest, stop, trouble));
    let told = '';
    const load = loader(trouble, signal, async () => {
      if (!element.open || !element.isConnected) return;
      const command = document.hidden && told ? undefined : await api.command(id, signal);
      const running = !command || command.status === 'running';
      if (running) load();
      if (!command) return;
      update(command);
      out.show(command.stdout, !running);
      errors.show(command.stderr, !running);
      stop.hidden = !running;
      if (told !== (told = command.status)) fill(rest, particulars(command));
    }, pollEvery);
    return load;
  }

  /** @type {(() => void) | undefined} */
  let load;
  element.addEventListener('toggle', () => element.open && (load ??= open())());
  update(first);
  return { element, update, reload: () => load?.() };
}
