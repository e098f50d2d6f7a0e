// Asks about the unknown movements that keep coming back. Naming one teaches it.

import { command } from "./daemon.js";
import { ask } from "./dialog.js";
import { $, fill, make, quoted } from "./dom.js";
import { perform } from "./jobs.js";
import { tell } from "./toast.js";

const ASK_EVERY = 3; // In statuses, of which one comes each second.
const MOST_SHOWN = 3;
const DAY_MS = 86_400_000;

let view;
let statuses = 0;

export function show(latest) {
  if (view?.model.version !== latest.model.version) statuses = 0;
  view = latest;
  if (statuses++ % ASK_EVERY === 0) refresh();
}

export function clear() {
  statuses = 0;
  draw([]);
}

async function refresh() {
  const { model, version } = view.model;
  // With the history turned off, the daemon refuses.
  const { suggestions } = await command("suggestions", { model }).catch(() => ({ suggestions: [] }));
  if (view.model.model === model && view.model.version === version) draw(suggestions.slice(0, MOST_SHOWN));
}

function draw(suggestions) {
  $("#suggestions").hidden = !suggestions.length;
  const rows = suggestions.map((one) => [one.id, happened(one)]);
  fill($("#suggested"), rows, () => rows.map(([id, text]) => row(id, text)));
}

const time = (unix) => new Date(1000 * unix).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

/** Null for today. */
function day(unix) {
  const days = Math.round((new Date(Date.now()).setHours(0, 0, 0, 0) - new Date(1000 * unix).setHours(0, 0, 0, 0)) / DAY_MS);
  return days < 1 ? null : new Date(1000 * unix).toLocaleDateString("en", days < 7 ? { weekday: "long" } : { month: "long", day: "numeric" });
}

const happened = ({ count, first, last }) =>
  `This happened ${count} times since ${day(first) ?? time(first)}, last ${day(last) ? `on ${day(last)} ` : ""}at ${time(last)}.`;

function row(id, text) {
  const name = () => {
    const label = make("input", { name: "label", required: true, dir: "auto", autocapitalize: "none", ariaLabel: "Its name" });
    const question = { question: "What is it?", explanation: `${text} Give it a new name, or that of a known activity.` };
    answer({ ...question, fields: [label], agree: "Teach it" }, "learn", { suggestion: id }, (given) => `Learned ${quoted(given.label)}.`);
  };
  const dismiss = () => {
    const explanation = `${text} It will count as ordinary life, and will not be suggested again.`;
    answer({ question: "Dismiss it?", explanation, agree: "Dismiss it" }, "dismiss", { suggestion: id }, () => "Dismissed.");
  };
  const buttons = [make("button.primary", { onclick: name }, "Name it"), make("button", { onclick: dismiss }, "Dismiss…")];
  return make("div", {}, make("p", {}, `${text} What is it?`), make("div.row", {}, ...buttons));
}

function answer(question, name, request, done) {
  const streams = Object.values(view.streams).filter(({ model }) => model === view.model.model);
  ask({ ...question, streams: streams.map(({ stream }) => stream) }, async (values) => {
    const given = Object.fromEntries(values);
    const { version } = await perform(name, { ...request, ...given }).finally(refresh);
    tell(`${done(given)} Version ${version} is serving.`);
  });
}
