// The settings that only this browser has.

import { signOut } from '../link/connection.js';
import { notificationSwitch } from '../notifications.js';
import { setTheme, theme } from '../theme.js';
import { confirm } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { button } from '../ui/tasks.js';
import { code, section } from '../ui/widgets.js';

function themeSwitch() {
  const buttons = Object.entries({ system: 'System', light: 'Light', dark: 'Dark' }).map(([name, label]) => button('theme', label, () => {
    setTheme(name);
    show();
  }, { value: name }));
  const show = () => buttons.forEach((choice) => (choice.ariaPressed = String(choice.value === theme())));
  show();
  return h('div', { class: 'segments', role: 'group', 'aria-label': 'Theme' }, buttons);
}

/** @param {boolean} every */
const askToSignOut = (every) => confirm({
  title: every ? 'Sign out of every browser?' : 'Sign out of this browser?', verb: 'Sign out',
  body: h('p', {}, 'Agents go on working, and their cards wait. To come back, run ', code('koloni open'), '.'),
}, () => signOut(every));

export function browserSection() {
  const row = (/** @type {string} */ title, /** @type {string} */ text, /** @type {HTMLElement} */ control) =>
    h('li', {}, h('div', {}, h('strong', {}, title), h('span', { class: 'fine' }, text)), control);
  return section('This browser', 'These are kept here, and not in koloni’s settings.', h('ul', { class: 'rows wraps' },
    row('Theme', 'Light, dark, or as your system has it', themeSwitch()),
    row('Notifications', 'For cards and alerts, while you look elsewhere', notificationSwitch()),
    row('Signed in', 'With all your rights, also after a restart', h('div', { class: 'buttons' },
      button('sign-out', 'Sign out…', () => askToSignOut(false)), button('sign-out-all', 'Sign out everywhere…', () => askToSignOut(true))))));
}
