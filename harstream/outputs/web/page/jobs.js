// Follows one job on the shown model from countdown to verdict, whoever started it.

import { Locked, Refused, command } from "./daemon.js";
import { $, make, percent, quoted, say, sentence } from "./dom.js";

const POLL_MS = 200;
const OPEN = ["capturing", "queued", "training"];
const DONE = {
  learn: "Learned",
  adapt: "Adapted",
  rename: "Renamed",
  forget: "Forgotten",
  rollback: "Rolled back",
  import: "Imported",
};

let following = null;
let ended = null;
let speaker;
let stream;

export const capture = () => ({ stream, delay: +$("#lesson").elements.delay.value });

export function clear() {
  following = null;
  busy(false);
  $("#verdict").replaceChildren();
}

export function show({ model, jobs, stream: shown }) {
  stream = shown.stream;
  const job = jobs.find((job) => job.model === model.model && job.id !== ended);
  if (job && !following) follow(job.id);
}

export async function start(name, fields, onDone) {
  speaker ??= new AudioContext(); // A browser allows sound only after a touch.
  $("#verdict").replaceChildren();
  try {
    const { job } = await command(name, fields);
    follow(job, onDone);
  } catch (error) {
    complain(error);
  }
  $("#teach").scrollIntoView({ block: "nearest" });
}

async function follow(id, onDone) {
  const mine = (following = { id });
  let showing = null;
  $("#verdict").replaceChildren();
  while (following === mine) {
    const job = await command("job", { id }).catch((error) => error);
    if (following !== mine) return;
    if (job instanceof Refused || job instanceof Locked) {
      clear();
      return complain(job);
    }
    if (!(job instanceof Error)) {
      // Whoever is demonstrating cannot watch the screen.
      const wanted = job.state === "capturing" && !job.starts_in_s ? job.label : null;
      if (wanted !== showing) beep(wanted ? 880 : 440);
      showing = wanted;
      if (!OPEN.includes(job.state)) return conclude(job, onDone);
      progress(job);
    }
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * POLL_MS : POLL_MS));
  }
}

function busy(is) {
  $("#lesson").hidden = is;
  $("#job").hidden = !is;
}

function progress(job) {
  const teaching = job.command === "learn" || job.command === "adapt";
  let [title, hint] = [teaching ? "Learning" : "Working", "The stream keeps running."];
  if (job.starts_in_s) {
    [title, hint] = [`Get ready for ${quoted(job.label)}`, "Go to your place."];
  } else if (job.state === "capturing") {
    [title, hint] = [`Show ${quoted(job.label)} now`, "Keep going, and vary it a little."];
  } else if (job.state === "queued") {
    title = "Waiting for its turn";
  }
  if (job.waiting) {
    hint = sentence(job.waiting);
    if (!job.starts_in_s) title = `Show ${quoted(job.label)} once the sensor sends`;
  }
  const recording = job.state === "capturing" && !job.starts_in_s;
  busy(true);
  $("#ring").classList.toggle("good", recording && !job.waiting);
  $("#ring").style.setProperty("--share", job.starts_in_s ? job.starts_in_s % 1 || 1 : job.progress);
  say($("#ring-text"), job.starts_in_s ? `${Math.ceil(job.starts_in_s)}` : percent(job.progress));
  say($("#job-title"), title);
  say($("#job-hint"), hint);
  $("#finish").hidden = !recording;
}

function conclude(job, onDone) {
  clear();
  ended = job.id;
  const { reasons = [], notes = [], estimates = [], second_take: offer } = job.report ?? {};
  const details = [job.problem?.message, ...reasons, ...notes].filter(Boolean);
  const table = estimates.length > 1 ? [estimated(estimates)] : [];
  for (const { label, measured } of estimates) {
    if (measured !== null) details.push(`before this lesson, ${percent(measured)} of ${quoted(label)} was right`);
  }
  if (job.state === "done") {
    onDone?.();
    const serving = job.version ? ` Version ${job.version} is serving.` : "";
    verdict("good", `${DONE[job.command]}.${serving}`, details, ...table, ...(offer ? secondTake(offer) : []));
  } else if (job.state === "rejected") {
    verdict("warn", "Not kept. The model is as it was.", details, ...table);
  } else if (job.state === "failed") {
    verdict("bad", "That failed.", details);
  } else {
    verdict("", "Cancelled. The model is as it was.", []);
  }
}

function estimated(estimates) {
  const row = (cell, ...texts) => make("tr", {}, ...texts.map((text) => make(cell, {}, make("bdi", {}, text))));
  const rows = estimates.map(({ label, before, after, low, high, rejected }) =>
    rejected
      ? row("td", label, "", "rejected", "")
      : row("td", label, before === null ? "new" : percent(before), percent(after), range(low, high)),
  );
  return make("table", {}, row("th", "Expected to be right", "before", "after", "range"), ...rows);
}

const range = (low, high) => `${Math.round(100 * low)}–${percent(high)}`;

function secondTake({ labels, seconds, advised }) {
  const why = advised ? "One take cannot tell how well this will work. " : "";
  const button = make("button", { type: "button" }, "Test with a second take");
  button.onclick = () => start("learn", { ...capture(), labels, seconds });
  return [make("p", {}, `${why}Show it for ${seconds} s more, and the model is scored before it learns.`), button];
}

function verdict(tone, headline, details, ...more) {
  const paragraphs = details.map((text) => make("p", {}, sentence(text)));
  const notice = make("div", { className: `notice ${tone}` }, make("strong", {}, headline), ...paragraphs, ...more);
  $("#verdict").replaceChildren(notice);
}

export function complain(error) {
  if (error instanceof Refused || error instanceof Locked) verdict("bad", "That did not work.", [error.message]);
  else verdict("bad", "The daemon does not answer.", []);
}

function beep(hertz) {
  if (!speaker) return;
  const tone = new OscillatorNode(speaker, { frequency: hertz });
  tone.connect(new GainNode(speaker, { gain: 0.2 })).connect(speaker.destination);
  tone.start();
  tone.stop(speaker.currentTime + 0.2);
}

for (const name of ["finish", "cancel"]) {
  $(`#${name}`).onclick = () => command(name, { id: following?.id }).catch(complain);
}
