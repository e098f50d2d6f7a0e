// Asks what an episode or an event really was. One tap on an answer corrects the model.

import { ask } from "./dialog.js";
import { UNKNOWN, make, quoted } from "./dom.js";
import { perform } from "./jobs.js";
import { tell } from "./toast.js";

const worded = (label) => (label === UNKNOWN ? "nothing" : label);

/** An event has `at`, and an episode `since` and `until`, in the daemon's Unix time. */
export function offerCorrection(stream, model, { label, start, at, since, until }) {
  if (!at && !since) return tell("The page did not see enough of that to correct it.", "bad");
  const others = [UNKNOWN, ...model.labels, ...model.events].filter((other) => other !== label);
  const typed = make("input", { name: "typed", ariaLabel: "Something new", placeholder: "Something new", maxLength: 100 });
  const answers = others.map((other) =>
    make("button", { name: "label", value: other }, make("span.clipped", {}, "That was ", make("bdi", {}, worded(other)))),
  );
  // Enter would press the form's first button, which is an answer.
  typed.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    typed.form.requestSubmit();
  };
  const question = `${quoted(label)} at ${new Date(start).toLocaleTimeString()}: what was it?`;
  const explanation = "The model learns from it at once. Going back to the earlier version undoes that.";
  const fields = [make("div.answers", {}, ...answers), typed];
  ask({ question, streams: [stream], explanation, fields, agree: "Correct" }, async (values) => {
    const truth = values.get("label") ?? values.get("typed");
    const { version } = await perform("correct", { stream, label: truth, at, since, until });
    tell(`Corrected: that was ${truth === UNKNOWN ? "nothing" : quoted(truth)}. Version ${version} is serving.`);
  });
}
