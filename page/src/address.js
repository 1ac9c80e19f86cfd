// Keeps the state of the page in its address, so that a link or Back restores it.

/** What last changed the address. Further changes by the same input replace that entry of the history. */
let lastSource = "";

export function readAddress() {
  lastSource = "";
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * @param {[key: string, value: string][]} state empty values are left out
 * @param {string} source the input that changed it, or "" for a step that Back should always undo
 */
export function writeAddress(state, source) {
  const hash = `#${new URLSearchParams(state.filter(([, value]) => value))}`;
  if (hash === location.hash) return;
  if (source && source === lastSource) history.replaceState(null, "", hash);
  else history.pushState(null, "", hash);
  lastSource = source;
}
