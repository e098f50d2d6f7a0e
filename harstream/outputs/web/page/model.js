// The model's labels and versions, and the commands that edit them.

import { command } from "./daemon.js";
import { ask } from "./dialog.js";
import { $, UNKNOWN, dot, fill, make, moment, quoted, say, sentence } from "./dom.js";
import { perform } from "./jobs.js";
import * as timeline from "./timeline.js";
import { complain, tell } from "./toast.js";

const SECONDS = { min: 0, step: "any" };
const KNOBS = [
  ["sensitivity", "Sensitivity, from 1 to 99", 50, { min: 1, max: 99 }],
  ["cooldown_s", "Seconds before it is reported again", 0, SECONDS],
  ["least_s", "Seconds that it must last", 0, SECONDS],
];

let view;
let listed; // The state of the model for which the versions were asked.

export function show(latest) {
  view = latest;
  const { model, version, labels, events, counter_examples, warning } = view.model;
  say($("#model-name"), version ? `${model} · version ${version}` : model);
  $("#warning").hidden = !warning;
  say($("#warning"), sentence(warning ?? ""));
  fill($("#labels"), [model, labels, events, counter_examples], () => [
    ...[...labels, ...events].map((label, index) => labelRow(model, label, index, index < labels.length ? "activity" : "event")),
    ...(counter_examples ? [make("li", {}, make("span.grow.aside", {}, "Ordinary life"), forgetButton(model, UNKNOWN))] : []),
  ]);
  const key = JSON.stringify([model, version, warning]);
  if (listed === key) return;
  listed = key;
  command("versions", { model }).then(
    ({ versions }) => {
      if (listed !== key) return;
      timeline.rename(versions);
      const newestFirst = versions.toSorted((a, b) => b.version - a.version);
      fill($("#versions"), [model, versions], () => newestFirst.map((one) => versionRow(model, one)));
    },
    () => (listed = null),
  );
}

export function clear() {
  listed = null;
  fill($("#versions"), null, () => []);
}

export function disconnect() {
  listed = null;
}

/** Asks, has the daemon do the command that `question.fields` complete, and says what came of it. */
function edit(name, request, question, done, parse = (text) => text) {
  const streams = Object.values(view.streams).filter(({ model }) => model === request.model);
  ask({ ...question, streams: streams.map(({ stream }) => stream) }, async (answers) => {
    const given = Object.fromEntries([...answers].map(([key, text]) => [key, parse(text)]));
    // A failure may have found a damaged version.
    const { version } = await perform(name, { ...request, ...given }).finally(() => (listed = null));
    tell(`${done} Version ${version} is serving.`);
  });
}

function labelRow(model, label, index, kind) {
  const rename = () => {
    const name = make("input", { name: "to", value: label, required: true, dir: "auto", ariaLabel: "New name" });
    const explanation = "Automations that use the old name will need the new one.";
    const question = { question: `Rename ${quoted(label)}`, explanation, fields: [name], agree: "Rename" };
    edit("rename", { model, label }, question, "Renamed.");
    name.select();
  };
  return make(
    "li",
    {},
    dot(index),
    make("div.grow", {}, make("bdi", {}, label), make("span.aside", {}, kind)),
    make("button.quiet", { onclick: () => tune(model, label), ariaLabel: `Tune ${label}` }, "Tune"),
    make("button.quiet", { onclick: rename, ariaLabel: `Rename ${label}` }, "Rename"),
    forgetButton(model, label),
  );
}

function tune(model, label) {
  const turned = new Map(Object.entries(view.model.knobs)).get(label);
  const fields = KNOBS.map(([name, text, usual, range]) =>
    make("label", {}, text, make("input", { name, type: "number", required: true, ...range, value: turned?.[name] ?? usual })),
  );
  const explanation = "A higher sensitivity finds it more often, rightly and wrongly.";
  edit("knobs", { model, label }, { question: `Tune ${quoted(label)}`, explanation, fields, agree: "Save" }, "Tuned.", Number);
}

function forgetButton(model, label) {
  const forget = async () => {
    const told = await command("forget", { model, label, dry_run: true }).catch(complain);
    if (!told) return;
    const fields = told.summary.map((line) => make("p", {}, line));
    const question = { question: `Forget ${quoted(label)}?`, explanation: "This cannot be undone.", fields };
    edit("forget", { model, label }, { ...question, agree: "Forget", danger: true }, "Forgotten.");
  };
  return make("button.quiet.bad", { onclick: forget, ariaLabel: `Forget ${label}` }, "Forget");
}

function versionRow(model, { version, current, damaged, created, summary, labels }) {
  const rollBack = () => {
    const fields = [make("p", {}, `It knows ${labels.map(quoted).join(", ") || "no label"}.`)];
    const question = { question: `Serve version ${version}?`, explanation: "The other versions are kept.", fields };
    edit("rollback", { model, version }, { ...question, agree: "Roll back" }, "Rolled back.");
  };
  const action =
    current || damaged
      ? make("span.tag", {}, damaged ? "damaged" : "serving")
      : make("button.quiet", { onclick: rollBack, ariaLabel: `Roll back to version ${version}` }, "Roll back");
  const knows = `${labels.length} ${labels.length === 1 ? "label" : "labels"}`;
  const made = make("span.aside", {}, created ? `${knows} · ${moment(created)}` : "");
  const about = make("div.grow", {}, make("bdi", {}, sentence(summary ?? "it cannot be read")), made);
  return make("li", {}, make("span.number", {}, `${version}`), about, action);
}
