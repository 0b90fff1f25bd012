// One case, opened over the list, with its arms' conversations side by side.
import { go } from "./address.js";
import { partingTurns, turnView } from "./conversation.js";
import { casesById, columns, wentWrong } from "./data.js";
import { armTitle, button, byId, element, figure } from "./dom.js";
import { pageOf } from "./list.js";
import { answerView, givenView, tagsView } from "./parts.js";
import { SIDE_BY_SIDE, chosenPair } from "./selection.js";
import { textBlock, textBlocks } from "./text.js";

const dialog = byId("detail");
const STEPS = { j: "next", k: "previous" };

let opened = null;

export function drawDetail(selection) {
  const { view, matches, search } = selection;
  const item = casesById.get(view.case);
  if (!item) return close();

  const position = matches.indexOf(item);
  for (const [id, to] of [["previous", position - 1], ["next", position + 1]]) {
    byId(id).ariaDisabled = position < 0 || !matches[to];
    byId(id).onclick = () => position >= 0 && matches[to] && go({ case: matches[to].id, page: pageOf(to) }, "step");
  }
  byId("place").textContent = position < 0 ? "" : `${figure(position + 1)} of ${figure(matches.length)}`;
  byId("name").textContent = item.name;
  byId("given").replaceChildren(
    element("div", "", element("p", "tags", tagsView(item, search)), givenView(item, search)),
  );

  const choosing = selection.shown.length > SIDE_BY_SIDE;
  const shown = choosing ? chosenPair(view, tellingPair(item, selection.shown)) : selection.shown;
  byId("pair").hidden = !choosing;
  if (choosing) ["a", "b"].forEach((side, at) => (byId("pair").elements[side].value = columns[shown[at]].name));
  drawSides(item, shown, shown.map((column) => item.calls[column].find(wentWrong) ?? item.calls[column][0]), search);

  if (!dialog.open) dialog.showModal();
  if (opened !== item) dialog.scrollTop = 0;
  opened = item;
}

export function listenToDetail() {
  byId("close").onclick = () => go({ case: "" });
  // Escape closes the dialog by itself, and the address must follow.
  dialog.onclose = () => opened && !dialog.open && go({ case: "" });
  dialog.onkeydown = ({ key, target, ctrlKey, metaKey }) => {
    if (STEPS[key] && !ctrlKey && !metaKey && !target.matches("select")) byId(STEPS[key]).click();
  };
  byId("pair").oninput = () => go(Object.fromEntries(new FormData(byId("pair"))));
}

function close() {
  if (!opened) return;
  const { id } = opened;
  opened = null;
  dialog.close();
  if (!byId("verdict").contains(document.activeElement)) {
    [...byId("list").querySelectorAll("a")].find((link) => link.dataset.case === id)?.focus();
  }
}

/** Of many columns: the sides of an arm that moved on this case, or two arms that fared apart. */
function tellingPair(item, shown) {
  const moved = item.filters.map(([, arm]) => arm).find(Boolean);
  const sides = shown.filter((column) => columns[column].arm === moved);
  if (sides.length === 2) return sides;
  const fared = (column) => item.calls[column].some(wentWrong);
  return [shown[0], shown.find((column) => fared(column) !== fared(shown[0])) ?? shown[1]];
}

/** `calls` holds the repeat on show in each column. Columns share rows, so turns stand level. */
function drawSides(item, shown, calls, search) {
  const conversations = calls.map((call) => call?.turns ?? []);
  const longest = Math.max(...conversations.map((turns) => turns.length));
  const parting = partingTurns(conversations);
  const sides = shown.map((column, side) => {
    const call = calls[side];
    const choose = (repeat) => {
      drawSides(item, shown, calls.with(side, repeat), search);
      byId("sides").children[side].querySelector("[aria-pressed=true]").focus();
    };
    return element(
      "section",
      "side",
      element("header", "", armTitle("h3", columns[column]), repeatButtons(item.calls[column], call, choose)),
      element("div", "answer", call ? answerView(call, search) : element("i", "soft", "not run")),
      conversations[side].map((turn) => turnView(turn, search, turn === parting[side])),
      element("footer", "", call && recordsView(call, item, columns[column], search)),
    );
  });
  byId("sides").replaceChildren(...sides);
  byId("sides").style.cssText = `--sides: ${shown.length}; --rows: ${longest + 3}`;
}

function repeatButtons(calls, current, choose) {
  const buttons = calls.map((call) =>
    Object.assign(button(wentWrong(call) ? "bad" : "plain", `${call.repeat}`, () => choose(call)), {
      ariaPressed: call === current,
      ariaLabel: `Repeat ${call.repeat}${wentWrong(call) ? ", went wrong" : ""}`,
    }),
  );
  return calls.length > 1 && element("div", "repeats", "Repeat", buttons);
}

function recordsView(call, item, column, search) {
  const titled = (title, content) => content.length && [element("h4", "", title), content];
  const quoted = /^[\w./:=-]+$/.test(item.name) ? item.name : `'${item.name.replaceAll("'", `'\\''`)}'`;
  return [
    titled("Traceback", call.frames === undefined ? [] : [textBlock(["", call.frames], search, "data")]),
    titled("Artifacts", textBlocks(call.artifacts, search)),
    titled("Attributes", textBlocks(call.attributes, search)),
    call.usage && titled("Usage", [element("p", "", call.usage)]),
    element("h4", "", call.turns ? "In a terminal" : "The page had no room for this conversation. In a terminal:"),
    element("code", "command", `oryx show ${column.run} --case ${quoted}`),
  ];
}
