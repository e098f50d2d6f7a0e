// The model's labels and versions, and the commands that edit them.

import { command } from "./daemon.js";
import { ask } from "./dialog.js";
import { $, UNKNOWN, dot, fill, make, moment, quoted, say, sentence } from "./dom.js";
import { perform } from "./jobs.js";
import * as timeline from "./timeline.js";
import { complain, tell } from "./toast.js";

let view;
let listed; // The state of the model for which the versions were asked.

export function show(latest) {
  view = latest;
  const { model, version, labels, counter_examples, warning } = view.model;
  say($("#model-name"), version ? `${model} · version ${version}` : model);
  $("#warning").hidden = !warning;
  say($("#warning"), sentence(warning ?? ""));
  fill($("#labels"), [model, labels, counter_examples], () => [
    ...labels.map((label, index) => labelRow(model, label, index)),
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
function edit(name, request, question, done) {
  const streams = Object.values(view.streams).filter(({ model }) => model === request.model);
  ask({ ...question, streams: streams.map(({ stream }) => stream) }, async (answers) => {
    // A failure may have found a damaged version.
    const { version } = await perform(name, { ...request, ...Object.fromEntries(answers) }).finally(() => (listed = null));
    tell(`${done} Version ${version} is serving.`);
  });
}

function labelRow(model, label, index) {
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
    make("bdi.grow", {}, label),
    make("button.quiet", { onclick: rename, ariaLabel: `Rename ${label}` }, "Rename"),
    forgetButton(model, label),
  );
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
    const fields = [make("p", {}, `It knows ${labels.map(quoted).join(", ") || "no activity"}.`)];
    const question = { question: `Serve version ${version}?`, explanation: "The other versions are kept.", fields };
    edit("rollback", { model, version }, { ...question, agree: "Roll back" }, "Rolled back.");
  };
  const action =
    current || damaged
      ? make("span.tag", {}, damaged ? "damaged" : "serving")
      : make("button.quiet", { onclick: rollBack, ariaLabel: `Roll back to version ${version}` }, "Roll back");
  const knows = `${labels.length} ${labels.length === 1 ? "activity" : "activities"}`;
  const made = make("span.aside", {}, created ? `${knows} · ${moment(created)}` : "");
  const about = make("div.grow", {}, make("bdi", {}, sentence(summary ?? "it cannot be read")), made);
  return make("li", {}, make("span.number", {}, `${version}`), about, action);
}
