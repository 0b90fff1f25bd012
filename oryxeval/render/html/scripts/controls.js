// The search box and the filters. They write to the address, and are set from it.
import { go } from "./address.js";
import { columns, slices } from "./data.js";
import { byId, figure } from "./dom.js";
import { isOfKind } from "./selection.js";
import { clipped } from "./text.js";

const LONGEST_OPTION = 80;
const form = byId("filters");

export function drawControls(selection) {
  const { view, pool, pair, byGap } = selection;
  const values = { ...view, a: columns[pair[0]].name, b: columns[pair[1]]?.name };
  for (const control of form.querySelectorAll("select, [type=search]")) {
    if (control.value !== values[control.name]) control.value = values[control.name];
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  for (const option of form.querySelectorAll("[name=kind]")) {
    option.checked = option.value === view.kind;
    option.nextElementSibling.textContent = figure(pool.filter((item) => isOfKind(item, option.value, selection)).length);
  }
  form.elements.order.hidden = !view.sort;
  byId("gap").hidden = !byGap;
}

export function listenToControls() {
  for (const slice of slices) form.elements.slice.add(new Option(clipped(slice, LONGEST_OPTION), slice));
  form.oninput = ({ target: { name, value } }) => go({ [name]: value, page: 1 }, name === "search" ? "typing" : null);
  form.onsubmit = (event) => event.preventDefault();
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input[type=search], select, dialog, dialog *")) return;
    event.preventDefault();
    form.elements.search.focus();
  });
}
