// A short message at the foot of the screen, which moves nothing else on the page.

import { Locked, Refused } from "./daemon.js";
import { $, say, sentence } from "./dom.js";

const SHOWN_MS = 8000;
const SILENT = "The daemon does not answer.";

let timer;

export function tell(text, tone = "good") {
  $("#toast").className = `notice ${tone}`;
  say($("#toast"), text);
  clearTimeout(timer);
  timer = setTimeout(clear, SHOWN_MS);
}

export const explain = (error) => (error instanceof Refused || error instanceof Locked ? sentence(error.message) : SILENT);
export const complain = (error) => tell(explain(error), "bad");

/** The daemon answers again, so no message may go on saying that it does not. */
export function reconnected() {
  for (const place of document.querySelectorAll("#toast, .error")) if (place.textContent === SILENT) say(place, "");
}

function clear() {
  say($("#toast"), "");
}

$("#toast").onclick = clear;
