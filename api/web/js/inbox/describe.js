// Puts a card into a few words.

import { workspaceName } from '../store.js';

/** @import { Tone } from '../ui/widgets.js' */

/** Returns the host, with its port if it names one. @param {wire.Card} card */
export function target({ host = '', port }) {
  if (!port) return host;
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Has none of the agent's words. @param {wire.Card} card */
export function headline(card) {
  switch (card.kind) {
    case 'command': return card.background ? 'Run a command in the background' : 'Run a command';
    case 'read': return card.action === 'read' ? 'Read a file' : card.action === 'list' ? 'List a folder' : 'Search files';
    case 'write': return card.action === 'edit' ? 'Edit a file' : 'Write a file';
    case 'network': return card.name ? 'Send a secret to a host' : card.tunnel ? 'Open a tunnel to a host' : card.send ? 'Send to a host' : 'Fetch from a host';
    case 'secret': return 'Be given a secret';
    case 'tool': return 'Call a tool';
    case 'notice': return card.trigger ? 'News of a trigger' : 'Text that seems to give orders';
  }
}

/** Names the workspace or the trigger that it is from. @param {wire.Card} card */
export const origin = (card) => card.trigger || workspaceName(card.workspace);

/** Says what it is about. @param {wire.Card} card */
export function subject(card) {
  switch (card.kind) {
    case 'network': return target(card);
    case 'secret': return card.name ?? '';
    case 'tool': return `${card.server} · ${card.tool}`;
    case 'notice': return card.source ?? '';
    default: return card.command || card.path || card.pattern || '';
  }
}

/** Tells a danger from what asks only as a matter of course. @param {wire.Reason} reason */
export const isGrave = ({ rule }) => ['harmful', 'secret-file', 'secret-leaves', 'steering-file', 'outside-project', 'hidden-characters', 'unreadable', 'failed', 'blocked', 'not-armed'].includes(rule);

/** @param {wire.Card} card @returns {Tone} */
export function tone(card) {
  if (card.state === 'pending') return card.reasons.some(isGrave) ? 'bad' : 'ask';
  return card.kind === 'notice' ? 'plain' : card.state === 'allowed' ? 'good' : card.state === 'denied' ? 'bad' : 'plain';
}

/** @param {wire.Card} card */
export function outcome({ kind, state }) {
  if (kind === 'notice' && (state === 'allowed' || state === 'denied')) return 'Put away';
  return { pending: 'Waiting', allowed: 'Allowed', denied: 'Denied', expired: 'Expired', withdrawn: 'Withdrawn', unattended: 'Unattended' }[state];
}
