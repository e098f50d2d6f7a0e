// A day or a week of the daemon's history, in this browser's time zone.

import { Refused, command } from "./daemon.js";
import { ask } from "./dialog.js";
import { $, dot, fill, make, say, sentence, toned } from "./dom.js";
import { tell } from "./toast.js";

const REFRESH_MS = 60_000;
const WEEK = [6, 5, 4, 3, 2, 1, 0]; // Days ago.
const STATES = { occupied: "Occupied", empty: "Empty", down: "Sensor silent", off: "Box off" };

let view, asked;
let labels = [];
let day = "today"; // Or the Unix time of an earlier day's midnight, or null for the week.

export function show(latest) {
  view = latest;
  labels = [...view.model.labels, ...view.model.events];
  const { stream, state, occupied, events } = view.stream;
  const minute = Math.floor(Date.now() / REFRESH_MS);
  const key = JSON.stringify([stream, day, minute, state, occupied, events, view.model.version, view.historyWarning]);
  if (asked === key) return;
  asked = key;
  const time = day === null ? { since: "7d", minutes: 60 } : { since: day, minutes: 10 };
  if (typeof day === "number") time.until = midnight(day, 1);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  command("history", { stream, summary: true, zone, ...time }).then(
    (page) => asked === key && draw(page),
    (error) => {
      if (asked !== key) return;
      if (error instanceof Refused) draw({ warning: error.message });
      else asked = null;
    },
  );
}

export function clear() {
  draw({});
}

export function disconnect() {
  asked = null;
}

function choose(wanted) {
  day = wanted;
  show(view);
}

/** The daemon's clock says which day it is, since a box with no network may disagree with the phone. */
function draw({ totals, since, until, warning }) {
  const week = day === null;
  const starts = !totals ? [] : week ? WEEK.map((ago) => midnight(until, -ago)) : [midnight(since)];
  const shown = totals?.filter(({ start }) => start >= starts[0]) ?? [];
  say($("#days .notice"), sentence(warning ?? ""));
  say($("#day"), week || day === "today" ? "Today" : dayName(day));
  [$("#day").ariaPressed, $("#week").ariaPressed] = [!week, week];
  $("#days-chart").hidden = !shown.length;
  $("#days-chart").className = week ? "week" : "";
  $("#days .empty").hidden = !totals || shown.length > 0;
  $("#clear-history").hidden = !totals && !view?.historyWarning;
  fill($("#bands"), [shown, starts], () => starts.map((start) => dayRow(start, shown, week)));
  fill($("#states"), shown, () => stateRows(shown));
  fill($("#totals"), [shown, week, labels], () => labelRows(shown, week ? null : starts[0]));
}

function dayRow(start, totals, week) {
  const own = totals.filter((total) => midnight(total.start) === start);
  const states = own.filter(({ state }) => state in STATES);
  const events = own.filter(({ kind }) => kind === "event");
  const band = make(
    "span.band",
    { role: "img", ariaLabel: stateRows(states).map((row) => row.textContent).join(", ") || "No record" },
    ...spells(states).map((spell) => placed(make(`i.is-${spell.state}`), spell, start)),
    ...events.map((total) => eventMark(total, start)),
  );
  return week ? make("button", { onclick: () => choose(start) }, make("span.aside", {}, dayName(start)), band) : band;
}

const stateRows = (totals) =>
  Object.entries(STATES).flatMap(([state, name]) => {
    const seconds = sum(totals.filter((total) => total.state === state), "seconds");
    return seconds ? [make("li", {}, make(`i.is-${state}`), `${name} `, make("span.aside", {}, lasting(seconds)))] : [];
  });

/** Events come first, and then the longest activities. Within one day, each has a lane that shows when. */
function labelRows(totals, dayStart) {
  const groups = [...new Set(totals.map(({ label }) => label))].filter(Boolean).map((label) => {
    const own = totals.filter((total) => total.label === label);
    return { label, own, seconds: sum(own, "seconds"), count: sum(own, "count"), event: own[0].kind === "event" };
  });
  groups.sort((a, b) => b.event - a.event || b.seconds - a.seconds);
  return groups.map(({ label, own, seconds, count, event }) => {
    const last = dayStart === null ? `on ${dayName(own.at(-1).start)}` : slice(own.at(-1));
    const amount = event ? `${count === 1 ? "once," : `${count} times, last`} ${last}` : lasting(seconds);
    const row = make("li", {}, dot(labels.indexOf(label)), make("bdi.clipped", {}, label), make("span.aside", {}, amount));
    if (dayStart !== null) {
      const marks = event ? own.map((one) => eventMark(one, dayStart)) : spells(own).map((one) => placed(make("i"), one, dayStart));
      row.append(make("span.band", {}, ...marks));
    }
    return toned(row, labels.indexOf(label));
  });
}

/** Totals do not say when within a slice. So what went on before it is put first, and the rest follows. */
function spells(totals) {
  const found = [];
  for (const start of new Set(totals.map((total) => total.start))) {
    const goesOn = ({ state }) => state === found.at(-1)?.state;
    let at = start;
    for (const { state, seconds } of totals.filter((total) => total.start === start).sort((a, b) => goesOn(b) - goesOn(a))) {
      if (!goesOn({ state }) || at - found.at(-1).end > 1) found.push({ state, start: at });
      found.at(-1).end = at += seconds;
    }
  }
  return found;
}

function placed(element, { start, end }, dayStart) {
  const share = (seconds) => `${(100 * seconds) / (midnight(dayStart, 1) - dayStart)}%`; // A day may have 23 or 25 hours.
  Object.assign(element.style, { left: share(start - dayStart), width: share(end - start) });
  return element;
}

const eventMark = (total, dayStart) => placed(make("b", { title: `${total.label}, ${slice(total)}` }), total, dayStart);
const sum = (totals, field) => totals.reduce((so, total) => so + total[field], 0);
const dayName = (unix) => new Date(1000 * unix).toLocaleDateString([], { weekday: "short" });

function slice({ start, end }) {
  const clock = (unix) => new Date(1000 * unix).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  return `${clock(start)}–${clock(end)}`;
}

function midnight(unix, daysLater = 0) {
  const date = new Date(1000 * unix);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + daysLater) / 1000;
}

function lasting(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
}

$("#day").onclick = () => choose("today");
$("#week").onclick = () => choose(null);
$("#clear-history").onclick = () => {
  const explanation = "Every stream's history is deleted, and this cannot be undone. What was taught stays.";
  const question = { question: "Clear the history?", streams: Object.keys(view.streams), explanation };
  ask({ ...question, agree: "Clear", danger: true }, async () => {
    await command("clear_history");
    asked = null;
    choose("today");
    tell("The history is cleared.");
  });
};
