// The network grants that a workspace has.

import { api } from '../link/api.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { button, inlineForm, loader, toast } from '../ui/tasks.js';
import { badge, code, field, section, select, textInput } from '../ui/widgets.js';

const lifetimes = { turn: 'For this turn', session: 'Until the client quits', workspace: 'For this workspace', always: 'Always, for the project' };

/** @param {wire.NetworkGrant} grant */
function row({ id, access, target, lifetime, source }) {
  return h('li', { 'data-grant': target }, badge(access === 'fetch' ? 'plain' : 'ask', access),
    h('div', {}, code(target), h('span', { class: 'fine' }, `${lifetimes[lifetime]} · ${id ? `by ${source === 'person' ? 'you' : source}` : 'in a settings file, where you can remove it'}`)),
    id && button('revoke', 'Revoke', () => api.revokeGrant(id).then(() => toast(['Revoked ', code(target)])), { class: 'danger small', 'aria-label': `Revoke ${access} ${target}` }));
}

/** @param {wire.Workspace} workspace @param {AbortSignal} signal */
export function accessTab({ id, project }, signal) {
  const [list, trouble] = [h('ul', { class: 'rows' }), h('div')];
  const load = loader(trouble, signal, async () => {
    const grants = (await api.grants(project, signal)).filter(({ workspace }) => !workspace || workspace === id);
    fill(list, grants.length > 0 ? grants.map(row) : h('li', { class: 'muted', 'data-empty': true }, 'None, so nothing leaves this workspace without a card.'));
  });
  subscribe('event', ({ type }) => (type.startsWith('grant.') || type === 'turn.started' || type === 'turn.ended') && load(), signal);
  subscribe('resync', load, signal);
  load();

  const access = select('access', [['fetch', 'Fetch from'], ['send', 'Send to']]);
  const target = textInput('target', { required: true, placeholder: 'example.com or @npm' });
  const scope = select('scope', [['workspace', lifetimes.workspace], ['always', lifetimes.always]]);
  const form = inlineForm('Grant', [field('Access', access), field('Host', target), field('How long', scope)], () =>
    api.addGrant({ access: access.value === 'send' ? 'send' : 'fetch', target: target.value.trim(), ...(scope.value === 'always' ? { project } : { workspace: id }) }));
  return section('Network grants', 'The hosts that its commands reach without asking. Revoking one closes its connections.', trouble, list, form);
}
