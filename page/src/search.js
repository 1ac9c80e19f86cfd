// Finds rows by any part of a name, a declaration, a symbol, a file or an architecture.

/** @type {{short: string, all: string}[] | undefined} */
let searchableNames;

/**
 * Which names hold a word. Where no short name has `a::b<float>` as it stands, each of its identifiers is looked for in
 * the symbol, and among the words that only the declaration spells out.
 * @param {Data} data
 * @param {string} word
 */
function namesWith(data, word) {
  searchableNames ??= data.names.map((forms) => ({
    short: forms[0].toLowerCase(),
    all: forms.join(" ").toLowerCase(),
  }));
  const identifiers = word.match(/\w+/g) ?? [word];
  const isLiteral = identifiers[0] === word || searchableNames.some(({ short }) => short.includes(word));
  const parts = isLiteral ? [word] : identifiers;
  return searchableNames.map(({ all }) => parts.every((part) => all.includes(part)));
}

/**
 * A filter for each word of a search. Many rows share a name, a file or an architecture, so each is tried only once.
 * @param {Data} data
 * @param {string} text
 * @returns {((row: Row) => boolean)[]}
 */
export function searchFilters(data, text) {
  return (text.toLowerCase().match(/\S+/g) ?? []).map((word) => {
    const names = namesWith(data, word);
    const files = data.files.map((file) => data.files.length > 1 && file.toLowerCase().includes(word));
    return (row) => names[row.name] || files[row.file] || data.archs[row.arch] === word;
  });
}
