// Shows what a card asks for, in full.

import { diffWell } from '../ui/diff.js';
import { h } from '../ui/dom.js';
import { marked } from '../ui/text.js';
import { code, facts, well } from '../ui/widgets.js';
import { isGrave, target } from './describe.js';

/** @import { Child } from '../ui/dom.js' */

const mostPlaces = 50;

/** Marks the parts of a command that made it ask. Where two overlap, the graver one is marked.
 * @param {string} command @param {wire.Reason[]} reasons */
function highlighted(command, reasons) {
  /** @type {{from: number, to: number, grave: boolean}[]} */
  const parts = [];
  for (const reason of reasons) {
    const text = reason.matched?.replace(/(…|\.\.\.)$/, '');
    if (!text) continue;
    // Each place is marked, or a harmless copy in quotes would draw the eye from the real one.
    for (let from = command.indexOf(text), n = 0; from >= 0 && n < mostPlaces; from = command.indexOf(text, from + text.length), n++) {
      const to = from + text.length;
      if (!parts.some((part) => from < part.to && part.from < to)) parts.push({ from, to, grave: isGrave(reason) });
    }
  }
  let done = 0;
  const pieces = parts.sort((a, b) => a.from - b.from).flatMap(({ from, to, grave }) =>
    [marked(command.slice(done, from)), h('mark', { class: grave ? 'bad' : 'ask' }, marked(command.slice(from, (done = to))))]);
  return [...pieces, marked(command.slice(done))];
}

/** @param {wire.Card} card @returns {[string, Child][]} */
function networkTerms(card) {
  const preset = card.host?.startsWith('@');
  const [methods, risk] = card.tunnel ? ['Anything, unopened.', 'koloni cannot look for secrets in it.']
    : card.send ? ['Any, such as POST and PUT.', 'Anything in the workspace can be uploaded.']
      : ['GET and HEAD, and what git clone needs.', 'Data can still leave in addresses and headers.'];
  return [
    preset ? ['Hosts', 'Those that your own settings for that tool name'] : card.port ? ['Port', String(card.port)] : ['Ports', '80 and 443'],
    ['Methods', [h('strong', {}, methods), ` ${risk}`]],
    ['Secret', card.name && ['The request carries the value of ', code(card.name), ', and a yes lets that go to this host.']],
  ];
}

/** @param {wire.Card} card @returns {[string, Child][]} */
function terms(card) {
  if (card.kind === 'network') return networkTerms(card);
  if (card.kind !== 'secret') return [];
  return [['Given', card.host
    ? [h('strong', {}, 'For ', code(target(card)), ' alone.'), ' Commands hold only a placeholder.']
    : [h('strong', {}, 'By value.'), ' This turn’s commands can read it, and so could keep it.']]];
}

/** @param {string[] | null} [list] */
const codes = (list) => list && list.length > 0 && h('ul', { class: 'codes' }, list.map((text) => h('li', {}, code(text))));

/** @param {wire.Card} card */
export function actionParts(card) {
  const optional = (/** @type {string} */ label, /** @type {string | false | undefined} */ text) => text && well(label, text);
  return [
    facts([['Opens to read', codes(card.opens?.read)], ['Opens to write', codes(card.opens?.write)]]),
    optional('Host', card.kind === 'network' && target(card)),
    optional('Secret', card.kind === 'secret' && card.name),
    optional('Tool', card.tool),
    optional(card.trigger ? 'Trigger' : 'Source', card.source),
    optional('Report', card.report),
    optional('Path', card.path),
    optional('Pattern', card.pattern),
    card.command && well(card.kind === 'command' ? 'Command' : 'Waiting command', card.command, highlighted(card.command, card.kind === 'command' ? card.reasons : [])),
    optional('Input', card.stdin),
    optional('Request', card.request),
    optional('Arguments', card.arguments),
    optional('Passage', card.passage),
    card.diff && diffWell(card.diff),
    facts([
      ...terms(card),
      ['MCP server', card.server && code(card.server)],
      ['Folder', card.cwd && code(card.cwd)],
      ['Changed variables', codes(card.variables)],
    ]),
    optional('The agent’s reason', card.reason),
  ];
}
