// Building the page. Users' words only ever become text nodes; the page's security policy forbids writing HTML.

export const UNKNOWN = "unknown";
const COLOURS = 8;

export const $ = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const quoted = (label) => `“\u2068${label}\u2069”`; // Isolated, so that a right-to-left label reorders nothing.

/** The daemon words its messages for a terminal. */
export const sentence = (text) =>
  text.replace(/^[a-z]/, (letter) => letter.toUpperCase()).replace(/([^.?!])$/, "$1.").replaceAll("`adapt`", "adapt");

/** `make("span.aside", {title: "…"}, "text", child)` */
export function make(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/** Unchanged text is left alone, or a screen reader would read it out again. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawnFrom = new WeakMap();

/** Rebuilds only if `data` has changed, so that a button does not vanish under a finger. */
export function fill(element, data, build) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(element) !== key) element.replaceChildren(...build(data));
  drawnFrom.set(element, key);
}

export const colour = (index) => (index < 0 ? "--none" : `--c${index % COLOURS}`);

export function toned(element, index) {
  element.style.setProperty("--tone", `var(${colour(index)})`);
  return element;
}

export const dot = (index) => toned(make("i.dot"), index);

/** Asks in a dialog, and calls `onAgree` with the fields' values. */
export function ask({ question, explanation, fields = [], agree, danger = false }, onAgree) {
  const dialog = $("dialog");
  say($("#question"), question);
  say($("#explanation"), explanation);
  $("#fields").replaceChildren(...fields);
  Object.assign($("#agree"), { textContent: agree, className: danger ? "danger" : "primary" });
  $("#decline").onclick = () => dialog.close();
  $("dialog form").onsubmit = (event) => onAgree(new FormData(event.target));
  dialog.showModal();
}

// A double tap counts once. Its second half would end the next label's capture, or hit a button that has just appeared.
function ignoreSecondTap(event) {
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

document.addEventListener("click", ignoreSecondTap, { capture: true });
