// One whole card.

import { workspaceLink } from '../route.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { countdown, moment } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { clip, oneLine } from '../ui/text.js';
import { code, emblem, facts, prose } from '../ui/widgets.js';
import { actionParts } from './action.js';
import { answerControls } from './answers.js';
import { headline, isGrave, origin, outcome, subject, tone } from './describe.js';
import { trialPart } from './trial.js';

/** The reasons come before the agent's text, so that no amount of that can push them out of sight. @param {wire.Card} card */
function reasons(card) {
  return h('ul', { class: 'reasons', 'aria-label': 'Why it asks', tabindex: card.reasons.length > 3 && 0 }, card.reasons.map((reason) =>
    h('li', { class: isGrave(reason) ? 'bad' : 'ask', 'data-rule': reason.rule },
      h('span', {}, prose(clip(reason.why, 400)), isGrave(reason) && reason.matched && card.kind === 'command' && reason.matched !== subject(card) && [' ', code(clip(reason.matched, 120))]),
      h('span', { class: 'rule' }, reason.rule))));
}

/** @param {wire.Card} card */
function ending(card) {
  const offer = card.offers?.find(({ answer }) => answer === card.answer);
  const undo = card.kind === 'network' ? h('a', { href: workspaceLink(card.workspace, 'access') }, 'See the grants') : h('a', { href: '#/settings' }, 'See the rules');
  const by = card.answered_by && ` by ${card.answered_by === 'person' ? 'you' : card.answered_by}`;
  return h('footer', { class: 'answers', 'data-outcome': card.state }, facts([
    ['Outcome', [h('strong', {}, outcome(card)), by, card.ended_at && [', at ', moment(card.ended_at)]]],
    ['Message', card.message],
    ['From now on', card.rule && [prose(offer?.label ?? 'a new rule'), '. ', undo]],
  ]));
}

/** @param {wire.Card} card must be whole @param {AbortSignal} signal @param {(card: wire.Card) => void} answered */
export function cardView(card, signal, answered) {
  const pending = card.state === 'pending';
  const workspace = card.trigger ? h('span', {}, origin(card)) : h('a', { href: workspaceLink(card.workspace) }, origin(card));
  subscribe('workspaces', () => fill(workspace, origin(card)), signal);
  return h('article', { class: 'card', tabindex: -1, 'aria-label': headline(card), 'data-card': card.id, 'data-kind': card.kind, 'data-state': card.state },
    h('header', {}, emblem(tone(card), card.kind),
      h('div', {}, h('h2', {}, headline(card)), h('p', { class: 'where' }, workspace, ' in ', h('bdi', {}, oneLine(card.project)))),
      pending && card.kind !== 'notice' && h('p', { class: 'left', title: 'With no answer by then, it is a no' }, icon('clock'), countdown(card.expires_at), ' left')),
    h('div', { class: 'card-body' }, reasons(card), actionParts(card), trialPart(card, signal)),
    pending ? answerControls(card, signal, answered) : ending(card));
}
