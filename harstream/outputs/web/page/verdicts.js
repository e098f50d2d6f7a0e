// How each lesson ended. A verdict stays, on every stream's tab, until it is dismissed or the next lesson begins.

import { command } from "./daemon.js";
import { $, UNKNOWN, fill, make, moment, percent, quoted, reveal, sentence, stored } from "./dom.js";

const MOST_ROWS = 8;
const MOST_DISMISSED = 100;
const LOST = "The lesson was lost; teach it again.";

const dismissed = stored(localStorage, "dismissed", []);
const verdicts = new Map(); // By id, the ended job, or null while it is being fetched.

let view;

/** What the form does about a verdict: `learned(job)`, and `teach(stream, {labels, seconds})`. */
export const hooks = {};

export const has = (id) => verdicts.has(id) || dismissed.get().includes(id);

export function show(latest) {
  const versions = (one) => JSON.stringify(Object.values(one?.models ?? {}).map(({ version }) => version));
  // A `forget` takes its label out of the daemon's reports, and must take it off the page too.
  if (versions(view) !== versions(latest)) for (const id of verdicts.keys()) refresh(id);
  view = latest;
  draw();
}

/** Shows the verdict on a lesson that ended before this page could follow it. */
export function recall({ id }) {
  if (has(id)) return;
  verdicts.set(id, null);
  refresh(id);
}

export function announce(job) {
  verdicts.set(job.id, job);
  if (job.state === "done") hooks.learned(job);
  draw();
  const notice = document.getElementById(`verdict-${job.id}`);
  // Whoever is typing, or answering a dialog, is not interrupted.
  if (notice && !document.activeElement.closest("input, dialog")) reveal(notice);
}

/** The daemon has restarted, and remembers no job. Only the model's version hints at whether the lesson was stored. */
export function lost(id, lesson) {
  announce({ ...lesson, id, state: "lost" });
}

/** A new lesson dismisses the earlier verdicts of its stream or, if it is from files, those of its model's files. */
export function supersede({ id, model, stream }) {
  for (const old of [...verdicts.values(), ...view.lastLessons]) {
    if (old?.model === model && old.stream === stream && old.id !== id) dismiss(old.id);
  }
}

function dismiss(id) {
  dismissed.set([...new Set([...dismissed.get(), id])].slice(-MOST_DISMISSED));
  verdicts.delete(id);
  draw();
}

async function refresh(id) {
  const job = await command("job", { id }).catch(() => verdicts.get(id));
  if (job && verdicts.has(id)) verdicts.set(id, job);
  else verdicts.delete(id);
  draw();
}

function draw() {
  const jobs = [...verdicts.values()].filter((job) => job && view.models[job.model]).reverse();
  fill($("#verdict"), jobs.map((job) => [job, view.models[job.model]]), (all) => all.map((both) => notice(...both)));
}

function notice(job, model) {
  const { reasons = [], notes = [], estimates = [], events = [], second_take: offer, ordinary_life_s: life } = job.report ?? {};
  const [tone, headline, ...explained] = judgement(job, model);
  const details = [...explained, ...reasons, ...(job.state === "done" ? events.map(expectation) : []), ...notes].filter(Boolean);
  for (const { label, measured } of estimates) {
    if (measured !== null) details.push(`before this lesson, ${percent(measured)} of ${quoted(label)} was right`);
  }
  const serving = job.state === "done" && job.version === model.version;
  const where = [job.stream ? `On ${quoted(job.stream)}` : "From files", moment(job.ended)].filter(Boolean).join(" · ");
  return make(
    "div",
    { className: `notice ${tone}`, id: `verdict-${job.id}`, tabIndex: -1 },
    make("button.quiet.dismiss", { onclick: () => dismiss(job.id), ariaLabel: "Dismiss" }, "✕"),
    make("strong", {}, headline),
    make("p.aside", {}, where),
    ...details.map((text) => make("p", {}, sentence(text))),
    ...(estimates.length > 1 ? [estimated(estimates)] : []),
    ...(serving && offer && view.streams[job.stream] ? secondTake(job.stream, offer, model.shortest.unit) : []),
    ...(serving && life && view.streams[job.stream] ? [ordinaryLife(job.stream, life)] : []),
  );
}

function expectation({ label, demonstrations, duration_s: seconds, false_an_hour: often }) {
  const taught = `${quoted(label)} takes about ${seconds.toFixed(1)} s. Demonstrations so far: ${demonstrations}`;
  return often === null ? taught : `${taught}. On what the model knows, it would fire about ${often} times an hour`;
}

const ordinaryLife = (stream, seconds) =>
  make("button", { onclick: () => hooks.teach(stream, { labels: [UNKNOWN], seconds }) }, "Show a minute of ordinary life");

/** The tone, the headline, and any sentence that explains it. */
function judgement({ state, command, version, problem }, model) {
  const serving = version === model.version;
  if (state === "done") {
    const done = command === "adapt" ? "Adapted" : "Learned";
    return ["good", serving ? `${done}. Version ${version} is serving.` : `${done}, as version ${version}.`];
  }
  if (state === "rejected") return ["warn", "Not kept. The model is as it was."];
  if (state === "failed") return ["bad", "That failed.", problem?.message];
  if (state === "cancelled" && !problem) return ["", "Cancelled. The model is as it was."];
  if (state === "cancelled" || serving) return ["bad", LOST, "The daemon was stopped before the lesson was stored."];
  return ["warn", "The daemon has restarted.", "The model has changed since the lesson began. See Versions for how."];
}

/** Of many labels, those that the lesson showed come first, and the rest are folded away. */
function estimated(estimates) {
  if (estimates.length <= MOST_ROWS) return table(estimates);
  const [taught, others] = [true, false].map((wanted) => estimates.filter(({ taught }) => taught === wanted));
  const folded = make("details", {}, make("summary", {}, "The other activities"), table(others));
  return make("div", {}, table(taught), others.length ? folded : "");
}

function table(estimates) {
  const row = (cell, ...texts) => make("tr", {}, ...texts.map((text) => make(cell, {}, make("bdi", {}, text))));
  const rows = estimates.map(({ label, before, after, low, high, rejected }) =>
    rejected
      ? row("td", label, "", "rejected", "")
      : row("td", label, before === null ? "new" : percent(before), percent(after), range(low, high)),
  );
  return make("table", {}, row("th", "Expected to be right", "before", "after", "range"), ...rows);
}

const range = (low, high) => `${Math.round(100 * low)}–${percent(high)}`;

function secondTake(stream, offer, unit) {
  const why = offer.advised ? "One take cannot tell how well this will work. " : "";
  return [
    make("p", {}, `${why}Show it for ${offer.seconds} ${unit} more, and the model is scored before it learns.`),
    make("button", { onclick: () => hooks.teach(stream, offer) }, "Test with a second take"),
  ];
}
