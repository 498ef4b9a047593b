// What all views share, kept up to date from the events.

import { api } from './link/api.js';
import { connection } from './link/connection.js';
import { publish, subscribe } from './topics.js';
import { coalesced } from './ui/tasks.js';
import { oneLine } from './ui/text.js';

export const store = {
  /** Whether the cards have been listed yet, and the workspaces. */
  loaded: { cards: false, workspaces: false },
  /** In rounds: each workspace's oldest, then each one's second. Their long texts are cut. @type {wire.Card[]} */
  pending: [],
  /** The last to end first. @type {wire.Card[]} */
  recent: [],
  /** @type {Map<string, wire.Workspace>} */
  workspaces: new Map(),
  /** @type {(wire.HeldFile & {project: string})[]} */
  held: [],
};

const mostRecent = 12;

/** Those that ended while the cards were being listed, and that the list may still have. @type {Set<string>} */
const justEnded = new Set();

/** Makes a function that lists something again, and keeps trying while the controller is there.
 * @param {() => Promise<unknown>} work @param {number} [rest] */
function refresher(work, rest) {
  const refresh = coalesced(() => work().catch(() => connection.state === 'live' && setTimeout(refresh, 2000)), rest);
  return refresh;
}

/** Keeps one workspace's flood from burying another's card. @param {wire.Card[]} oldestFirst */
function inRounds(oldestFirst) {
  /** @type {wire.Card[][]} */
  const rounds = [];
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const card of oldestFirst) {
    const round = counts.get(card.workspace) ?? 0;
    counts.set(card.workspace, round + 1);
    (rounds[round] ??= []).push(card);
  }
  return rounds.flat();
}

const refreshPending = refresher(async () => {
  justEnded.clear();
  const cards = await api.pendingCards();
  const known = new Set(store.pending.map(({ id }) => id));
  store.pending = inRounds(cards.filter(({ id }) => !justEnded.has(id)).reverse());
  const raised = store.loaded.cards ? store.pending.filter(({ id }) => !known.has(id)) : [];
  store.loaded.cards = true;
  publish('cards');
  if (raised.length > 0) publish('raised', raised);
});

/** @param {wire.Card[]} cards */
function remember(cards) {
  store.recent = [...new Map([...store.recent, ...cards].map((card) => [card.id, card])).values()]
    .sort((a, b) => Date.parse(b.ended_at ?? b.created_at) - Date.parse(a.ended_at ?? a.created_at)).slice(0, mostRecent);
}

const refreshRecent = refresher(async () => {
  for (const state of /** @type {const} */ (['allowed', 'denied', 'expired', 'withdrawn', 'unattended'])) remember(await api.cards(state, mostRecent));
  publish('cards');
}, 500);

// When a turn ends, a thousand cards can end with it.
const announceCards = coalesced(async () => publish('cards'), 16);

/** @param {wire.Card} card */
export function noteEnded(card) {
  justEnded.add(card.id);
  store.pending = store.pending.filter(({ id }) => id !== card.id);
  remember([card]);
  announceCards();
}

export const refreshHeld = refresher(async () => {
  const held = [];
  for (const project of projects()) {
    const files = await api.held(project).catch((error) => (error.status ? [] : Promise.reject(error))); // its folder may be gone
    held.push(...files.map((file) => ({ ...file, project })));
  }
  store.held = held;
  publish('attention');
}, 200);

export const refreshWorkspaces = refresher(async () => {
  const before = projects().join('\0');
  store.workspaces = new Map((await api.workspaces()).map((workspace) => [workspace.id, workspace]));
  store.loaded.workspaces = true;
  publish('workspaces');
  if (projects().join('\0') !== before) refreshHeld();
}, 100);

export const projects = () => [...new Set([...store.workspaces.values()].map(({ project }) => project))].sort();

/** @param {string} id */
export function workspaceName(id) {
  const workspace = store.workspaces.get(id);
  return workspace?.personal ? 'Your own commands' : oneLine(workspace?.name || id);
}

subscribe('connection', () => connection.state === 'live' && publish('resync'));

subscribe('resync', () => [refreshPending, refreshWorkspaces, refreshRecent, refreshHeld].forEach((refresh) => refresh()));

// A flood of output makes gap after gap, in which seldom anything else is lost.
const resyncAfterGap = coalesced(async () => publish('resync'), 3000);

subscribe('event', (event) => {
  if (event.type === 'gap') resyncAfterGap();
  else if (event.type === 'card.raised') refreshPending();
  else if (event.type === 'file.held') refreshHeld();
  else if (/^(workspace|work|turn)\./.test(event.type)) refreshWorkspaces();
  else if (event.type === 'card.ended' && event.card) {
    const card = store.pending.find(({ id }) => id === event.card);
    justEnded.add(event.card);
    if (card) noteEnded({ ...card, state: /** @type {wire.Card['state']} */ (event.card_state), ended_at: event.time });
    else refreshRecent();
  }
});

// No event tells of a held file that was answered in a terminal, or in another tab.
addEventListener('focus', () => store.held.length > 0 && refreshHeld());
