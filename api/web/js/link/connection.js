// Keeps the page signed in and listening. A browser has six connections to a host for all its tabs,
// so one tab leads: it holds the only stream, and passes the key and the events on to the others.

import { forgetAlerts, noteAlerts } from '../alerts.js';
import { publish } from '../topics.js';
import { api, Problem, useKey } from './api.js';
import { forgetPairing, loadPairing, savePairing, signIn } from './pairing.js';
import { follow } from './stream.js';

/** @typedef {'connecting' | 'live' | 'lost' | 'signed-out'} State */
/** @typedef {{state: State, key: string}} Standing */
/** @typedef {Standing | {events: wire.Event[]} | {ask: 'standing' | 'sign-in'}} Message */

export const connection = { state: /** @type {State} */ ('connecting'), leads: false };

const tabs = new BroadcastChannel('koloni');
const leaderPatience = 5000;

/** @type {Standing} */
let standing = { state: 'connecting', key: '' };
let attempt = new AbortController();
let candidacy = new AbortController();
let takeover = 0;

/** @param {Message} message */
function receive(message) {
  if ('events' in message) {
    for (const event of message.events) publish('event', event);
  } else if ('state' in message) {
    clearTimeout(takeover);
    if (message.state === standing.state && message.key === standing.key) return;
    standing = message;
    useKey(message.key);
    connection.state = message.state;
    publish('connection');
  } else if (connection.leads) {
    if (message.ask === 'sign-in') attempt.abort();
    else tabs.postMessage(standing);
  }
}

/** @param {Message} message */
function tellAll(message) {
  tabs.postMessage(message);
  receive(message);
}

/** Signs in and listens, until that fails. @param {AbortSignal} signal @returns {Promise<State>} */
async function listen(signal) {
  try {
    const pairing = await loadPairing();
    if (!pairing) return 'signed-out';
    const key = await signIn(pairing, signal);
    await follow(key, signal, () => {
      tellAll({ state: 'live', key });
      // If this fails, what is left is a pairing whose private key is gone.
      if (pairing.replaces) savePairing({ ...pairing, replaces: undefined }).then(() => api.unpair(pairing.replaces ?? '')).catch(() => {});
    }, (past, events) => {
      noteAlerts([...past, ...events]);
      if (events.length > 0) tellAll({ events });
    });
  } catch (error) {
    // The pairing is kept: whoever has the port now may not be the controller that it is for.
    if (error instanceof Problem && error.status === 401) return 'signed-out';
  }
  return 'lost';
}

/** @param {AbortSignal} deposed */
async function lead(deposed) {
  clearTimeout(takeover);
  connection.leads = true;
  // Nobody has watched the stream since the last leader went, so its key is not used again.
  if (standing.key) tellAll({ state: 'connecting', key: '' });
  for (let failures = 0; !deposed.aborted; failures++) {
    attempt = new AbortController();
    const signal = AbortSignal.any([attempt.signal, deposed]);
    const state = await listen(signal);
    if (deposed.aborted) return;
    if (standing.key) failures = 0;
    tellAll({ state: signal.aborted ? 'connecting' : state, key: '' });
    const pause = AbortSignal.any([signal, AbortSignal.timeout(state === 'lost' ? Math.min(100 * 2 ** failures, 1000) : 10_000)]);
    if (!pause.aborted) await new Promise((resolve) => pause.addEventListener('abort', resolve));
  }
}

/** Waits for the lead, or takes it. @param {boolean} steal */
function stand(steal) {
  candidacy.abort();
  const own = (candidacy = new AbortController());
  navigator.locks.request('leader', steal ? { steal } : { signal: own.signal }, () => lead(own.signal)).catch(() => {
    if (own !== candidacy) return;
    connection.leads = false;
    stand(false);
  });
}

// A browser may put the leading tab to sleep. One that is looked at then takes over.
function askLeader() {
  if (connection.leads) return;
  tellAll({ ask: 'standing' });
  clearTimeout(takeover);
  if (!document.hidden) takeover = setTimeout(() => stand(true), leaderPatience);
}

export function connect() {
  tabs.onmessage = (event) => receive(event.data);
  document.addEventListener('visibilitychange', askLeader);
  stand(false);
  askLeader();
}

/** Is for when the pairing has changed. */
export const signInAgain = () => tellAll({ ask: 'sign-in' });

/** @param {boolean} everyBrowser */
export async function signOut(everyBrowser) {
  const id = everyBrowser ? 'all' : (await loadPairing())?.id;
  const asked = connection.state === 'live';
  // Signing out ends the stream, which can cancel this request before its reply is read.
  if (id) await api.unpair(id).catch((error) => (asked && connection.state !== 'live' ? undefined : Promise.reject(error)));
  await forgetPairing();
  forgetAlerts();
  signInAgain();
}
