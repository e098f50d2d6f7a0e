// The one dialog, which asks before a change and stays open until the change is made.

import { $, markFocus, say } from "./dom.js";
import { complain, explain } from "./toast.js";

const dialog = $("dialog");

/** `act` gets the fields' values, and that of a named button which was pressed. If it throws, the dialog says why and keeps what was typed. */
export function ask({ question, streams, explanation, fields = [], agree, danger = false }, act) {
  const refocus = markFocus();
  say($("#question"), question);
  say($("#where"), `On ${streams.join(", ")}`);
  say($("#explanation"), explanation);
  say($("dialog .error"), "");
  $("#fields").replaceChildren(...fields);
  $("#agree").className = danger ? "danger" : "primary";
  const working = (is) => {
    Object.assign($("#agree"), { textContent: is ? "Working…" : agree, ariaDisabled: is });
    say($("#decline"), is ? "Close" : "Cancel"); // Closing the dialog does not stop the work.
  };
  const submit = async (event) => {
    event.preventDefault();
    if ($("#agree").ariaDisabled === "true") return;
    working(true);
    const stillAsking = () => dialog.open && dialog.onsubmit === submit;
    try {
      await act(new FormData(event.target, event.submitter));
      if (stillAsking()) dialog.close();
    } catch (error) {
      if (!stillAsking()) return complain(error);
      working(false);
      say($("dialog .error"), explain(error));
      $("#fields input")?.focus();
    }
  };
  working(false);
  Object.assign(dialog, { onsubmit: submit, onclose: refocus }).showModal();
}

$("#decline").onclick = () => dialog.close();
