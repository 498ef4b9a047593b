// Line icons on a grid of 20.

const paths = {
  command: 'M4 6l4 4-4 4M10.5 14.5H16',
  read: 'M2 10s3-5.5 8-5.5S18 10 18 10s-3 5.5-8 5.5S2 10 2 10zM10 8a2 2 0 100 4 2 2 0 000-4z',
  write: 'M3.5 16.5l1-4 9-9 3 3-9 9zM11.5 5.5l3 3',
  network: 'M10 2.5a7.5 7.5 0 100 15 7.5 7.5 0 000-15zM2.5 10h15M10 2.5c-4 4-4 11 0 15 4-4 4-11 0-15',
  secret: 'M6.5 10a3.5 3.5 0 100 7 3.5 3.5 0 000-7zM9 11l7.5-7.5M14 6l2.5 2.5',
  tool: 'M7 2.5v4M13 2.5v4M4.5 6.5h11V9a5.5 5.5 0 01-11 0zM10 14.5V18',
  notice: 'M5 17.5V3M5 3.5h10.5l-2.5 4 2.5 4H5',
  warning: 'M10 3l8 13.5H2zM10 8.5v3.5M10 14.2v.1',
  check: 'M4 10.5l4 4 8-9',
  cross: 'M5 5l10 10M15 5L5 15',
  clock: 'M10 2.5a7.5 7.5 0 100 15 7.5 7.5 0 000-15zM10 6v4l2.5 2',
  branch: 'M6 6.5v7M6 2.5a2 2 0 100 4 2 2 0 000-4zM6 13.5a2 2 0 100 4 2 2 0 000-4zM14 4.5a2 2 0 100 4 2 2 0 000-4zM14 8.5c0 3-8 1.5-8 5',
  folder: 'M2.5 4.5h5l2 2h8v9h-15z',
  search: 'M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4',
  bell: 'M3.5 14.5h13L15 12V8A5 5 0 005 8v4zM8.5 17h3',
  cell: 'M10 1.5l7.4 4.25v8.5L10 18.5l-7.4-4.25v-8.5z',
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = 'http://www.w3.org/2000/svg';
  const svg = document.createElementNS(namespace, 'svg');
  svg.setAttribute('viewBox', '0 0 20 20');
  svg.classList.add('icon');
  svg.ariaHidden = 'true';
  svg.appendChild(document.createElementNS(namespace, 'path')).setAttribute('d', paths[name]);
  return svg;
}
