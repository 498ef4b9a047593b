// Reads unified diffs, as git and the file actions write them.

/** @typedef {{kind: 'added' | 'removed' | 'same' | 'hunk' | 'note', text: string, before?: number, after?: number}} Line */
/** @typedef {{path: string, from?: string, notes: string[], added: number, removed: number, lines: Line[]}} FileDiff */

/** Takes git's quotes off a name. @param {string} name */
function unquote(name) {
  if (!name.startsWith('"')) return name;
  /** @type {Record<string, string>} */
  const named = { a: '\x07', b: '\b', t: '\t', n: '\n', v: '\v', f: '\f', r: '\r' };
  return name.slice(1, -1).replace(/((?:\\[0-7]{3})+)|\\(.)/g, (whole, /** @type {string | undefined} */ octal, letter) => {
    if (!octal) return named[letter] ?? letter;
    try {
      return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(Uint8Array.from(octal.split('\\').slice(1), (byte) => parseInt(byte, 8)));
    } catch {
      return whole; // not UTF-8
    }
  });
}

/** Numbers the lines of a diff. Those outside its hunks are notes. @param {string[]} texts @returns {Line[]} */
export function readLines(texts) {
  let before = 0;
  let after = 0;
  let inHunk = false;
  return texts.map((text) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      return { kind: 'hunk', text };
    }
    inHunk &&= !text.startsWith('diff ');
    switch (inHunk && text[0]) {
      case '+': return { kind: 'added', text: text.slice(1), after: after++ };
      case '-': return { kind: 'removed', text: text.slice(1), before: before++ };
      case ' ': return { kind: 'same', text: text.slice(1), before: before++, after: after++ };
      default: return { kind: 'note', text };
    }
  });
}

/** Splits a patch into lines, at newlines alone. @param {string} patch */
export const splitLines = (patch) => patch.replace(/\n$/, '').split('\n');

/** @param {string} header */
function noteOn(header) {
  const [, what, mode] = /^(new file|deleted file|new|index \S+) (?:mode )?(\d+)$/.exec(header) ?? [];
  const kind = { 100755: 'executable', 120000: 'link', 160000: 'submodule' }[Number(mode)];
  if (what === 'new') return [kind ?? 'not executable'].map((now) => `now ${now}`);
  return [what === 'new file' && 'new', what === 'deleted file' && 'deleted', kind, header.startsWith('Binary files ') && 'binary'].filter((note) => typeof note === 'string');
}

/** @param {string} section is one file's part of a patch, after "diff --git " @returns {FileDiff} */
function readFile(section) {
  const [names, ...texts] = splitLines(section);
  const all = readLines(texts);
  const firstHunk = all.findIndex((line) => line.kind === 'hunk');
  const headers = firstHunk < 0 ? texts : texts.slice(0, firstHunk);
  const lines = all.slice(headers.length);
  const [from, to] = ['rename from ', 'rename to '].map((start) => headers.find((text) => text.startsWith(start))?.slice(start.length));
  return {
    // Unless it was renamed, the two names are as long as each other, whatever is in them.
    path: to ? unquote(to) : unquote(names.slice((names.length + 1) / 2)).slice('b/'.length),
    from: from && unquote(from),
    notes: headers.flatMap(noteOn),
    added: lines.filter((line) => line.kind === 'added').length,
    removed: lines.filter((line) => line.kind === 'removed').length,
    lines,
  };
}

/** A file's content cannot pass for a header, since each of its lines has a mark before it. @param {string} patch */
export const readPatch = (patch) => `\n${patch}`.split('\ndiff --git ').slice(1).map(readFile);
