// What the stream has shown while this page was watching.

import { $, UNKNOWN, dot, fill, make, say, toned } from "./dom.js";

const MINUTE_MS = 60_000;
const SPANS = [1, 2, 5, 10, 30]; // Minutes. The shortest one that holds everything is used.
const GAP_MS = 2500; // Longer than between two statuses.
const MOST_SPELLS = 500;
const LISTED = 4;

let spells = []; // {label, version, start, end}, on the browser's clock: a box with no network may have the wrong time.
let marks = []; // The events, as spells of no length.
let model;

export function clear() {
  [spells, marks] = [[], []];
}

export function mark({ label }) {
  marks.push({ label, version: model.version, start: Date.now(), end: Date.now(), once: true });
  draw();
}

export function hear({ label, model_version: version }) {
  const now = Date.now();
  const last = spells.at(-1);
  const unbroken = now - last?.end < GAP_MS;
  if (unbroken) last.end = now;
  if (!unbroken || last.label !== label) spells.push({ label, version, start: now, end: now });
}

/** Gives the past the names that its labels have in the serving version, and drops those that it does not know. */
export function rename(versions) {
  const serving = versions.find(({ current }) => current);
  if (serving) [spells, marks] = [spells, marks].map((past) => underNames(past, versions, serving));
}

function underNames(past, versions, serving) {
  const renamed = [];
  for (const spell of past) {
    const names = versions.find(({ version }) => version === spell.version)?.current_names;
    const label = names && spell.label !== UNKNOWN ? new Map(Object.entries(names)).get(spell.label) : spell.label;
    const last = renamed.at(-1);
    if (label && !spell.once && last?.label === label && last.end === spell.start) last.end = spell.end;
    else if (label) renamed.push({ ...spell, label, version: names ? serving.version : spell.version });
  }
  return renamed;
}

export function show(view) {
  model = view.model;
  if (view.stream.label !== null) hear({ label: view.stream.label, model_version: model.version });
  draw();
}

function draw() {
  const [now, labels] = [Date.now(), [...model.labels, ...model.events]];
  const kept = (past) => past.filter(({ end }) => now - end < SPANS.at(-1) * MINUTE_MS).slice(-MOST_SPELLS);
  [spells, marks] = [spells, marks].map(kept);
  const all = [...spells, ...marks].sort((a, b) => a.start - b.start);
  const minutes = SPANS.find((span) => now - (all[0]?.start ?? now) < span * MINUTE_MS) ?? SPANS.at(-1);
  const share = (ms) => `${(100 * ms) / (minutes * MINUTE_MS)}%`;
  say($("#strip-start"), `${minutes} min ago`);
  $("#strip").replaceChildren(
    ...all.map(({ label, start, end, once }) => {
      const block = toned(make(once ? "i.once" : "i", { title: label }), labels.indexOf(label));
      Object.assign(block.style, { right: share(now - end), width: share(end - start) });
      return block;
    }),
  );
  const recent = all.filter(({ label }) => label !== UNKNOWN).slice(-LISTED).reverse();
  fill($("#recent"), recent, () =>
    recent.map(({ label, start, end, once }) =>
      make(
        "li",
        {},
        dot(labels.indexOf(label)),
        make("bdi.grow.clipped", {}, label),
        make("span.aside", {}, new Date(start).toLocaleTimeString()),
        make("span.aside", {}, once ? "once" : lasting((end - start) / 1000)),
      ),
    ),
  );
}

const lasting = (seconds) => (seconds < 100 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`);
