// Light, dark, or as the system has it.

export const theme = () => localStorage.getItem('theme') ?? 'system';

export const applyTheme = () => document.documentElement.setAttribute('data-theme', theme());

/** @param {string} name */
export function setTheme(name) {
  localStorage.setItem('theme', name);
  applyTheme();
}

addEventListener('storage', applyTheme);
