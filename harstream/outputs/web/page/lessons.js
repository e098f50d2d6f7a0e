// Follows lessons from countdown to verdict, whoever started them, across reloads and lost connections.

import { Locked, command } from "./daemon.js";
import { $, UNKNOWN, fill, make, percent, quoted, say, sentence, stored } from "./dom.js";
import { outcome } from "./jobs.js";
import * as sound from "./sound.js";
import { complain } from "./toast.js";
import * as verdicts from "./verdicts.js";

const TEACHING = ["learn", "adapt"];
const SIGNS = { ready: "Get ready", now: "Now!", hold: "Stay" };
const HINTS = {
  ready: "Get into position and keep still. The next cue waits for you.",
  now: "Do it once.",
  hold: "Finish it, and stay as you are until the low beep.",
};

// The lessons whose verdict this browser has yet to show, as {id: {model, stream, version}}. A phone may discard the tab.
const unfinished = stored(localStorage, "lessons", {});
const followed = new Map(); // By id, the latest status, or null before the first.

let view;
let online = false;

/** A lesson from files records no stream, and belongs to all those of its model. */
export const belongs = (job, { stream }) => (job.stream ? job.stream === stream.stream : job.model === stream.model);

export function show(latest) {
  [view, online] = [latest, true];
  for (const job of view.jobs) {
    if (TEACHING.includes(job.command) && job.model === view.model.model) follow(job.id, about(job));
  }
  const awaited = Object.entries(unfinished.get()).filter(([id]) => !verdicts.has(id));
  unfinished.set(Object.fromEntries(awaited));
  for (const [id, lesson] of awaited) follow(id, lesson);
  for (const lesson of view.lastLessons) {
    if (belongs(lesson, view) && !followed.has(lesson.id)) verdicts.recall(lesson);
  }
  draw();
}

export function disconnect() {
  online = false;
  if (view) draw();
}

/** Resolves once the daemon has taken the lesson on. */
export async function start(name, fields) {
  sound.prepare();
  const lesson = about(view.streams[fields.stream]);
  const { job: id } = await command(name, fields);
  verdicts.supersede({ ...lesson, id });
  follow(id, lesson);
}

const about = ({ model, stream }) => ({ model, stream, version: view.models[model].version });
const recording = (job) => job?.state === "capturing" && !job.starts_in_s;
const showing = (job) => recording(job) && job.cue?.phase !== "ready" && job.label;
const shown = () => [...followed.values()].findLast((job) => job && belongs(job, view));

async function follow(id, lesson) {
  if (followed.has(id) || verdicts.has(id)) return;
  followed.set(id, null);
  unfinished.set({ ...unfinished.get(), [id]: lesson });
  if (lesson.stream) sound.prepare();
  const update = (job) => {
    const [before, now] = [followed.get(id), job].map(showing);
    if (before !== now && belongs(lesson, view)) sound.beep(now ? 880 : 440);
    if (job && !followed.get(id)) verdicts.supersede(job);
    followed.set(id, job);
    draw();
  };
  const ended = await outcome(id, update).catch((error) => error);
  update(null);
  followed.delete(id);
  if (ended instanceof Locked) return; // It is followed again once the page has its token.
  if (ended instanceof Error) verdicts.lost(id, lesson);
  else verdicts.announce(ended);
}

function draw() {
  const job = shown();
  const elsewhere = [...followed.values()].filter((other) => other?.stream && !belongs(other, view));
  fill($("#elsewhere"), elsewhere.map((other) => [other.stream, other.state === "capturing"]), (lessons) =>
    lessons.map(([stream, capturing]) =>
      make(
        "div.notice",
        {},
        make("p", {}, `${quoted(stream)} ${capturing ? "is being recorded for" : "is learning"} a lesson. This stream is not.`),
        make("button", { onclick: () => view.choose(stream), ariaLabel: `Go to ${stream}` }, "Go to that stream"),
      ),
    ),
  );
  const hadFocus = $(job ? "#lesson" : "#job").contains(document.activeElement);
  [$("#lesson").hidden, $("#job").hidden] = [!!job, !job];
  if (job) drawProgress(job);
  if (hadFocus) $(job ? "#job-title" : "#lesson .primary").focus({ preventScroll: true });
  if (hadFocus && job) $("#job").scrollIntoView({ block: "nearest" });
}

function drawProgress(job) {
  const [title, hint] = instructions(job);
  const counting = job.starts_in_s > 0;
  const cued = online && !counting && !job.waiting && job.cue;
  $("#job").className = cued ? `cue ${cued.phase}` : "";
  $("#ring").classList.toggle("good", recording(job) && !job.waiting);
  $("#ring").style.setProperty("--share", online ? (counting ? job.starts_in_s % 1 || 1 : job.progress) : 0);
  const running = cued ? SIGNS[cued.phase] : percent(job.progress);
  say($("#ring-text"), online ? (counting ? `${Math.ceil(job.starts_in_s)}` : running) : "–");
  say($("#job-title"), title);
  say($("#job-hint"), hint);
  // The button stays where it is, so that Cancel never moves under a finger and the focus is kept.
  $("#finish").ariaDisabled = !(online && recording(job));
}

function instructions({ state, label, starts_in_s: counting, waiting, cue }) {
  if (!online) return ["No connection", "If the daemon is running, the lesson goes on, and its verdict will be here."];
  if (counting) return [`Get ready for ${quoted(label)}`, sentence(waiting ?? "go to your place")];
  if (waiting) return [`Show ${quoted(label)} once the sensor sends`, sentence(waiting)];
  if (cue) return [`${quoted(label)}: ${cue.number} of ${cue.times}`, HINTS[cue.phase]];
  if (label === UNKNOWN) return ["Go about your ordinary life", "Move about, and do all sorts of things that are none of the labels."];
  if (state === "capturing") return [`Show ${quoted(label)} now`, "Keep going, and vary it a little."];
  return [state === "queued" ? "Waiting for its turn" : "Learning", "The stream keeps running."];
}

$("#finish").onclick = () => {
  const { id, label } = shown();
  if ($("#finish").ariaDisabled !== "true") command("finish", { id, label }).catch(complain);
};

$("#cancel").onclick = async () => {
  const { id } = shown();
  await command("cancel", { id }).catch((error) => followed.has(id) && complain(error));
};
