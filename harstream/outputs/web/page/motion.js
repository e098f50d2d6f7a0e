// The motion score with its threshold, and whether somebody is there. Neither needs a lesson.

import { command } from "./daemon.js";
import { ask } from "./dialog.js";
import { $, make, say } from "./dom.js";
import { tell } from "./toast.js";

let stream;

export function show(view) {
  stream = view.stream;
  $("#presence").hidden = view.model.shortest?.unit === "rows"; // A table's rows say nothing of motion.
  $("#score b").style.left = `${100 - stream.sensitivity}%`;
  $("#score").title = `A score above ${100 - stream.sensitivity} is movement`;
  say($("#occupancy"), stream.occupied === null ? "Not known" : stream.occupied ? "Occupied" : "Empty");
  hear(stream);
}

export function disconnect() {
  say($("#occupancy"), "");
  hear({ motion: null });
}

export function hear({ motion, moving }) {
  $("#score i").style.width = `${motion ?? 0}%`;
  $("#score").classList.toggle("moving", moving === true);
  say($("#score-text"), `Motion ${motion ?? "–"}`);
}

$("#tune-motion").onclick = () => {
  const { stream: name, sensitivity, occupancy_hold_s: hold } = stream;
  const field = (text, properties) => make("label", {}, text, make("input", { type: "number", required: true, ...properties }));
  const fields = [
    field("Sensitivity, from 1 to 99", { name: "sensitivity", value: sensitivity, min: 1, max: 99 }),
    field("Seconds of stillness before it is empty", { name: "hold", value: hold, min: 1, max: 86400, step: "any" }),
  ];
  const explanation = "A score past the mark on the bar is movement. A higher sensitivity lowers the mark.";
  ask({ question: "Tune motion", streams: [name], explanation, fields, agree: "Save" }, async (answers) => {
    await command("tune", { stream: name, sensitivity: +answers.get("sensitivity"), occupancy_hold_s: +answers.get("hold") });
    tell("Tuned.");
  });
};
