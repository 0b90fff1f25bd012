// The bar at the top: jumping to a section, and the switch between light and dark.
import { byId } from "./dom.js";

export function listenToBar() {
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.onclick = (event) => {
      event.preventDefault(); // or the section's name would replace the filters in the address
      const section = byId(link.hash.slice(1));
      section.tabIndex = -1;
      section.focus({ preventScroll: true });
      section.scrollIntoView();
    };
  }
  byId("theme").onclick = () => {
    const { dataset } = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  };
}
