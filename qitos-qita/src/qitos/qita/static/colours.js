// A terminal's colour codes as classes. Its other codes, such as those for the cursor, are dropped.

// A code may have been cut short along with its text, or stand in JSON.
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~]|(?=…?$))|\][^\x07\x1b\n]*?(?:\x07|\\u0007|\x1b\\{1,2})|[()][0-9A-B])/g;

export const uncoloured = (text) => text.replace(ESCAPE, "");

/** Pieces of the text, each with the classes that it is drawn in. */
export function colouredPieces(text) {
  const pieces = [];
  let [at, style] = [0, {}];
  const take = (end) => end > at && pieces.push([text.slice(at, end), Object.values(style).filter(Boolean)]);
  for (const match of text.matchAll(ESCAPE)) {
    take(match.index);
    at = match.index + match[0].length;
    if (match[2] === "m") style = restyled(style, match[1].split(";").map(Number));
  }
  take(text.length);
  return pieces;
}

/** Backgrounds, and colours beyond the first sixteen, are left out: they may not suit the theme. */
function restyled(style, codes) {
  while (codes.length > 0) {
    const code = codes.shift();
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.weight = code === 1 && "ansi-bold";
    else if (code === 38 || code === 48) {
      const [mode, n] = codes.splice(0, codes[0] === 5 ? 2 : 4);
      if (code === 38) style.colour = mode === 5 && n < 16 && `ansi-${n % 8}`;
    } else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97)) style.colour = code !== 39 && `ansi-${code % 10}`;
  }
  return style;
}
