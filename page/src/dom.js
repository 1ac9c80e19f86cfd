// Builds elements. Text from the input only ever becomes a text node, so it can't be taken for markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function make(tag, attributes = {}, children = []) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function control(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * A sentence, with what stands in backticks as code.
 * @param {string} text
 */
export function sentence(text) {
  return text.split(/`([^`]*)`/).map((piece, index) => (index % 2 ? make("code", {}, [piece]) : piece));
}

/**
 * @param {string} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return make("span", { class: `badge ${tone}` }, [text]);
}

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string} id
 * @param {string} figure
 * @param {string} note
 * @param {string} tone
 */
export function fillTile(id, figure, note, tone) {
  Object.assign(byId(id), { textContent: figure, className: tone });
  byId(`${id}-note`).textContent = note;
}
