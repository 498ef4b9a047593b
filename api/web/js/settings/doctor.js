// What works on this machine, and how to mend the rest.

import { api } from '../link/api.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { button, loader } from '../ui/tasks.js';
import { emblem, section, waiting, well } from '../ui/widgets.js';

/** @param {wire.Check} check */
const row = ({ name, result, detail, cure }) => h('li', { class: 'check', 'data-check': result },
  result === 'ok' ? emblem('good', 'check') : result === 'warning' ? emblem('ask', 'warning') : emblem('bad', 'cross'),
  h('div', {}, h('strong', {}, name), h('span', { class: 'unseen' }, `: ${result}`), h('span', { class: 'fine' }, detail), cure && well('To mend it', cure)));

/** @param {AbortSignal} signal */
export function doctorSection(signal) {
  const [body, trouble] = [h('div', {}, waiting('Examining this machine…')), h('div')];
  const load = loader(trouble, signal, async () => {
    const { checks } = await api.doctor(signal).finally(() => fill(body));
    const order = ['failed', 'warning', 'ok'];
    fill(body, h('ul', { class: 'rows' }, checks.sort((a, b) => order.indexOf(a.result) - order.indexOf(b.result)).map(row)));
  });
  subscribe('resync', () => trouble.firstChild && load(), signal);
  load();
  return section('Doctor', 'What works on this machine, and how to mend the rest.', trouble, body, h('div', { class: 'buttons' }, button('doctor', 'Examine again', load)));
}
