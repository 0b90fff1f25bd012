// The case browser. Text from a run reaches the page only as text nodes, never as markup.
"use strict";

const PAGE = 25;
const PREVIEW = { characters: 600, lines: 10, lead: 80 };
const LONG_ANSWER = 160;

const byId = (id) => document.getElementById(id);
const { arms, cases } = JSON.parse(byId("data").textContent);
const form = byId("filters");
const list = byId("list");
const figure = (number) => number.toLocaleString("en-US");

let query = null;
let matches = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function highlighted(text) {
  const fragment = document.createDocumentFragment();
  // The query is one capturing group, so every other piece is a match.
  (query ? text.split(query) : [text]).forEach((piece, at) =>
    fragment.append(at % 2 ? element("mark", "", piece) : piece),
  );
  return fragment;
}

/** The start of a long text, or the stretch around a search match that lies further in. */
function preview(text) {
  const from = (start) =>
    text.slice(start, start + PREVIEW.characters).split("\n", PREVIEW.lines).join("\n");
  const found = query?.exec(text);
  let start = 0;
  if (found && found.index + found[0].length > from(0).length) {
    start = Math.max(found.index - PREVIEW.lead, text.lastIndexOf("\n", found.index) + 1);
  }
  const part = from(start);
  return (start ? "…" : "") + part + (start + part.length < text.length ? "…" : "");
}

function textBlock(field, text, kind = "") {
  const short = preview(text);
  const body = element("span", "", text ? highlighted(short) : element("i", "soft", "empty"));
  const block = element("div", `text ${kind}`, body);
  if (field) block.prepend(element("span", "field", field));
  if (short === text) return block;

  const toggle = element("button", "link");
  const show = (whole) => {
    body.replaceChildren(highlighted(whole ? text : short));
    toggle.textContent = whole ? "Show less" : `Show all ${figure(text.length)} characters`;
    toggle.setAttribute("aria-expanded", whole);
    toggle.onclick = () => {
      show(!whole);
      if (whole) toggle.scrollIntoView({ block: "nearest" });
    };
  };
  show(false);
  block.append(toggle);
  return block;
}

const textBlocks = (fields = [], kind = "") =>
  fields.map(([field, text]) => textBlock(field, text, kind));

function answerView(answer, _, siblings) {
  const view = element("div", "answer");
  if (siblings.length > 1) {
    const word = answer.reps.length > 1 ? "Repeats" : "Repeat";
    view.append(element("div", "repeats", `${word} ${answer.reps.join(", ")}`));
  }
  const marks = answer.marks.map(([name, value, tone]) =>
    element("span", `tag ${tone}`, `${name}: ${value}`),
  );
  view.append(...textBlocks(answer.output), ...textBlocks(answer.errors, "error"));
  if (marks.length) view.append(element("div", "marks", ...marks));
  view.append(...textBlocks(answer.reasons, "reason"));
  return view;
}

function armView(answers, at) {
  const [name, hue] = arms[at];
  const title = element("h4", `arm ${hue}`, name);
  const repeats = answers[0]?.reps.length;
  if (answers.length === 1 && repeats > 1) title.append(` · all ${repeats} repeats`);
  const views = answers.length ? answers.map(answerView) : [element("i", "soft", "not run")];
  return element("div", "", title, ...views);
}

function caseView(item) {
  const tags = item.tags.map((tag) => element("span", "", highlighted(tag)));
  const title = element("h3", "", element("b", "", highlighted(item.name)), ...tags);
  const question = element("div", "", title, ...textBlocks(item.given));
  const long = item.answers.flat().some((answer) => textsOf(answer).join().length > LONG_ANSWER);
  const view = element("article", long ? "case long" : "case", question);
  view.append(element("div", "answers", ...item.answers.map(armView)));
  view.tabIndex = -1;
  return view;
}

function textsOf(answer) {
  const { output = [], errors = [], reasons = [] } = answer;
  return [...output, ...errors, ...reasons].map(([, text]) => text);
}

function searchable(item) {
  return (item.text ??= [
    item.name,
    ...item.tags,
    ...item.given.map(([, text]) => text),
    ...item.answers.flat().flatMap(textsOf),
  ].join("\n"));
}

const missed = (answer) => answer.marks.some(([, , tone]) => tone === "bad");

function filter() {
  const { search, kind, slice, misses } = Object.fromEntries(new FormData(form));
  const words = search.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  query = words ? new RegExp(`(${words})`, "i") : null;
  const pool = cases.filter(
    (item) =>
      (!slice || item.slices.includes(Number(slice))) &&
      (!misses || item.answers[misses].some(missed)) &&
      (!query || query.test(searchable(item))),
  );
  for (const option of form.querySelectorAll("[name=kind]")) {
    const own = option.value === "all" ? pool : pool.filter((item) => item.kinds.includes(option.value));
    option.nextElementSibling.textContent = figure(own.length);
    if (option.value === kind) matches = own;
  }
  list.replaceChildren();
  showMore();
}

/** Only a page of cases is in the document at a time, however many there are. */
function showMore() {
  const views = matches.slice(list.childElementCount, list.childElementCount + PAGE).map(caseView);
  list.append(...views);
  const shown = list.childElementCount;
  byId("count").textContent = shown
    ? `Showing ${figure(shown)} of ${figure(matches.length)}`
    : "No case matches.";
  byId("more").hidden = shown === matches.length;
  return views[0];
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => showMore().focus({ preventScroll: true }));

for (const button of document.querySelectorAll("[data-slice]")) {
  button.addEventListener("click", () => {
    form.reset();
    form.elements.slice.value = button.dataset.slice;
    filter();
    form.elements.slice.focus({ preventScroll: true });
    byId("cases").scrollIntoView();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  form.elements.search.focus();
});

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
});

filter();
