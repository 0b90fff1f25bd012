// What is on show lives in the address, so that a link, a reload and Back all keep it.

const DEFAULTS = {
  case: "",
  search: "",
  kind: "all",
  arm: "",
  misses: "",
  slice: "",
  sort: "",
  order: "lowest",
  a: "",
  b: "",
  page: "1",
};

export function currentView() {
  return { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

export function addressOf(changes) {
  const view = { ...currentView(), ...changes };
  const chosen = Object.keys(DEFAULTS).filter((name) => String(view[name]) !== DEFAULTS[name]);
  return `#${new URLSearchParams(chosen.map((name) => [name, view[name]]))}`;
}

/** Successive changes of one `gesture`, such as the letters of a search, make one step of Back. */
export function go(changes, gesture = null) {
  const goesOn = gesture && history.state === gesture;
  history[goesOn ? "replaceState" : "pushState"](gesture, "", addressOf(changes));
  dispatchEvent(new Event("viewchange"));
}

export function onViewChange(listener) {
  for (const event of ["viewchange", "popstate"]) addEventListener(event, () => listener(currentView()));
}
