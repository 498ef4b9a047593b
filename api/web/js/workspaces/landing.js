// The last question before work leaves a workspace: as a merge, a pull request, or into its parent.

import { api, Problem } from '../link/api.js';
import { workspaceName } from '../store.js';
import { confirm } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { count, shortCommit } from '../ui/format.js';
import { callout, code, field, prose, textInput, tick } from '../ui/widgets.js';

/**
 * @typedef {object} Landing
 * @property {wire.Workspace} workspace
 * @property {wire.Gate} gate
 * @property {wire.NewMerge} request names the commit that was shown, and the findings that were accepted
 * @property {(gate: wire.Gate) => void} refused
 * @property {(notice: HTMLElement) => void} done
 */

const checkbox = (/** @type {string} */ name) => h('input', { type: 'checkbox', name });

/** @param {Landing} landing */
const what = ({ gate, request }) => h('p', {}, `${count(gate.commits, 'commit')}: exactly the work shown, at `, code(shortCommit(request.commit ?? '')), '.',
  request.accept?.length ? ` You accept ${count(request.accept.length, 'finding')}.` : '', request.include_my_changes && ' Your uncommitted work from the start is committed too.');

/** A refusal of the gate closes the sheet, and is shown where the findings are. @param {Landing} landing @param {() => Promise<HTMLElement>} work */
const landed = ({ refused, done }, work) => () => work().then(done, (error) => (error instanceof Problem && error.gate ? refused(error.gate) : Promise.reject(error)));

/** @param {Landing} landing */
export function askToMerge(landing) {
  const { workspace, gate, request } = landing;
  const [squash, keep, message] = [checkbox('squash'), checkbox('keep'), textInput('message', { spellcheck: 'true' })];
  const messageField = field('The commit’s message (optional)', message);
  messageField.hidden = true;
  squash.addEventListener('change', () => (messageField.hidden = !squash.checked));
  confirm({
    title: `Merge into ${gate.target}?`, verb: 'Merge',
    body: [what(landing), tick('Make one commit of them', squash), messageField, tick(['Change no file, and leave only the branch ', code(workspace.branch)], keep)],
  }, landed(landing, async () => {
    const result = await api.merge(workspace.id, { ...request, squash: squash.checked, keep: keep.checked, message: squash.checked ? message.value : undefined });
    if (!result.merged) return callout('good', 'There was nothing to merge', 'The project has this work already.');
    return callout('good', keep.checked ? 'Kept as a branch' : 'Merged', [code(keep.checked ? workspace.branch : result.target), ' is now at ', code(shortCommit(result.result ?? '')), '.']);
  }));
}

/** @param {Landing} landing */
export function askForPullRequest(landing) {
  const title = textInput('title', { maxlength: 256, placeholder: 'The first commit’s subject', spellcheck: 'true' });
  const body = h('textarea', { name: 'body', rows: 4, placeholder: 'The commits’ messages' });
  const base = textInput('base', { placeholder: landing.gate.target });
  const remote = textInput('remote', { placeholder: 'The one that it follows, or origin' });
  const [draft, mine] = [checkbox('draft'), checkbox('include_my_commits')];
  confirm({
    title: 'Open a pull request?', verb: 'Push and open',
    body: [what(landing), field('Title', title), field('Description', body), h('div', { class: 'inline-form' }, field('Into the branch', base), field('Of the remote', remote)),
      tick('As a draft', draft),
      tick('Also publish my own commits that the remote lacks', mine), h('p', { class: 'fine' }, 'This publishes the work on GitHub, with the controller’s ', code('GH_TOKEN'), ' or the login of ', code('gh'), '.')],
  }, landed(landing, async () => {
    const { url, number, created } = await api.pullRequest(landing.workspace.id, {
      gate: landing.request, title: title.value, body: body.value, base: base.value, remote: remote.value, draft: draft.checked, include_my_commits: mine.checked,
    });
    return callout('good', `Pull request #${number} ${created ? 'is open' : 'has the new work'}`,
      url.startsWith('https://') ? h('a', { href: url, target: '_blank', rel: 'noreferrer' }, url) : code(url));
  }));
}

/** @param {wire.Workspace} child @param {(notice: HTMLElement) => void} done */
export function askToMergeBack({ id, parent = '' }, done) {
  confirm({
    title: `Merge into ${workspaceName(parent)}?`, verb: 'Merge back',
    body: h('p', {}, 'The parent gets this child’s work as it is now. It reaches the project only through the parent’s gate.'),
  }, async () => {
    const { status, conflicts, next = '' } = await api.mergeBack(id);
    done(status === 'conflict' ? callout('ask', `It conflicts in ${count(conflicts.length, 'file')}`, prose(next)) : callout('good', 'Merged back', 'The parent has this work.'));
  });
}
