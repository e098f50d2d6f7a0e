// Building the page. Users' words only ever become text nodes; the page's security policy forbids writing HTML.

export const UNKNOWN = "unknown";
const COLOURS = 8;
const GOLDEN_ANGLE = 137.508; // Steps of it never come back to a hue.
const DOUBLE_TAP_MS = 700;
const FINGER_PX = 30;

export const $ = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const quoted = (label) => `“\u2068${label}\u2069”`; // Isolated, so that a right-to-left label reorders nothing.
export const moment = (unix) =>
  unix ? new Date(1000 * unix).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }) : "";

/** A value that is kept as JSON in `localStorage` or `sessionStorage`. */
export const stored = (storage, key, initial) => ({
  get: () => JSON.parse(storage.getItem(key)) ?? initial,
  set: (value) => storage.setItem(key, JSON.stringify(value)),
});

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
  if (drawnFrom.get(element) === key) return;
  const refocus = element.contains(document.activeElement) && markFocus();
  element.replaceChildren(...build(data));
  drawnFrom.set(element, key);
  if (refocus) refocus();
}

/** Returns a function that, if the focused element is gone, focuses what has taken its place, or else its card. */
export function markFocus() {
  const card = document.activeElement.closest("section, nav");
  const stops = () => [...(card?.querySelectorAll("button, [tabindex]") ?? [])].filter((one) => one.offsetParent);
  const place = stops().indexOf(document.activeElement);
  return () => {
    if (!card || (document.activeElement !== document.body && document.activeElement.checkVisibility())) return;
    (stops()[place] ?? stops().at(-1) ?? Object.assign(card, { tabIndex: -1 })).focus({ preventScroll: true });
  };
}

/** Focuses an element, and scrolls so that it can be read from its first line. */
export function reveal(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: element.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

export const colour = (index) => (index < 0 ? "--none" : `--c${index}`);

/** The first labels have chosen colours. Later ones go round the hues, at a lightness of their own. */
export function toned(element, index) {
  const tone = index < COLOURS ? `var(${colour(index)})` : `oklch(var(--lightness) .13 ${index * GOLDEN_ANGLE})`;
  element.style.setProperty("--tone", tone);
  return element;
}

export const dot = (index) => toned(make("i.dot"), index);

let lastTap = { time: 0 };

// A double tap counts once. Its second half would end the next label's capture, or hit a button that has just appeared.
// A browser's own count of clicks is no guide, because a touch screen and a keyboard give up on it sooner.
function ignoreSecondTap(event) {
  const { target, detail: byPointer, clientX: x, clientY: y } = event;
  const samePlace = byPointer ? Math.hypot(x - lastTap.x, y - lastTap.y) < FINGER_PX : target === lastTap.target;
  if (samePlace && Math.abs(Date.now() - lastTap.time) < DOUBLE_TAP_MS) {
    event.preventDefault();
    event.stopPropagation();
  } else if (target.closest("button")) {
    lastTap = { time: Date.now(), target, x, y };
  }
}

document.addEventListener("click", ignoreSecondTap, { capture: true });
