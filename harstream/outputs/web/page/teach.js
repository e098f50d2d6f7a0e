// The form that starts a lesson or an adaptation.

import { $, ask, dot, make } from "./dom.js";
import { capture, start } from "./jobs.js";

const ADAPT_S = 10;
const form = $("#lesson");

let view;

export function show(latest) {
  view = latest;
  $("#adapt").disabled = !view.model.labels.length;
}

form.onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur(); // Puts a phone's keyboard away.
  const labels = new FormData(form).getAll("label").filter(Boolean);
  start("learn", { ...capture(), labels, seconds: +form.elements.seconds.value }, () => {
    $("#more").replaceChildren();
    form.elements.label.value = "";
  });
};

$("#another").onclick = () => {
  const field = form.querySelector("input").cloneNode();
  const name = "Then, in the same lesson";
  $("#more").append(Object.assign(field, { value: "", required: false, placeholder: name, ariaLabel: name }));
  field.focus();
};

$("#adapt").onclick = () => {
  const choice = (label, index) => {
    const box = make("input", { type: "checkbox", name: "labels", value: label, checked: true });
    return make("label.choice", {}, box, dot(index), make("bdi", {}, label));
  };
  const fields = view.model.labels.map(choice);
  const question = {
    question: "Adapt to a new person or place",
    explanation: `Show each of these in turn for ${ADAPT_S} s, with the countdown before each.`,
    fields,
    agree: "Start",
  };
  ask(question, (answers) => start("adapt", { ...capture(), labels: answers.getAll("labels"), seconds: ADAPT_S }));
  const first = fields[0].firstChild;
  for (const field of fields) {
    field.onchange = () => first.setCustomValidity($("#fields :checked") ? "" : "Choose at least one activity.");
  }
};
