// Beeps, because whoever is demonstrating cannot watch the screen.

import { $ } from "./dom.js";

let speaker;

/** A browser may allow sound only after a touch, as after a reload. Until then the page shows a button for it. */
export function prepare() {
  speaker ??= new AudioContext();
  speaker.onstatechange = () => ($("#sound").hidden = speaker.state === "running");
  speaker.onstatechange();
  speaker.resume();
}

export function beep(hertz) {
  if (speaker?.state !== "running") return; // A suspended speaker would play it later, at a wrong moment.
  const tone = new OscillatorNode(speaker, { frequency: hertz });
  tone.connect(new GainNode(speaker, { gain: 0.2 })).connect(speaker.destination);
  tone.start();
  tone.stop(speaker.currentTime + 0.2);
}

document.addEventListener("click", () => speaker?.resume());
