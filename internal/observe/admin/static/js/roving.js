// A table with a button in each row is one stop for Tab, and the arrow keys move within it.

const steps = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity };

const buttonsOf = (table) => [...table.querySelectorAll("button")];

export function moveByArrows(table) {
  table.addEventListener("focusin", () => keepOneTabStop(table));
  table.addEventListener("keydown", (event) => {
    if (!(event.key in steps)) {
      return;
    }
    event.preventDefault();
    const buttons = buttonsOf(table);
    const wanted = buttons.indexOf(event.target) + steps[event.key];
    buttons[Math.max(0, Math.min(buttons.length - 1, wanted))].focus();
  });
  keepOneTabStop(table);
}

// keepOneTabStop must follow each change of the rows.
export function keepOneTabStop(table) {
  const buttons = buttonsOf(table);
  const stop = buttons.includes(document.activeElement) ? document.activeElement : buttons[0];
  for (const button of buttons) {
    button.tabIndex = button === stop ? 0 : -1;
  }
}
