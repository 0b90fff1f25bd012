// The list of cases. Only one page of them is in the document at a time, however many there are.
import { addressOf, go } from "./address.js";
import { toolsCalled, turnName } from "./conversation.js";
import { columns, fieldsOf, sortable, texts } from "./data.js";
import { armTitle, byId, element, figure } from "./dom.js";
import { answerView, givenView, tagsView } from "./parts.js";
import { SIDE_BY_SIDE, meanOf } from "./selection.js";
import { clipped, highlighted, textBlock } from "./text.js";

const PAGE = 25;
const LONG_ANSWER = 160;
const LONGEST_TRAIL = 200;

export const pageOf = (position) => Math.floor(position / PAGE) + 1;

export function drawList(selection) {
  const { matches, shown, view } = selection;
  const last = Math.max(1, pageOf(matches.length - 1));
  const page = Math.min(last, Math.max(1, Math.floor(view.page) || 1));
  const start = (page - 1) * PAGE;
  const onPage = matches.slice(start, start + PAGE);
  byId("list").replaceChildren(...onPage.map((item) => caseRow(item, selection)));
  byId("list").classList.toggle("many", shown.length > SIDE_BY_SIDE);
  byId("count").textContent = onPage.length
    ? `Showing ${figure(start + 1)} to ${figure(start + onPage.length)} of ${figure(matches.length)}`
    : "No case matches.";
  byId("pager").hidden = last === 1;
  Object.assign(byId("page"), { value: page, max: last });
  byId("pages").textContent = `of ${figure(last)}`;
  byId("earlier").disabled = page === 1;
  byId("later").disabled = page === last;
}

export function listenToPager() {
  const turnTo = (page) => {
    go({ page });
    byId("list").querySelector("a")?.focus({ preventScroll: true });
    byId("cases").scrollIntoView();
  };
  byId("earlier").onclick = () => turnTo(byId("page").valueAsNumber - 1);
  byId("later").onclick = () => turnTo(byId("page").valueAsNumber + 1);
  byId("pager").onsubmit = (event) => {
    event.preventDefault();
    turnTo(byId("page").value);
  };
}

function caseRow(item, selection) {
  const { shown, search } = selection;
  const link = Object.assign(element("a", "", highlighted(item.name, search)), { href: addressOf({ case: item.id }) });
  link.dataset.case = item.id;
  const lengthOf = (call) => fieldsOf(call).reduce((sum, [, position]) => sum + texts[position].length, 0);
  const long = shown.some((column) => item.calls[column].some((call) => lengthOf(call) > LONG_ANSWER));
  return element(
    "article",
    long ? "case long" : "case",
    element("div", "", element("h3", "", link, tagsView(item, search)), givenView(item, search)),
    element("div", "answers", shown.map((column) => armCell(item, column, selection))),
  );
}

function armCell(item, column, { search, score }) {
  const calls = item.calls[column];
  const groups = alike(calls);
  const all = groups.length === 1 && calls.length > 1 && ` · all ${calls.length} repeats`;
  const answers = groups.map((group) => {
    const repeats = `${group.length > 1 ? "Repeats" : "Repeat"} ${group.map((call) => call.repeat).join(", ")}`;
    const trail = clipped(toolsCalled(group[0]).join(" → "), LONGEST_TRAIL);
    const found = group.map((call) => search.turnFound(item, call)).find(Boolean);
    return element(
      "div",
      "answer",
      groups.length > 1 && element("div", "repeats", repeats),
      trail && element("div", "trail", highlighted(trail, search)),
      found && textBlock([turnName(found), found.text], search, "reason"),
      answerView(group[0], search),
    );
  });
  const title = armTitle("h4", columns[column], all);
  return element("div", "", title, calls.length ? answers : element("i", "soft", "not run"), sortValue(calls, score));
}

/** What the list is sorted by, if no tag says it: a mean over repeats, a cost or a time. */
function sortValue(calls, score) {
  if (score < 0) return null;
  const mean = meanOf(calls, score);
  const tagged = calls.length === 1 && calls[0].marks.some(([name]) => name === sortable[score]);
  if (tagged || Number.isNaN(mean)) return null;
  const written = mean.toLocaleString("en-US", { maximumSignificantDigits: 4 });
  return element("div", "repeats", `${calls.length > 1 ? "mean " : ""}${sortable[score]} ${written}`);
}

/** Repeats that came out the same are shown once. */
function alike(calls) {
  const looks = (call) => JSON.stringify([call.marks, call.failed, fieldsOf(call), toolsCalled(call)]);
  return [...Map.groupBy(calls, looks).values()];
}
