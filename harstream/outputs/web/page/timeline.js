// What the stream has shown while this page was watching. A tap on any of it offers a correction.

import { offerCorrection } from "./correction.js";
import { $, UNKNOWN, dot, fill, make, say, toned } from "./dom.js";

const MINUTE_MS = 60_000;
const SPANS = [1, 2, 5, 10, 30]; // Minutes. The shortest one that holds everything is used.
const GAP_MS = 2500; // Longer than between two statuses.
const MOST_SPELLS = 500;
const LISTED = 4;
const LISTED_UNKNOWN_MS = 5000;
const NEAR_PX = 10;

let spells = []; // {label, version, start, end}, on the browser's clock: a box with no network may have the wrong time.
// A spell also has `since` and `until`, and a mark `at`: the times by which the daemon knows them.
let marks = []; // The events, as spells of no length.
let model, stream;
let drawn = { all: [] };

export function clear() {
  [spells, marks] = [[], []];
}

export function mark({ label, time }) {
  marks.push({ label, version: model.version, start: Date.now(), end: Date.now(), once: true, at: time });
  draw();
}

export function hear({ label, time, model_version: version }) {
  const now = Date.now();
  const last = spells.at(-1);
  const unbroken = now - last?.end < GAP_MS;
  if (unbroken) last.end = now;
  if (!unbroken || last.label !== label) spells.push({ label, version, start: now, end: now });
  const present = spells.at(-1);
  if (time) Object.assign(present, { since: present.since ?? time, until: time });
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
    if (label && !spell.once && last?.label === label && last.end === spell.start) Object.assign(last, { end: spell.end, until: spell.until });
    else if (label) renamed.push({ ...spell, label, version: names ? serving.version : spell.version });
  }
  return renamed;
}

export function show(view) {
  [model, stream] = [view.model, view.stream.stream];
  // A status overtakes the activities, so it begins a spell only after a break.
  const label = Date.now() - spells.at(-1)?.end < GAP_MS ? spells.at(-1).label : view.stream.label;
  if (view.stream.label !== null) hear({ label, model_version: model.version });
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
  // An unknown spell is listed too, because it may be an activity that was missed.
  const recent = all.filter(isWorthListing).slice(-LISTED).reverse();
  fill($("#recent"), recent.map(({ label, start }) => [label, start, labels.indexOf(label)]), () => recent.map(row));
  for (const [place, { start, end, once }] of recent.entries()) {
    say($("#recent").children[place].querySelector(".length"), once ? "once" : lasting((end - start) / 1000));
  }
  drawn = { all, now, ms: minutes * MINUTE_MS };
}

const isWorthListing = ({ label, start, end }) => label !== UNKNOWN || end - start >= LISTED_UNKNOWN_MS;

/** It is not rebuilt while its spell grows, so that it cannot vanish under a finger. */
function row({ label, start }) {
  const present = () => drawn.all.findLast((one) => one.label === label && one.start === start);
  return make(
    "li",
    {},
    make(
      "button.entry",
      { onclick: () => correct(present()), title: "Correct this" },
      dot([...model.labels, ...model.events].indexOf(label)),
      make("bdi.grow.clipped", {}, label),
      make("span.aside", {}, new Date(start).toLocaleTimeString()),
      make("span.aside.length"),
    ),
  );
}

function correct(spell) {
  if (spell) offerCorrection(stream, model, spell);
}

// A mark is too narrow for a finger, so one that is near wins over the spell beneath it.
$("#strip").onclick = ({ clientX }) => {
  const { right, width } = $("#strip").getBoundingClientRect();
  const time = drawn.now - ((right - clientX) / width) * drawn.ms;
  const away = ({ start, end }) => (Math.max(start - time, time - end, 0) / drawn.ms) * width;
  const near = drawn.all.filter((one) => away(one) < NEAR_PX).sort((a, b) => away(a) - away(b));
  correct(near.find(({ once }) => once) ?? near[0]);
};

const lasting = (seconds) => (seconds < 100 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`);
