// The paths that are guarded.

import { api } from '../link/api.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { loader } from '../ui/tasks.js';
import { badge, code, section } from '../ui/widgets.js';

const kinds = {
  blocked: ['Blocked places', 'Never opened, even after a yes'],
  secret: ['Secret files', 'Hidden until a card opens them'],
  steering: ['Steering files', 'Written only after a yes'],
  exempt: ['Exempt', 'Taken off the lists above'],
};

const sources = { settings: 'From your settings', project: 'From the project’s settings', 'built-in': 'Built in' };

/** @param {string} project @param {AbortSignal} signal */
export function placesSection(project, signal) {
  const [list, trouble] = [h('div', { class: 'rows' }), h('div')];
  const load = loader(trouble, signal, async () => {
    const places = await api.places(project, signal);
    fill(list, Object.entries(kinds).map(([kind, [title, meaning]]) => {
      const own = places.filter((place) => place.kind === kind);
      return own.length > 0 && h('details', { 'data-places': kind },
        h('summary', {}, h('div', {}, h('strong', {}, title), h('span', { class: 'fine' }, meaning)), badge('plain', String(own.length))),
        Object.entries(sources).map(([source, label]) => {
          const patterns = own.filter((place) => place.source === source).map(({ pattern }) => h('li', {}, code(pattern)));
          return patterns.length > 0 && h('div', { class: 'places' }, h('h3', {}, label), h('ul', { class: 'codes', tabindex: patterns.length > 6 && 0, 'aria-label': label }, patterns));
        }));
    }));
  });
  subscribe('resync', load, signal);
  load();
  return section('Guarded paths', ['What agents cannot reach freely. Add your own in ', code('config.toml'), '.'], trouble, list);
}
