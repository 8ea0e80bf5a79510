// Keys and names are callers' text. It enters the page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

// element sets properties such as className and onclick. Children may be nested in
// arrays, and false, null and undefined among them are left out.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, children);
  return node;
}

export function fill(node, ...children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  node.replaceChildren(...present);
}

// setText leaves an unchanged text alone, so that it stays selected and screen readers
// do not repeat it.
export function setText(node, text) {
  if (node.textContent !== text) {
    node.textContent = text;
  }
}

// setLines is setText for a list, with an element for each line.
export function setLines(parent, lines, tag, className = "") {
  if (parent.textContent !== lines.join("")) {
    fill(parent, lines.map((line) => element(tag, { className }, line)));
  }
}

// arrange makes children the parent's, in their order. The one with the focus is not
// moved, since it would lose it.
export function arrange(parent, children) {
  for (const old of [...parent.children]) {
    if (!children.includes(old)) {
      old.remove();
    }
  }
  if (children.every((child, i) => parent.children[i] === child)) {
    return;
  }
  const focused = children.findIndex((child) => child.contains(document.activeElement));
  if (focused < 0) {
    parent.replaceChildren(...children);
    return;
  }
  children[focused].before(...children.slice(0, focused));
  children[focused].after(...children.slice(focused + 1));
}

// setOptions keeps what is chosen, if that is still among the values.
export function setOptions(select, values) {
  const chosen = select.value;
  fill(select, values.map((value) => new Option(value, value, false, value === chosen)));
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}
