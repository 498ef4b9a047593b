// Makes text that an agent wrote safe to read: nothing in it can hide a part or change the order of what is read.

// Controls, direction marks, what is drawn as nothing, and spaces that only look like one.
// The selector that makes a pictograph colourful is let through.
const unseen = /(?:(?![\n\t ]|(?<=\p{Extended_Pictographic})\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]){1,256}/gu;

// Sequences that move the cursor or set a colour, and those that set a title or a link.
const terminalSequence = /\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>])/g;

// Past this many, escapes are plain text, so that a binary file does not become a million elements.
const mostMarks = 500;

/** @param {string} characters */
function escape(characters) {
  return Array.from(characters, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const named = { 9: '\\t', 10: '\\n', 13: '\\r' }[code];
    const [letter, digits] = code < 0x80 ? ['x', 2] : code < 0x10000 ? ['u', 4] : ['U', 8];
    return named ?? `\\${letter}${code.toString(16).padStart(digits, '0')}`;
  }).join('');
}

/** Writes each unseen character as an escape, but for newlines and tabs. @param {string} text */
export const reveal = (text) => text.replace(unseen, escape);

/** Is like reveal, for what should be one line. @param {string} text */
export const oneLine = (text) => reveal(text).replace(/[\n\t]/g, escape);

/** Is like reveal, and sets the escapes apart from the text around them. @param {string} text */
export function marked(text) {
  const parts = new DocumentFragment();
  let from = 0;
  let marks = 0;
  for (const match of text.matchAll(unseen)) {
    if (marks++ === mostMarks) break;
    const mark = document.createElement('span');
    mark.className = 'escape';
    mark.textContent = escape(match[0]);
    parts.append(text.slice(from, match.index), mark);
    from = match.index + match[0].length;
  }
  parts.append(reveal(text.slice(from)));
  return parts;
}

/** Drops a terminal's sequences from output. What a carriage return would overwrite stays. @param {string} output */
export const plainOutput = (output) => output.replace(terminalSequence, '').replace(/\r\n?/g, '\n');

/** @param {string} text @param {number} most */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);
