// The model's labels and versions, and the commands that edit them.

import { command } from "./daemon.js";
import { $, UNKNOWN, ask, dot, fill, make, quoted, say, sentence } from "./dom.js";
import { complain, start } from "./jobs.js";

let listed;

export function show({ model: { model, version, labels, counter_examples, warning } }) {
  say($("#model-name"), version ? `${model} · version ${version}` : model);
  $("#warning").hidden = !warning;
  say($("#warning"), sentence(warning ?? ""));
  fill($("#labels"), [model, labels, counter_examples], () => [
    ...labels.map((label, index) => labelRow(model, label, index)),
    ...(counter_examples ? [make("li", {}, make("span.grow.aside", {}, "Ordinary life"), forgetButton(model, UNKNOWN))] : []),
  ]);
  const key = JSON.stringify([model, version]);
  if (listed === key) return;
  listed = key;
  command("versions", { model }).then(
    ({ versions }) => {
      const newestFirst = versions.sort((a, b) => b.version - a.version);
      if (listed === key) $("#versions").replaceChildren(...newestFirst.map((one) => versionRow(model, one)));
    },
    () => (listed = null),
  );
}

function labelRow(model, label, index) {
  const rename = () => {
    const name = make("input", { name: "to", value: label, required: true, dir: "auto", ariaLabel: "New name" });
    const explanation = "Automations that use the old name will need the new one.";
    ask({ question: `Rename ${quoted(label)}`, explanation, fields: [name], agree: "Rename" }, (answers) =>
      start("rename", { model, label, to: answers.get("to") }),
    );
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
    const explanation = "This cannot be undone.";
    ask({ question: `Forget ${quoted(label)}?`, explanation, fields, agree: "Forget", danger: true }, () =>
      start("forget", { model, label }),
    );
  };
  return make("button.quiet.bad", { onclick: forget, ariaLabel: `Forget ${label}` }, "Forget");
}

function versionRow(model, { version, current, damaged, created, change, labels }) {
  const rollBack = () => {
    const explanation = `It knows ${labels.map(quoted).join(", ") || "no activity"}. The other versions are kept.`;
    ask({ question: `Serve version ${version}?`, explanation, agree: "Roll back" }, () =>
      start("rollback", { model, version }),
    );
  };
  const when = created ? new Date(1000 * created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";
  const action =
    current || damaged
      ? make("span.tag", {}, damaged ? "damaged" : "serving")
      : make("button.quiet", { onclick: rollBack, ariaLabel: `Roll back to version ${version}` }, "Roll back");
  const knows = labels.toReversed().join(", "); // The newest first, since the line may be cut short.
  const made = make("span.aside", {}, [change, when].filter(Boolean).join(" · "));
  const about = make("div.grow", {}, make("bdi.clipped", { title: knows }, knows), made);
  return make("li", {}, make("span.number", {}, `${version}`), about, action);
}
