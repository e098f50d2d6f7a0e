// Flashes each event as it happens, and shows how often each has since the stream started.

import { $, dot, fill, make, say, toned } from "./dom.js";

const FLASH_MS = 2500;

let labels = [];
let fading;

export function clear() {
  clearTimeout(fading);
  say($("#flash"), "");
}

export function show({ stream, model }) {
  labels = [...model.labels, ...model.events];
  if (!model.events.includes($("#flash").textContent)) clear(); // It has been renamed or forgotten.
  fill($("#counts"), [labels, stream.events], () =>
    Object.entries(stream.events).map(([label, count]) =>
      make("li.tag", {}, dot(labels.indexOf(label)), make("bdi.clipped", {}, label), make("strong", {}, `${count}`)),
    ),
  );
}

export function hear({ label }) {
  clear();
  // A new element, so that the same event flashes, and is read out, again.
  $("#flash").append(toned(make("bdi", {}, label), labels.indexOf(label)));
  fading = setTimeout(clear, FLASH_MS);
}
