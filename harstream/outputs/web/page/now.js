// The stream's health, its present activity, and the probabilities.

import { $, UNKNOWN, fill, make, percent, say, sentence, toned } from "./dom.js";

const MOST_BARS = 6;

let labels = [];
let probabilities = new Map();

export function clear() {
  probabilities = new Map();
}

export function disconnect(state) {
  clear();
  fill($("#health"), null, () => []);
  $("#reason").hidden = true;
  draw(state === "offline" ? "No connection" : "Connecting…", null);
}

export function show({ stream, model }) {
  labels = model.labels;
  const rate = +stream.rate_hz.toFixed(stream.rate_hz < 10 ? 1 : 0);
  const health = rate ? `${stream.state} · ${rate} Hz` : stream.state;
  fill($("#health"), health, () => [make(`i.dot.${stream.state}`), health]);
  const tone = stream.state === "down" ? "bad" : "warn";
  Object.assign($("#reason"), { hidden: !stream.reason, className: `notice ${tone}` });
  say($("#reason"), sentence(stream.reason ?? ""));
  if (stream.label === null) clear();
  draw(stream.label ?? (stream.state === "down" ? "No signal" : "Listening…"), stream.label && stream.moving);
}

export function hear(activity) {
  probabilities = new Map(Object.entries(activity.probabilities));
  draw(activity.label, activity.moving);
}

function draw(label, moving) {
  const share = (name) => probabilities.get(name) ?? 0;
  // The label is smoothed, so it stays unknown for a moment after a window has found a likely one.
  const likely = label === UNKNOWN && labels.find((name) => share(name) > 0.5);
  if (likely) label = `${likely}?`;
  const index = moving === null ? -1 : labels.indexOf(label);
  const headline = toned($("#activity"), index);
  if (index < 0) headline.style.removeProperty("--tone");
  headline.style.setProperty("--letters", label.length);
  say(headline, label);
  say($("#motion"), moving === null ? "" : moving ? "moving" : "still");

  // The likeliest few, in the model's own order, so that the bars keep their places.
  const likeliest = [...labels].sort((a, b) => share(b) - share(a)).slice(0, MOST_BARS);
  const shown = labels.filter((name) => likeliest.includes(name));
  const list = $("#probabilities");
  list.classList.toggle("doubtful", label === UNKNOWN);
  $("#doubt").hidden = !labels.length;
  say($("#doubt"), label === UNKNOWN ? "No clear match. The closest:" : "In the latest window:");
  fill(list, shown, () =>
    shown.map((name) => make("li", {}, make("bdi.clipped", {}, name), make("div.bar", {}, make("i")), make("span"))),
  );
  shown.forEach((name, place) => {
    const row = toned(list.children[place], labels.indexOf(name));
    row.querySelector("i").style.width = percent(share(name));
    say(row.lastChild, probabilities.has(name) ? percent(share(name)) : "–");
  });
}
