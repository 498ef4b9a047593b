// Requests to the controller. The key is only in this module's memory, and only while the stream of events is up.

export class Problem extends Error {
  /** @param {Partial<wire.Problem>} body */
  constructor(body) {
    super(body.detail ?? `the controller answered with the status ${body.status}; look at the terminal that runs \`koloni up\``);
    this.status = body.status ?? 0;
    this.gate = body.gate && { ...body.gate, findings: body.findings ?? body.gate.findings };
  }
}

const unreachable = () => new Problem({ detail: 'the controller did not answer. The page reconnects once `koloni up` runs; then see whether this was done' });

let key = '';
let keyLife = new AbortController();

/** Sets the key, or with '' drops it. Requests that still carry the old one are cancelled. @param {string} next */
export function useKey(next) {
  if (next === key) return;
  keyLife.abort();
  keyLife = new AbortController();
  key = next;
}

/** @param {string} method @param {string} path @param {{body?: unknown, bearer?: string, signal?: AbortSignal}} options */
export async function send(method, path, { body, bearer, signal }) {
  const headers = new Headers(bearer ? { Authorization: `Bearer ${bearer}` } : {});
  if (body) headers.set('Content-Type', 'application/json');
  const response = await fetch(path, {
    method, headers, signal, body: body ? JSON.stringify(body) : null, credentials: 'omit', cache: 'no-store', redirect: 'error',
  }).catch(() => Promise.reject(unreachable()));
  if (!response.ok) throw new Problem({ ...await response.json().catch(() => ({})), status: response.status });
  return response;
}

/** @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal] */
async function call(method, path, body, signal) {
  if (!key) throw new Problem({ detail: 'the controller is not answering, so nothing was sent. Start it with `koloni up`, and try again' });
  const response = await send(method, path, { body, bearer: key, signal: signal ? AbortSignal.any([signal, keyLife.signal]) : keyLife.signal });
  return response.status === 204 ? undefined : response.json().catch(() => Promise.reject(unreachable()));
}

/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/** @template T @typedef {{items: T[], next?: string}} Page */

/** @param {string} path @param {Query} [query] @param {AbortSignal} [signal] */
function get(path, query = {}, signal) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return call('GET', given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path, undefined, signal);
}

/** Gets every page of a list. @param {string} path @param {Query} [query] */
async function all(path, query) {
  const items = [];
  for (let cursor = ''; ;) {
    const page = await get(path, { ...query, cursor, limit: 1000 });
    items.push(...page.items);
    if (!(cursor = page.next)) return items;
  }
}

/** @param {string} path @param {Query} [query] @param {AbortSignal} [signal] */
const items = async (path, query, signal) => (await get(path, query, signal)).items;

/** @param {string} kind @param {string} id @param {string} [part] */
const at = (kind, id, part) => `/v1/${kind}/${encodeURIComponent(id)}${part ? `/${part}` : ''}`;

