// The settings: a project's rules and guarded paths, this browser's own, and the doctor's report.

import { projects, store } from '../store.js';
import { subscribe } from '../topics.js';
import { fill, h } from '../ui/dom.js';
import { oneLine } from '../ui/text.js';
import { field } from '../ui/widgets.js';
import { browserSection } from './browser.js';
import { doctorSection } from './doctor.js';
import { placesSection } from './places.js';
import { rulesSection } from './rules.js';

/** @param {AbortSignal} signal @returns {import('../main.js').View} */
export function settingsView(signal) {
  const chooser = h('select', { name: 'project' });
  chooser.addEventListener('change', () => show(listed[chooser.selectedIndex]));
  const chooserField = field('Project', chooser);
  const ofProject = h('div');
  /** @type {string[]} */
  let listed = [];
  /** @type {{project: string, life: AbortController} | undefined} */
  let shown;

  /** @param {string} project */
  function show(project) {
    if (project === shown?.project) return;
    sessionStorage.setItem('project', project);
    shown?.life.abort();
    shown = { project, life: new AbortController() };
    const life = AbortSignal.any([signal, shown.life.signal]);
    fill(ofProject, rulesSection(project, life), placesSection(project, life));
  }

  function update() {
    chooserField.hidden = store.workspaces.size === 0;
    if (!store.loaded.workspaces || (shown && listed.join('\0') === projects().join('\0'))) return;
    listed = projects();
    fill(chooser, listed.map((project) => h('option', {}, oneLine(project))));
    chooser.selectedIndex = Math.max(0, listed.indexOf(sessionStorage.getItem('project') ?? ''));
    show(listed[chooser.selectedIndex] ?? '');
  }
  subscribe('workspaces', update, signal);
  update();
  return { element: h('div', { class: 'page settings' }, h('header', { class: 'settings-heading' }, h('h1', {}, 'Settings'), chooserField), ofProject, browserSection(), doctorSection(signal)) };
}
