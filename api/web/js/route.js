// The page's places are in the address, after the #.

/** @param {string} id */
export const cardLink = (id) => `#/cards/${encodeURIComponent(id)}`;

/** @param {string} id @param {string} [tab] */
export const workspaceLink = (id, tab) => `#/workspaces/${encodeURIComponent(id)}${tab ? `/${tab}` : ''}`;

/** Returns the parts of the present place, such as ['cards', ID]. */
export function place() {
  try {
    return location.hash.split('/').slice(1).map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

const placeKeptFor = 10 * 60_000;

/** Remembers where a link led a browser that was signed out, since koloni open makes a new tab. */
export const keepPlace = () => localStorage.setItem('place', JSON.stringify({ to: location.hash.slice(1), until: Date.now() + placeKeptFor }));

/** Takes the one-time code out of the address and the history, and leaves the place to go to. */
export function takeCode() {
  const given = new URLSearchParams(location.hash.startsWith('#/') ? '' : location.hash.slice(1));
  const code = given.get('code');
  if (code === null) return '';
  history.replaceState(null, '', '#/');
  const kept = JSON.parse(localStorage.getItem('place') ?? '{}');
  localStorage.removeItem('place');
  const to = given.get('to') ?? (kept.until > Date.now() ? kept.to : '');
  if (to.startsWith('/')) history.replaceState(null, '', `#${to}`);
  return code;
}
