// Draws the cases whenever the address changes.
//
// page.py joins these modules into one, so a name at the top level of one may be in no other.
import { addressOf, currentView, onViewChange } from "./address.js";
import { listenToBar } from "./bar.js";
import { drawControls, listenToControls } from "./controls.js";
import { drawDetail, listenToDetail } from "./detail.js";
import { byId } from "./dom.js";
import { drawList, listenToPager } from "./list.js";
import { select } from "./selection.js";

let listed = { address: null };

function draw(view) {
  // Opening a case leaves the list as it is, unfolded texts and all.
  const address = addressOf({ case: "" });
  if (address !== listed.address) {
    listed = { address, selection: select(view) };
    drawControls(listed.selection);
    drawList(listed.selection);
  }
  drawDetail({ ...listed.selection, view });
}

listenToBar();
listenToControls();
listenToPager();
listenToDetail();
onViewChange(draw);
draw(currentView());

for (const link of document.querySelectorAll("a.to-cases")) {
  link.addEventListener("click", () => byId("cases").scrollIntoView());
}
if (listed.address !== "#") byId("cases").scrollIntoView();
