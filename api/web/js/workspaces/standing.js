// Says how a workspace stands.

import { store } from '../store.js';
import { count } from '../ui/format.js';
import { badge } from '../ui/widgets.js';

/** @param {string} id */
export const cardsOf = (id) => store.pending.filter(({ workspace }) => workspace === id);

/** @param {wire.Workspace} workspace */
export function standing({ id, turn, work }) {
  const cards = cardsOf(id).length;
  return [
    work?.block && badge('bad', 'Blocked'),
    cards > 0 && badge('ask', `${count(cards, 'card')} waiting`),
    turn ? badge('good', 'Working') : work?.unmerged && !work.block ? badge('plain', 'To review') : null,
  ];
}
