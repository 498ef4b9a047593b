// A project's rules.

import { api } from '../link/api.js';
import { workspaceName } from '../store.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { button, inlineForm, loader, toast } from '../ui/tasks.js';
import { badge, code, field, section, select, textInput } from '../ui/widgets.js';

const about = 'An allow rule runs a plain command without a card. A deny rule refuses it, in any part of a line and at every level.';

/** @param {string} project @param {AbortSignal} signal */
export function rulesSection(project, signal) {
  const [list, trouble] = [h('ul', { class: 'rows' }), h('div')];
  const none = (/** @type {string} */ text) => h('li', { class: 'muted', 'data-empty': true }, text);
  if (!project) return section('Rules', about, h('ul', { class: 'rows' }, none('Rules belong to a project. Start an agent in one, and it appears here.')));

  /** @param {wire.Rule} rule */
  function row({ id, effect, scope, pattern, source, workspace = '' }) {
    const reach = { program: 'In this project', line: `This exact line, in ${workspaceName(workspace)}`, branches: 'On this project’s branches' }[scope];
    const name = scope === 'branches' ? 'Ordinary commands, and deleting files' : pattern;
    return h('li', { 'data-rule': pattern }, badge(effect === 'allow' ? 'good' : 'bad', effect),
      h('div', {}, scope === 'branches' ? name : code(name), h('span', { class: 'fine' }, `${reach} · ${id ? `by ${source === 'person' ? 'you' : source}` : `in ${source}`}`)),
      id && button('remove-rule', 'Remove', () => api.removeRule(id).then(load).then(() => toast('The rule was removed')), { class: 'danger small', 'aria-label': `Remove ${effect} ${name}` }));
  }

  const load = loader(trouble, signal, async () => {
    const rules = await api.rules(project, signal);
    fill(list, rules.length > 0 ? rules.map(row) : none('None yet. Answer a card with “Always”, or add one here.'));
  });
  subscribe('event', ({ card_state }) => card_state === 'allowed' && load(), signal);
  subscribe('resync', load, signal);
  load();

  const effect = select('effect', [['allow', 'Allow'], ['deny', 'Deny']]);
  const pattern = textInput('pattern', { required: true, placeholder: 'npm test' });
  return section('Rules', about, trouble, list, inlineForm('Add the rule', [field('Effect', effect), field('The command’s first words', pattern)], () =>
    api.addRule({ project, effect: effect.value === 'deny' ? 'deny' : 'allow', pattern: pattern.value }).then(load)));
}
