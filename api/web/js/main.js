// Starts the page, and shows the view that the address and the connection call for.

import { inboxView } from './inbox/inbox.js';
import { connect, connection, signInAgain } from './link/connection.js';
import { pair } from './link/pairing.js';
import { keepPlace, place, takeCode } from './route.js';
import { settingsView } from './settings/settings.js';
import { main, showPlace, showShell } from './shell.js';
import { applyTheme } from './theme.js';
import { subscribe } from './topics.js';
import { fill, h } from './ui/dom.js';
import { failure } from './ui/tasks.js';
import { empty, shellLine, waiting } from './ui/widgets.js';
import { workspacesView } from './workspaces/list.js';
import { workspaceView } from './workspaces/workspace.js';

/** A view lasts until its signal ends. Meanwhile move tells it of each change of the address.
 * @typedef {{element: HTMLElement, move?: () => void}} View */

/** @type {{key: string, life: AbortController, view: View} | undefined} */
let shown;
let signedIn = false;
/** Why the last code was refused. @type {unknown} */
let refusal;

/** @param {HTMLElement} element */
const still = (element) => () => ({ element: h('div', { class: 'page' }, h('h1', { class: 'unseen' }, 'koloni'), element) });

const signedOut = () => empty('Sign in from your terminal', 'This browser is not signed in to koloni. Run this, and you will come back to where you were going.',
  shellLine('koloni open'), refusal !== undefined && failure('That link did not sign you in', refusal));

/** @returns {[key: string, title: string, href: string, make: (signal: AbortSignal) => View]} */
function choose() {
  const [area, id] = place();
  if (connection.state === 'signed-out') return [`out ${refusal}`, 'Signed out', '', still(signedOut())];
  if (!signedIn) return ['connecting', 'Connecting', '', still(waiting('Connecting…'))];
  if (!area || area === 'cards') return ['inbox', 'Inbox', '#/', inboxView];
  if (area === 'settings') return [area, 'Settings', '#/settings', settingsView];
  if (area === 'workspaces' && !id) return [area, 'Workspaces', '#/workspaces', workspacesView];
  if (area === 'workspaces') return [`workspace ${id}`, 'Workspace', '#/workspaces', (signal) => workspaceView(id, signal)];
  return ['nowhere', 'Not found', '', still(empty('There is no such page', 'The link may be cut short.', h('a', { href: '#/' }, 'Go to the inbox')))];
}

function show() {
  if (connection.state === 'live') [signedIn, refusal] = [true, undefined];
  if (connection.state === 'signed-out') {
    signedIn = false;
    keepPlace();
  }
  const [key, title, href, make] = choose();
  if (key === shown?.key) return;
  shown?.life.abort();
  document.querySelector('dialog')?.close();
  const life = new AbortController();
  shown = { key, life, view: make(life.signal) };
  fill(main, shown.view.element);
  showPlace(title, href);
  scrollTo(0, 0);
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

async function spendCode() {
  const code = takeCode();
  if (code) await pair(code).then(signInAgain, (error) => (refusal = error));
}

const spent = spendCode();
applyTheme();
showShell();
show();
await spent;
subscribe('connection', show);
addEventListener('hashchange', async () => {
  await spendCode();
  const before = shown;
  show();
  if (shown === before) shown?.view.move?.();
});
connect();
