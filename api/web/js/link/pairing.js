// This browser's pairing with koloni: a key pair whose private half no script can read, kept in IndexedDB.

import { send } from './api.js';

/** @typedef {{id: string, privateKey: CryptoKey, replaces?: string}} Pairing */

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const result = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/** @template T @param {(store: IDBObjectStore) => IDBRequest<T>} use */
async function stored(use) {
  const opening = indexedDB.open('koloni');
  opening.onupgradeneeded = () => opening.result.createObjectStore('pairing');
  const database = await result(opening);
  return result(use(database.transaction('pairing', 'readwrite').objectStore('pairing'))).finally(() => database.close());
}

/** @returns {Promise<Pairing | undefined>} */
export const loadPairing = () => stored((store) => store.get('own'));

/** @param {Pairing} pairing */
export const savePairing = (pairing) => stored((store) => store.put(pairing, 'own'));

export const forgetPairing = () => stored((store) => store.delete('own'));

/** @param {ArrayBuffer} bytes */
const base64url = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');

/** @typedef {{pairings: [wire.NewPairing, wire.Pairing], challenges: [undefined, wire.Challenge], keys: [wire.SignIn, wire.BrowserKey]}} Routes */

/** @type {<Route extends keyof Routes>(route: Route, body: Routes[Route][0], signal?: AbortSignal) => Promise<Routes[Route][1]>} */
const post = async (route, body, signal) => (await send('POST', `/v1/page/${route}`, { body, signal })).json();

/** Spends a one-time code. An earlier pairing stays if the code is refused. @param {string} code */
export async function pair(code) {
  const { publicKey, privateKey } = await crypto.subtle.generateKey({ name: 'ECDSA', namedCurve: 'P-256' }, false, ['sign']);
  const { id } = await post('pairings', { code, public_key: base64url(await crypto.subtle.exportKey('spki', publicKey)) });
  await savePairing({ id, privateKey, replaces: (await loadPairing())?.id });
}

/** Gets a key for this run of the controller. @param {Pairing} pairing @param {AbortSignal} signal @returns {Promise<string>} */
export async function signIn({ id, privateKey }, signal) {
  const { challenge } = await post('challenges', undefined, signal);
  const text = new TextEncoder().encode(`koloni page\n${location.origin}\n${challenge}`);
  const signature = base64url(await crypto.subtle.sign({ name: 'ECDSA', hash: 'SHA-256' }, privateKey, text));
  return (await post('keys', { pairing: id, challenge, signature }, signal)).key;
}
