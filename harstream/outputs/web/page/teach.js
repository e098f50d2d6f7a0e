// The form that starts a lesson or an adaptation.

import { ask } from "./dialog.js";
import { $, UNKNOWN, dot, fill, make, say, stored } from "./dom.js";
import { start } from "./lessons.js";
import { complain, explain } from "./toast.js";
import { hooks } from "./verdicts.js";

const LENGTHS = { s: [10, 20, 30, 60, 120, 300, 600, 1800], rows: [200, 500, 1000, 1800] };
const USUAL = 30; // The least that the form suggests.
const form = $("#lesson");
const draft = stored(sessionStorage, "draft", [""]); // So that a lesson which was lost need not be typed again.

let view;
let sending = false;

const names = () => new FormData(form).getAll("label");
const delay = () => +form.elements.delay.value;
const folded = (name) => name.trim().toLowerCase();
const worded = (length, unit) => (unit === "s" && length >= 60 ? `${+(length / 60).toFixed(1)} min` : `${length} ${unit}`);

/** The lengths that can succeed, shortest first. */
function lengths(shortest, unit) {
  const enough = LENGTHS[unit].filter((length) => length >= shortest);
  return enough.length ? enough : [shortest];
}

export function show(latest) {
  view = latest;
  showKind();
  $("#adapt").disabled = !view.model.labels.length;
  fill(form.elements.seconds, view.model.shortest, ({ learn, unit }) => {
    const choices = lengths(learn, unit);
    // Pauses and getting into position do not count, so the suggestion has some to spare.
    const usual = choices.find((length) => length >= Math.max(USUAL, 1.5 * learn)) ?? choices.at(-1);
    return choices.map((value) => make("option", { value, defaultSelected: value === usual }, worded(value, unit)));
  });
}

/** A name that the model knows has its kind already. */
function showKind() {
  const { kind, seconds, times } = form.elements;
  const { labels, events, shortest } = view.model;
  const among = (known) => known.some((label) => folded(label) === folded(names()[0]));
  const fixed = among(events) ? "event" : among([...labels, UNKNOWN]) || shortest.unit !== "s" ? "activity" : null;
  if (fixed) kind.value = fixed;
  for (const choice of kind) choice.disabled = !!fixed && !choice.checked;
  const once = kind.value === "event";
  say($("#kind"), kind.value);
  form.querySelector("[name=label]").placeholder = `such as ${once ? "fall" : "waving"}`;
  [seconds.parentElement.hidden, times.parentElement.hidden] = [once, !once];
}

function addName(value) {
  const field = form.querySelector("[name=label]").cloneNode();
  const name = "Then, in the same lesson";
  $("#more").append(Object.assign(field, { value, required: false, placeholder: name, ariaLabel: name }));
  return field;
}

function setNames([first, ...more]) {
  form.querySelector("[name=label]").value = first;
  $("#more").replaceChildren();
  more.forEach(addName);
  draft.set(names());
}

form.oninput = () => {
  draft.set(names());
  showKind();
};
form.onsubmit = async (event) => {
  event.preventDefault();
  if (sending) return;
  sending = true;
  say($("#lesson .error"), "");
  $("#lesson .primary").focus(); // Puts a phone's keyboard away.
  const { kind, seconds, times } = form.elements;
  const length = kind.value === "event" ? { event: true, times: +times.value } : { seconds: +seconds.value };
  const lesson = { labels: names().filter(Boolean), delay: delay(), ...length };
  await start("learn", { ...lesson, stream: view.stream.stream }).catch((error) => say($("#lesson .error"), explain(error)));
  sending = false;
};

$("#another").onclick = () => addName("").focus();

$("#adapt").onclick = () => {
  const { stream: { stream }, model: { labels, shortest: { adapt, unit } } } = view;
  const [seconds] = lengths(adapt, unit);
  const boxes = labels.map((value) => make("input", { type: "checkbox", name: "labels", value, checked: true }));
  const check = () => boxes[0].setCustomValidity(boxes.some((box) => box.checked) ? "" : "Choose at least one activity.");
  const tickAll = (text, checked) => {
    const onclick = () => {
      for (const box of boxes) box.checked = checked;
      check();
    };
    return make("button", { type: "button", onclick }, text);
  };
  const choices = boxes.map((box, index) => make("label.choice", {}, box, dot(index), make("bdi", {}, box.value)));
  const question = {
    question: "Adapt to a new person or place",
    streams: [stream],
    explanation: `Show each of these in turn for ${worded(seconds, unit)}, with the countdown before each.`,
    fields: [
      make("div.row", {}, tickAll("All", true), tickAll("None", false)),
      make("div.choices", { onchange: check }, ...choices),
    ],
    agree: "Start",
  };
  ask(question, (answers) => start("adapt", { stream, labels: answers.getAll("labels"), seconds, delay: delay() }));
};

hooks.learned = ({ command, report }) => {
  const taught = [UNKNOWN, "", ...[...report.estimates.filter((one) => one.taught), ...report.events].map((one) => folded(one.label))];
  // What was typed for another lesson stays.
  if (command === "learn" && names().every((name) => taught.includes(folded(name)))) setNames([""]);
};

hooks.teach = (stream, { labels, seconds }) => {
  view.choose(stream);
  $("#lesson .primary").focus();
  start("learn", { stream, labels, seconds, delay: delay() }).catch(complain);
};

setNames(draft.get());
