// The dialog that asks before anything is changed.

import { element, onSubmit, setText } from "./dom.js";
import { button } from "./widgets.js";

// confirmAction calls act with the value of field, if there is one, once the operator
// agrees. It then gives report the sentence that act returns. A failure stays in the
// dialog, where it can be tried again.
export function confirmAction({ title, lines, field, verb, isDangerous, act, report }) {
  const input = field && element("input", { ...field.input, autocomplete: "off" });
  const failure = element("p", { className: "bad", role: "alert" });
  const agree = element("button", { className: isDangerous ? "primary danger" : "primary" }, verb);
  const cancel = button("Cancel", () => dialog.close());
  const form = element("form", {},
    element("h2", {}, title),
    lines.filter(Boolean).map((line) => element("p", {}, line)),
    field && element("label", {}, field.label, input),
    failure,
    element("div", { className: "actions" }, cancel, agree),
  );
  const dialog = element("dialog", { className: "card", ariaLabel: title, onclose: () => dialog.remove() }, form);
  const open = () => {
    document.body.append(dialog);
    dialog.showModal();
  };
  const setBusy = (isBusy) => {
    agree.disabled = isBusy;
    cancel.disabled = isBusy;
  };

  // Escape cannot call back a request that is on its way.
  dialog.oncancel = (event) => {
    if (agree.disabled) {
      event.preventDefault();
    }
  };
  onSubmit(form, async () => {
    setBusy(true);
    try {
      const outcome = await act(input?.value.trim());
      dialog.close();
      report(outcome);
    } catch (error) {
      setBusy(false);
      setText(failure, error.status ? error.message : "The gateway gave no answer, so this may or may not have been done.");
      if (!dialog.open) {
        open();
      }
      (input ?? cancel).focus();
    }
  });
  open();
}
