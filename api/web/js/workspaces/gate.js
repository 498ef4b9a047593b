// The merge gate's findings for the commit that is shown, and the ways on from there.

import { api } from '../link/api.js';
import { store } from '../store.js';
import { diffWell } from '../ui/diff.js';
import { fill, h } from '../ui/dom.js';
import { count, shortCommit } from '../ui/format.js';
import { button, failure } from '../ui/tasks.js';
import { marked, plainOutput } from '../ui/text.js';
import { badge, code, emblem, inSteps, prose, tick, waiting, well } from '../ui/widgets.js';
import { askForPullRequest, askToMerge } from './landing.js';

/** @import { Child } from '../ui/dom.js' */
/** @import { Tone } from '../ui/widgets.js' */

/** @param {wire.CheckRun} check */
const checkRow = ({ command, exit_code, output }) => h('li', { class: 'finding', 'data-check': exit_code },
  h('p', {}, exit_code === 0 ? badge('good', 'Passed') : badge('bad', `Exit ${exit_code}`), ' ', code(command)),
  output && well('The end of its output', output, marked(plainOutput(output))));

/** @param {wire.Workspace} workspace @param {wire.Diff} diff @param {AbortSignal} signal @param {(notice: HTMLElement) => void} done */
export function gatePanel(workspace, { commit, runs_checks }, signal, done) {
  const element = h('section', { class: 'gate', 'aria-label': 'Merge gate', tabindex: -1 });
  /** The findings that the person has ticked. Nothing is sent until they merge or check again. @type {Set<string>} */
  const accepted = new Set();
  const mine = h('input', { type: 'checkbox', name: 'include_my_changes', onchange: check });
  const request = () => ({ commit, accept: [...accepted], include_my_changes: mine.checked });

  /** @param {string} state @param {Tone} tone @param {Child} title @param {Child} text @param {Child} actions @param {Child[]} more */
  function show(state, tone, title, text, actions, ...more) {
    if (element.contains(document.activeElement)) element.focus({ preventScroll: true });
    element.dataset.gate = state;
    fill(element, h('header', {}, emblem(tone, tone === 'good' ? 'check' : tone === 'plain' ? 'branch' : 'warning'),
      h('div', { role: 'status' }, h('h2', {}, title), h('div', { class: 'muted' }, text)), h('div', { class: 'buttons' }, actions)), ...more);
  }

  const checkButton = (/** @type {string} */ label) => button('check', label, check);

  async function check() {
    show('checking', 'plain', 'Checking', waiting('Reading every commit, and running the project’s checks…'), null);
    try {
      // The wait takes a connection, so the tabs take turns.
      showGate(await navigator.locks.request('gate', { signal }, () => api.check(workspace.id, request(), signal)));
    } catch (error) {
      show('failed', 'bad', 'Not checked', 'Nothing can merge until the gate has run.', checkButton('Check again'), failure('The gate could not run', error));
    }
  }

  /** @param {wire.Finding} finding @param {() => void} changed */
  function findingRow(finding, changed) {
    const { id, severity, path, matched, why, next, diff } = finding;
    const box = h('input', { type: 'checkbox', checked: finding.accepted || accepted.has(id), disabled: finding.accepted, 'data-accept': id });
    box.addEventListener('change', () => {
      accepted[box.checked ? 'add' : 'delete'](id);
      changed();
    });
    const about = path || matched;
    return h('li', { class: 'finding', 'data-finding': id, 'data-severity': severity, 'data-rule': finding.rule },
      h('p', { class: 'finding-title' }, severity === 'blocked' ? badge('bad', 'Blocked') : severity === 'accept' ? badge('bad', 'Likely secret') : badge('ask', 'Needs your yes'),
        about && code(about), h('span', { class: 'rule' }, finding.rule, finding.commit && ` · ${shortCommit(finding.commit)}`)),
      h('p', {}, prose(why), '.', severity === 'blocked' && h('span', { class: 'muted' }, ' No yes can clear this. ', next && prose(next))),
      diff && diffWell(diff),
      severity !== 'blocked' && tick(finding.accepted ? 'You accepted this before' : 'Let this into the project', box));
  }

  /** @param {wire.Gate} gate */
  function showGate(gate) {
    const open = gate.findings.filter((finding) => !finding.accepted);
    for (const id of accepted) if (!open.some((finding) => finding.id === id && finding.severity !== 'blocked')) accepted.delete(id);
    const blocked = open.filter(({ severity }) => severity === 'blocked');
    const left = () => open.length - accepted.size;
    const landing = () => ({ workspace, gate, request: request(), refused: showGate, done });
    const ways = [
      button('pull-request', 'Pull request…', () => left() === 0 && askForPullRequest(landing())),
      button('merge', 'Merge…', () => left() === 0 && askToMerge(landing()), { class: 'primary' }),
    ];
    const text = h('span');
    function changed() {
      for (const way of ways) way.ariaDisabled = String(left() > 0);
      fill(text, blocked.length > 0 ? 'Have this mended, and check again.' : left() > 0 ? `Read each one, and tick it to go on. ${left().toLocaleString('en')} left.`
        : [`${count(gate.commits, 'commit')} can merge into `, code(gate.target), '.']);
    }
    changed();
    const offersMine = mine.checked || blocked.some((finding) => `${finding.why} ${finding.next}`.includes('--include-my-changes'));
    const rest = [
      inSteps(h('ul'), [...new Set([...blocked, ...open, ...gate.findings])], 20, (finding) => findingRow(finding, changed)),
      h('ul', {}, gate.checks?.map(checkRow)),
      offersMine && h('div', { class: 'finding' }, tick('Also commit my uncommitted work that the workspace started with. The diff below does not show it', mine)),
    ];
    if (blocked.length > 0) show('blocked', 'bad', `${count(blocked.length, 'finding')} in the way`, text, [checkButton('Check again'), ...ways], ...rest);
    else if (open.length > 0) show('asks', 'ask', `${count(open.length, 'finding')} for you to read`, text, ways, ...rest);
    else show('passed', 'good', 'It passes the gate', text, ways, ...rest);
  }

  if (store.workspaces.get(workspace.id)?.turn) show('unchecked', 'plain', 'Not checked yet', 'The agent is still working, so this may change.', checkButton('Check now'));
  // A link, or the end of a turn, must not run work that nobody has read.
  else if (runs_checks) show('unchecked', 'plain', 'Not checked yet', 'The project’s setup and checks run this work, with the setup’s grants. Read it first.', checkButton('Check now'));
  else check();
  return element;
}
