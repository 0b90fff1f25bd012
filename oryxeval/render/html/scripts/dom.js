// Building elements. Text from a run reaches the page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export const figure = (number) => number.toLocaleString("en-US");

/** Children may be nested in arrays. Those that are false, null or undefined are left out. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

export function button(className, label, onclick) {
  return Object.assign(element("button", className, label), { type: "button", onclick });
}

export function armTitle(tag, column, ...more) {
  return Object.assign(element(tag, `arm ${column.hue}`, column.label, more), { title: column.name });
}