export const api = {
  /** @type {() => Promise<wire.Card[]>} */
  pendingCards: () => all('/v1/cards', { state: 'pending' }),
  /** @type {(state: wire.Card['state'], limit: number) => Promise<wire.Card[]>} */
  cards: (state, limit) => items('/v1/cards', { state, limit }),
  /** Gets it whole, which starts its trial run. @type {(id: string, signal: AbortSignal) => Promise<wire.Card>} */
  card: (id, signal) => get(at('cards', id), {}, signal),
  /** @type {(id: string, signal: AbortSignal) => Promise<wire.Trial>} */
  trial: (id, signal) => get(at('cards', id, 'trial'), {}, signal),
  /** @type {(id: string, decision: wire.CardDecision) => Promise<wire.Card>} */
  decide: (id, decision) => call('POST', at('cards', id, 'decision'), decision),
  /** @type {(project: string) => Promise<wire.HeldFile[]>} */
  held: (project) => items('/v1/held', { project }),
  /** @type {(decision: wire.HeldDecision) => Promise<unknown>} */
  decideHeld: (decision) => call('POST', '/v1/held/decisions', decision),

  /** @type {() => Promise<wire.Workspace[]>} */
  workspaces: () => all('/v1/workspaces'),
  /** @type {(id: string, level: string) => Promise<wire.Workspace>} */
  setLevel: (id, level) => call('PATCH', at('workspaces', id), { level }),
  /** @type {(id: string, force: boolean) => Promise<void>} */
  discard: (id, force) => call('DELETE', at('workspaces', id) + (force ? '?force=true' : '')),
  /** @type {(id: string, query: Query, signal: AbortSignal) => Promise<Page<wire.Turn>>} */
  turns: (id, query, signal) => get(at('workspaces', id, 'turns'), query, signal),
  /** @type {(id: string) => Promise<wire.Turn>} */
  endTurn: (id) => call('DELETE', at('turns', id)),
  /** @type {(query: Query, signal: AbortSignal) => Promise<Page<wire.Command>>} */
  commands: (query, signal) => get('/v1/commands', query, signal),
  /** @type {(id: string, signal: AbortSignal) => Promise<wire.Command>} */
  command: (id, signal) => get(at('commands', id), {}, signal),
  /** @type {(id: string) => Promise<wire.Command>} */
  stopCommand: (id) => call('DELETE', at('commands', id)),

  /** @type {(id: string, signal: AbortSignal) => Promise<wire.Diff>} */
  diff: (id, signal) => get(at('workspaces', id, 'diff'), {}, signal),
  /** @type {(id: string, request: wire.NewMerge, signal: AbortSignal) => Promise<wire.Gate>} */
  check: (id, request, signal) => call('POST', at('workspaces', id, 'check'), request, signal),
  /** @type {(id: string, request: wire.NewMerge) => Promise<wire.Gate>} */
  merge: (id, request) => call('POST', at('workspaces', id, 'merge'), request),
  /** @type {(id: string, request: wire.NewPullRequest) => Promise<wire.PullRequest>} */
  pullRequest: (id, request) => call('POST', at('workspaces', id, 'pull-request'), request),
  /** @type {(id: string) => Promise<wire.Update>} */
  mergeBack: (id) => call('POST', at('workspaces', id, 'merge-back')),
  /** @type {(id: string, signal: AbortSignal) => Promise<wire.Checkpoint[]>} */
  checkpoints: (id, signal) => items(at('workspaces', id, 'checkpoints'), {}, signal),
  /** @type {(id: string, to?: string) => Promise<wire.Undone>} */
  undo: (id, to) => call('POST', at('workspaces', id, 'undo'), { to }),
  /** @type {(id: string) => Promise<wire.Workspace>} */
  scrub: (id) => call('POST', at('workspaces', id, 'scrub')),

  /** @type {(project: string, signal: AbortSignal) => Promise<wire.NetworkGrant[]>} */
  grants: (project, signal) => items('/v1/grants', { project }, signal),
  /** @type {(grant: wire.NewNetworkGrant) => Promise<wire.NetworkGrant>} */
  addGrant: (grant) => call('POST', '/v1/grants', grant),
  /** @type {(id: string) => Promise<void>} */
  revokeGrant: (id) => call('DELETE', at('grants', id)),
  /** @type {(project: string, signal: AbortSignal) => Promise<wire.Rule[]>} */
  rules: (project, signal) => items('/v1/rules', { project }, signal),
  /** @type {(rule: wire.NewRule) => Promise<wire.Rule>} */
  addRule: (rule) => call('POST', '/v1/rules', rule),
  /** @type {(id: string) => Promise<void>} */
  removeRule: (id) => call('DELETE', at('rules', id)),
  /** @type {(project: string, signal: AbortSignal) => Promise<wire.Place[]>} */
  places: (project, signal) => items('/v1/places', { project }, signal),
  /** @type {(signal: AbortSignal) => Promise<wire.Report>} */
  doctor: (signal) => get('/v1/doctor', {}, signal),
  /** @type {(id: string) => Promise<void>} */
  unpair: (id) => call('DELETE', at('page/pairings', id)),
};
