// Reads the controller's server-sent events. EventSource cannot send the key.

import { send } from './api.js';

// The controller writes at least every 15 seconds.
const longestSilence = 40_000;

/**
 * Returns when the stream ends. It starts with all the events that the controller still has, so that an alert
 * from before the page was opened is seen. It has no output, which a card would have to wait behind.
 * @param {string} key @param {AbortSignal} signal @param {() => void} opened
 * @param {(past: wire.Event[], fresh: wire.Event[]) => void} heard
 */
export async function follow(key, signal, opened, heard) {
  const response = await send('GET', '/v1/events?after=1&quiet=true', { bearer: key, signal });
  const since = Date.parse(response.headers.get('Date') ?? '');
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  opened();
  for (let rest = ''; ;) {
    const silence = setTimeout(() => reader.cancel(), longestSilence);
    const { done, value } = await reader.read().finally(() => clearTimeout(silence));
    if (done) return;
    const lines = (rest + value).split('\n');
    rest = lines.pop() ?? '';
    /** @type {wire.Event[]} */
    const events = lines.filter((line) => line.startsWith('data: ')).map((line) => JSON.parse(line.slice('data: '.length)));
    const { past = [], fresh = [] } = Object.groupBy(events, (event) => (Date.parse(event.time) < since ? 'past' : 'fresh'));
    heard(past, fresh);
  }
}
